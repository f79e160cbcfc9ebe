import { namesOf } from "../changes/journal.ts";
import { rewrite } from "../changes/rewrite.ts";
import { reversed } from "../changes/versions.ts";
import { inWords, toText } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { uncommittedIn } from "../git/repository.ts";
import { log } from "../log.ts";
import { serially } from "../pace.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { WorkEdit, WorktreeRecord } from "../store/worktrees.ts";
import { filesIn, planEdits } from "./apply.ts";
import { type CommitRequest, type Committed, commitWork } from "./branches.ts";
import { betweenMerges, requireBranch } from "./checkout.ts";
import { stillMarked } from "./conflicts.ts";
import { rebase } from "./rebase.ts";
import { renewDependencies } from "./setup.ts";
import { moveFiles, usersPresentFiles } from "./sync.ts";
import { piecesOf, saveRecord, unmerged } from "./work.ts";
import type { Closed, Worktree } from "./worktree.ts";

export interface CheckMerge {
  /** Runs the agent's `verify` in its worktree, and rejects if it fails. */
  run(): Promise<void>;
  /** As for a turn. */
  breaksLinks?: boolean;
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

/**
 * If the user's files have moved on, gives the worktree the files that the merge would leave, for as long as `check` runs.
 * Gives the record to merge. What the check itself writes is left as open work.
 */
async function checkCombined(worktree: Worktree, closed: Closed, check: CheckMerge): Promise<WorktreeRecord> {
  const { checkout } = worktree;
  const taken = await usersPresentFiles(worktree, closed);
  const combined = await rebase(checkout, closed.record, closed.listing, taken, []);
  if (combined.conflicts.length > 0)
    throw new Refusal("conflict", conflictIn(inWords(combined.conflicts)), combined.conflicts.map(toText), "sync");
  if (combined.edits.length === 0) return closed.record;
  // A crash from here on leaves the worktree synced, which loses nothing.
  await moveFiles(worktree, combined.edits, combined.record, taken.pins);
  await renewDependencies(worktree, combined.edits, !!check.breaksLinks);
  const { linked } = await worktree.record();
  try {
    await check.run();
  } finally {
    await moveFiles(worktree, combined.edits.map(reversed), { ...closed.record, linked }).catch((error) =>
      log(`${worktree.root} stays synced after its check: ${messageOf(error)}`),
    );
  }
  return worktree.record();
}

/** Brings a worktree's work into the user's files, uncommitted, all or nothing. Gives the files. */
export function merge(worktree: Worktree, check?: CheckMerge): Promise<string[]> {
  const { checkout, store, key, folder } = worktree;
  const run = async (): Promise<string[]> => {
    const closed = await worktree.close();
    const pending = unmerged(store, closed.record.edits);
    if (pending.length === 0) {
      store.ifRoom(() => saveRecord(store, closed.record));
      return [];
    }
    await requireSettled(worktree, pending);
    const branch = await requireBranch(checkout, closed.record.base, pending);
    const record = check ? await checkCombined(worktree, closed, check) : closed.record;
    return betweenMerges(checkout, async () => {
      const work = unmerged(store, record.edits);
      if (check) await requireBranch(checkout, record.base, work);
      const plan = await planEdits(checkout, work, folder, conflictIn, "sync");
      await rewrite([plan], key, () => {
        saveRecord(store, { ...record, base: { ...record.base, branch } });
        store.worktrees.markMerged(piecesOf(work));
      });
      return namesOf(filesIn(plan.edits));
    });
  };
  // Of two merges at once, neither would be checked with the other's work.
  return worktree.exclusively(() => serially(`checked merge into ${checkout.root}`, run));
}

/** Commits a worktree's work to a branch, with the code that it came after. */
export function mergeToBranch(worktree: Worktree, request: CommitRequest): Promise<Committed> {
  const { checkout, store, env, key, tree } = worktree;
  return worktree.exclusively(async () => {
    const { record } = await worktree.close();
    const pending = new Set(unmerged(store, record.edits));
    await requireSettled(worktree, [...pending]);
    saveRecord(store, record);
    const [edited, listed] = await Promise.all([uncommittedIn(checkout.git), checkout.git(["ls-files", "-z"])]);
    const tracked = new Set(records(listed));
    const work: WorkEdit[] = [];
    for (const edit of [...record.absorbed, ...record.edits]) {
      // Merged work that the user has since committed is theirs.
      const isCommitted = !pending.has(edit) && !edited.has(edit.path) && tracked.has(edit.path);
      if (edit.pieces.length > 0 && !isCommitted && (await tree.kindOf(edit.path)) === "source") work.push(edit);
    }
    return commitWork(checkout, env, key, work, request);
  });
}
