import { rewrite } from "../changes/rewrite.ts";
import { ABSENT, pathsOf } from "../changes/versions.ts";
import type { Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import { FROM_BRANCH, type WorktreeRecord } from "../store/worktrees.ts";
import { applyEdit, planEdits } from "./apply.ts";
import { mergedTree, pathsBetween, timesIn } from "./branches.ts";
import { betweenMerges, requireBranch, sameBranch, takeFiles } from "./checkout.ts";
import { DELEG8, makeCommit } from "./commits.ts";
import { type Listing, versionIn, versionsIn } from "./listing.ts";
import { rebase } from "./rebase.ts";
import { outcomeOf, piecesOf, saveRecord } from "./work.ts";
import type { Worktree } from "./worktree.ts";

export interface Wishes {
  /** Bring in the user's present files, and the newest code of the agents that this one comes after. */
  sync?: boolean;
  /** It must see their files as they do, so it gets the user's newer ones only when they have. */
  keepsBase?: boolean;
}

export function filesOf(listing: Listing, edits: Edit[] = []): Map<Path, Version> {
  return new Map([...versionsIn(listing), ...outcomeOf(edits)]);
}

export function differences(from: Map<Path, Version>, to: Map<Path, Version>): Edit[] {
  return [...new Set([...from.keys(), ...to.keys()])]
    .map((path) => ({ path, before: from.get(path) ?? ABSENT, after: to.get(path) ?? ABSENT }))
    .filter(({ before, after }) => before !== after);
}

/** Whether to take the user's present files as the base. */
async function needsUsersFiles(
  worktree: Worktree,
  record: WorktreeRecord,
  others: (WorktreeRecord | undefined)[],
  { sync: asked, keepsBase }: Wishes,
): Promise<boolean> {
  if (asked) return true;
  if (record.stage === "ready" && !keepsBase) return (await sameBranch(worktree.checkout, record.base)) !== undefined;
  // The work of an agent without a worktree is in the user's files. One that has synced rests on them.
  if (others.every((other) => other && other.base.at <= record.base.at)) return false;
  await requireBranch(worktree.checkout, record.base, []);
  return true;
}

/**
 * Brings in the code of the agents that this one comes `after`, whose records are `others`, and the user's present files
 * if that was asked for or is needed. Gives the edits that this made.
 */
export async function sync(
  worktree: Worktree,
  after: string[],
  others: (WorktreeRecord | undefined)[],
  wishes: Wishes,
): Promise<Edit[]> {
  const { checkout } = worktree;
  const { record, listing } = await worktree.close();
  const taken = (await needsUsersFiles(worktree, record, others, wishes))
    ? await betweenMerges(checkout, () => takeFiles(checkout, { earlier: listing }))
    : undefined;
  const incoming = others.flatMap((other) => other?.edits ?? []);
  const rebased = await rebase(worktree.checkout, record, listing, taken ?? { base: record.base, listing }, incoming);
  const stage = record.stage === "created" ? "inherited" : record.stage;
  await bringIn(worktree, rebased.edits, { ...rebased.record, after, stage, isRefused: false }, taken?.pins);
  return rebased.edits;
}

async function bringIn(worktree: Worktree, edits: Edit[], record: WorktreeRecord, pins?: Version[]): Promise<void> {
  const refusal = (files: string): string =>
    `Nothing was changed, because these files in ${worktree.root} are in the way of newer code: ${files}. Move them away.`;
  const plan = await planEdits(worktree.tree, edits, worktree.folder, refusal);
  await rewrite([plan], worktree.key, () => saveRecord(worktree.store, record, pins));
}

/** These files of a commit or tree, as a checkout would have them. */
async function versionsAt({ checkout, env }: Worktree, parent: string, paths: Path[]): Promise<Map<Path, Version>> {
  const versions = new Map<Path, Version>();
  const versionAt = async (path: Path, committed: () => Promise<Version>): Promise<Version> =>
    versions.getOrInsert(path, await committed());
  // A commit that changes nothing is not made.
  await makeCommit({ checkout, env, root: checkout.root, parent, paths, versionAt, message: "Read", identity: DELEG8 });
  return versions;
}

/**
 * Brings in what a branch has gained from others, if the record asks for that. The work that the branch lacks goes on
 * top, so that it can be committed there once its conflicts are settled. Gives the edits that this made.
 */
export async function syncWithBranch(worktree: Worktree): Promise<Edit[]> {
  const { checkout } = worktree;
  const { git } = checkout;
  const { fromBranch } = await worktree.record();
  if (!fromBranch || fromBranch.isSynced) return [];
  const { tip, base } = fromBranch;
  const { record, listing } = await worktree.close();
  const committed = await timesIn(checkout, piecesOf(record.edits), tip);
  const { below = [], above = [] } = Object.groupBy(record.edits, ({ author, pieces }) =>
    author === FROM_BRANCH || pieces.every((piece) => committed.has(piece)) ? "below" : "above",
  );
  const fork = (await git(["merge-base", record.base.commit || tip, tip, ...(base ? [base] : [])])).trim();
  const tree = base ? await mergedTree(git, tip, base) : tip;
  const paths = [...(await pathsBetween(git, fork, tree)), ...pathsOf(below.filter(({ pieces }) => pieces.length))];
  const [earlier, theirs] = [await versionsAt(worktree, fork, paths), await versionsAt(worktree, tree, paths)];
  const [had, pieces] = [outcomeOf(below), [crypto.randomUUID()]];
  await paced(theirs, async ([path, version]) => {
    const users = versionIn(listing, path);
    // Where the user's uncommitted lines conflict with the branch's, the branch's count.
    const after =
      (await applyEdit(checkout, users, { path, before: earlier.get(path) ?? ABSENT, after: version })) ?? version;
    const before = had.get(path) ?? users;
    if (before !== after) below.push({ path, before, after, author: FROM_BRANCH, pieces });
  });
  const reordered = { ...record, edits: [...below, ...above] };
  const { record: next } = await rebase(checkout, reordered, listing, { base: record.base, listing }, []);
  const edits = differences(filesOf(listing, record.edits), filesOf(listing, next.edits));
  await bringIn(worktree, edits, { ...next, staleHead: true, fromBranch: { ...fromBranch, isSynced: true } });
  return edits;
}

/** Has a worktree get a branch's files before its next turn. */
export function expectBranch(
  worktree: Worktree,
  wanted: { branch: string; tip: string; base?: string },
): Promise<void> {
  const { store, key } = worktree;
  const fromBranch = { ...wanted, isSynced: false };
  return worktree.exclusively(async () => store.atomically(() => store.worktrees.update(key, { fromBranch })));
}
