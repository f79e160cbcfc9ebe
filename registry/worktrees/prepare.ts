import { pathsOf } from "../changes/versions.ts";
import { inWords, type Path } from "../git/byte-paths.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { hasMarkers } from "./conflicts.ts";
import { BEFORE } from "./git-folder.ts";
import { readListing } from "./listing.ts";
import { renewDependencies, type SetUp, setUp } from "./setup.ts";
import { bringBack } from "./spares.ts";
import { sync, syncWithBranch, type Wishes } from "./sync.ts";
import type { Worktree } from "./worktree.ts";

export interface Preparation extends SetUp, Wishes {
  /** The keys of the agents that this one comes after. They count before the first turn, and are remembered. */
  after: string[];
  /** The agent only reads, so it follows those that it comes after at every turn. */
  readOnly?: boolean;
}

/** Names the files that still have the markers which a sync left. */
async function conflictNote({ tree }: Worktree, { edits }: WorktreeRecord): Promise<string> {
  const marked: Path[] = [];
  for (const { path, after, tried } of edits) {
    if (tried && hasMarkers(tree.kept, after) && (await tree.versionAt(path)) === after) marked.push(path);
  }
  if (marked.length === 0) return "";
  return `Two changes conflict in: ${inWords(marked)}. Your work cannot be merged until you have settled each conflict and removed its markers.`;
}

/** Gets a worktree ready for a turn. Gives what the agent must be told of it, which is mostly nothing. */
export async function prepare(
  worktree: Worktree,
  steps: Preparation,
  handOver: (key: string) => Promise<WorktreeRecord | undefined>,
  signal: AbortSignal,
): Promise<string> {
  const { stage, after: known } = await worktree.exclusively(() => worktree.record());
  const [after, isFirst] = [stage === "created" ? steps.after : known, stage !== "ready"];
  const syncs = steps.sync || (after.length > 0 && (isFirst || steps.readOnly));
  const others = syncs ? await Promise.all(after.map(handOver)) : [];
  return worktree.exclusively(async () => {
    await bringBack(worktree);
    const newer = [...(syncs ? await sync(worktree, after, others, steps) : []), ...(await syncWithBranch(worktree))];
    const record = await worktree.record();
    if (record.staleHead)
      await worktree.followBase({ record, listing: await readListing(worktree.checkout.kept, record.base.listing) });
    if (record.stage === "ready") await renewDependencies(worktree, newer);
    else await setUp(worktree, steps, signal);
    const notes = [
      !isFirst &&
        newer.length > 0 &&
        `Newer code has come into these files, so read them again: ${inWords(pathsOf(newer))}.`,
      after.length > 0 &&
        (isFirst || newer.length > 0) &&
        `\`git diff ${BEFORE} HEAD\` shows the changes of the agents that you come after.`,
      await conflictNote(worktree, record),
    ];
    return notes.filter(Boolean).join("\n");
  });
}
