import { rewrite } from "../changes/rewrite.ts";
import type { Edit } from "../schemas/edits.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { planEdits } from "./apply.ts";
import { betweenMerges, requireBranch, sameBranch, type Taken, takeFiles } from "./checkout.ts";
import { rebase } from "./rebase.ts";
import { saveRecord } from "./work.ts";
import type { Closed, Worktree } from "./worktree.ts";

export interface Wishes {
  /** Bring in the user's present files, and the newest code of the agents that this one comes after. */
  sync?: boolean;
  /** It must see their files as they do, so it gets the user's newer ones only when they have. */
  keepsBase?: boolean;
}

export function usersPresentFiles({ checkout }: Worktree, { listing }: Closed): Promise<Taken> {
  return betweenMerges(checkout, () => takeFiles(checkout, { earlier: listing }));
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
  const closed = await worktree.close();
  const { record, listing } = closed;
  const taken = (await needsUsersFiles(worktree, record, others, wishes))
    ? await usersPresentFiles(worktree, closed)
    : undefined;
  const incoming = others.flatMap((other) => other?.edits ?? []);
  const rebased = await rebase(worktree.checkout, record, listing, taken ?? { base: record.base, listing }, incoming);
  const stage = record.stage === "created" ? "inherited" : record.stage;
  const refusal = (files: string): string =>
    `Nothing was changed, because these files in ${worktree.root} are in the way of newer code: ${files}. Move them away.`;
  const plan = await planEdits(worktree.tree, rebased.edits, worktree.folder, refusal);
  await rewrite([plan], worktree.key, () =>
    saveRecord(worktree.store, { ...rebased.record, after, stage }, taken?.pins),
  );
  return rebased.edits;
}
