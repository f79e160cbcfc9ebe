import { basename } from "node:path";
import { type Journal, namesOf } from "../changes/journal.ts";
import { rewrite } from "../changes/rewrite.ts";
import { ABSENT, joined, pathsOf } from "../changes/versions.ts";
import { inWords, type Path, sortedNames, toText } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { uncommittedIn } from "../git/repository.ts";
import { serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import type { WorkEdit } from "../store/worktrees.ts";
import { filesIn, planEdits } from "./apply.ts";
import { type BranchEdit, type CommitRequest, commitWork } from "./branches.ts";
import { betweenMerges, requireBranch } from "./checkout.ts";
import { stillMarked } from "./conflicts.ts";
import { NEVER_WORK } from "./dependencies.ts";
import { leftBehind } from "./leftovers.ts";
import { rebase } from "./rebase.ts";
import type { TrialFiles } from "./scratch.ts";
import { needsUsersDependencies } from "./setup.ts";
import { usersPresentFiles } from "./sync.ts";
import { piecesOf, saveRecord, unmerged } from "./work.ts";
import type { Closed, Worktree } from "./worktree.ts";

/** Rejects if the `combined` files, which a merge would leave, fail the agent's check. `own` are the agent's own files. */
export type CheckMerge = (combined: TrialFiles, own: TrialFiles) => Promise<void>;

/** The files that a merge changed or committed, and the ignored ones that the agent wrote and it did not deliver. */
export interface Delivered {
  files: string[];
  left: Path[];
  commit?: string;
}

function conflictIn(files: string): string {
  return `Nothing was merged, because your files and the agent's conflict in: ${files}. A sync marks the conflicts for it to settle.`;
}

async function requireSettled({ checkout }: Worktree, edits: WorkEdit[]): Promise<void> {
  const marked = await stillMarked(checkout.kept, edits);
  if (marked.length === 0) return;
  throw new Refusal(
    "conflict",
    `Nothing was changed, because conflict markers remain in: ${inWords(marked)}. Have the agent settle them.`,
    marked.map(toText),
  );
}

function ownFiles({ record, listing }: Closed): TrialFiles {
  return { source: { ...record, listing }, withUndelivered: true };
}

/** If the user's files have moved on, checks the files that the merge would leave. */
async function checkCombined(worktree: Worktree, closed: Closed, check: CheckMerge): Promise<void> {
  const taken = await usersPresentFiles(worktree, closed);
  const { record, edits, conflicts } = await rebase(worktree.checkout, closed.record, closed.listing, taken, []);
  if (conflicts.length > 0)
    throw new Refusal("conflict", conflictIn(inWords(conflicts)), conflicts.map(toText), "sync");
  if (edits.length === 0) return;
  const withUsersDependencies = needsUsersDependencies(edits, record.edits);
  await check({ source: { ...record, listing: taken.listing }, withUsersDependencies }, ownFiles(closed));
}

/** Brings a worktree's work into the user's files, uncommitted, all or nothing. */
export function merge(worktree: Worktree, check?: CheckMerge): Promise<Delivered> {
  const { checkout, store, key, folder } = worktree;
  const run = async (): Promise<Delivered> => {
    const closed = await worktree.close();
    const { record } = closed;
    const [pending, left] = [unmerged(store, record.edits), await leftBehind(worktree.journal(), record, false)];
    if (pending.length === 0) {
      store.ifRoom(() => saveRecord(store, record));
      return { files: [], left };
    }
    await requireSettled(worktree, pending);
    const branch = await requireBranch(checkout, record.base, pending);
    if (check) await checkCombined(worktree, closed, check);
    return betweenMerges(checkout, async () => {
      const work = unmerged(store, record.edits);
      if (check) await requireBranch(checkout, record.base, work);
      const plan = await planEdits(checkout, work, folder, conflictIn, "sync");
      await rewrite([plan], key, () => {
        saveRecord(store, { ...record, base: { ...record.base, branch } });
        store.worktrees.markMerged(piecesOf(work));
      });
      return { files: namesOf(filesIn(plan.edits)), left };
    });
  };
  // Of two merges at once, neither would be checked with the other's work.
  return worktree.exclusively(() => serially(`checked merge into ${checkout.root}`, run));
}

/** Commits a worktree's work to a branch, with the code that it came after. */
export function mergeToBranch(worktree: Worktree, request: CommitRequest, check?: CheckMerge): Promise<Delivered> {
  const { checkout, store, env, key, tree } = worktree;
  return worktree.exclusively(async () => {
    const closed = await worktree.close();
    const { record } = closed;
    const pending = new Set(unmerged(store, record.edits));
    await requireSettled(worktree, [...pending]);
    saveRecord(store, record);
    const [edited, listed] = await Promise.all([uncommittedIn(checkout.git), checkout.git(["ls-files", "-z"])]);
    const tracked = new Set(records(listed));
    const work: BranchEdit[] = [];
    for (const edit of [...record.absorbed, ...record.edits]) {
      // Merged work that the user has since committed is theirs.
      const isCommitted = !pending.has(edit) && !edited.has(edit.path) && tracked.has(edit.path);
      if (edit.pieces.length === 0 || isCommitted) continue;
      work.push({ ...edit, isWanted: tracked.has(edit.path) || (await tree.kindOf(edit.path)) === "source" });
    }
    const left = await leftBehind(worktree.journal(), record, true);
    const accept = check && ((source: string): Promise<void> => check({ source }, ownFiles(closed)));
    return { ...(await commitWork(checkout, env, key, work, request, accept)), left };
  });
}

/** The edits of an agent that has no worktree, each as a piece of its own, and the ignored files that it wrote. */
export async function workInCheckout(journal: Journal): Promise<{ work: BranchEdit[]; left: Path[] }> {
  const { tree, agent } = journal;
  const standing = new Set(await journal.entries());
  const entries = [...standing, ...tree.store.worktrees.undoneEntries(agent)].sort((a, b) => a.id - b.id);
  const [work, doubtful, left] = [[] as BranchEdit[], [] as Path[], [] as Edit[]];
  for (const entry of entries) {
    const [edit] = filesIn([entry]);
    if (!edit) continue;
    const isSource = (await tree.kindOf(edit.path)) === "source" && !NEVER_WORK.includes(basename(edit.path));
    const isWanted = isSource && standing.has(entry);
    if (isWanted && entry.author !== "known") doubtful.push(edit.path);
    if (!isSource && standing.has(entry)) left.push(edit);
    work.push({ ...edit, author: agent, pieces: [`${entry.id} ${entry.after}`], isWanted });
  }
  if (doubtful.length > 0) {
    throw new Refusal(
      "unattributed",
      `Nothing was committed, because these changes may not be the agent's: ${inWords(doubtful)}. Someone else may have ` +
        "saved them while it worked. Commit by hand, and give the next agent a worktree.",
      sortedNames(doubtful),
    );
  }
  return { work, left: pathsOf(joined(left).filter(({ after }) => after !== ABSENT)) };
}

export async function commitFromCheckout(
  journal: Journal,
  env: Env,
  request: CommitRequest,
  check?: CheckMerge,
): Promise<Delivered> {
  const { tree, agent } = journal;
  using _ = tree.kept.use();
  const { work, left } = await workInCheckout(journal);
  // A huge file is not kept while it is on the disk.
  for (const { path, after } of joined(work.filter(({ isWanted }) => isWanted)))
    if (after && !tree.kept.has(after)) await tree.kept.capture(tree.file(path), "changes");
  const accept = check && ((source: string): Promise<void> => check({ source }, {}));
  return { ...(await commitWork(tree, env, agent, work, request, accept)), left };
}
