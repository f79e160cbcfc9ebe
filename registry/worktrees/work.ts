import { chmodSync, type Stats } from "node:fs";
import { basename } from "node:path";
import type { Journal } from "../changes/journal.ts";
import type { Afterwards } from "../changes/kept.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, hasContent, joined, modeOf, partsOf, pathsOf } from "../changes/versions.ts";
import type { Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { Store } from "../store/store.ts";
import type { WorkEdit, WorktreeRecord } from "../store/worktrees.ts";
import { NEVER_WORK } from "./dependencies.ts";
import { type BaseFile, eachSourceFile, hasStamp, type Listing, versionIn } from "./listing.ts";

// A worktree's files are its base, then the edits in its record, then the open work: whatever else differs on the disk.
// The base is the user's files as the worktree took them. To close the open work is to add it to the record as a piece,
// the unit in which work is merged, so that what several worktrees hold reaches the user's files once.

export type Work = Pick<WorktreeRecord, "key" | "base" | "edits">;

export function piecesOf(edits: Pick<WorkEdit, "pieces">[]): Set<string> {
  return new Set(edits.flatMap(({ pieces }) => pieces));
}

/** The edits that the user's files lack: now, or when the piece with the number `last` had just been merged. */
export function unmerged(store: Store, edits: WorkEdit[], last?: number): WorkEdit[] {
  const merged = store.worktrees.mergedAmong(piecesOf(edits), last);
  return edits.filter(({ pieces }) => pieces.some((piece) => !merged.has(piece)));
}

export function ownUnmerged(store: Store, { key, edits }: Work): WorkEdit[] {
  return unmerged(store, edits).filter(({ author }) => author === key);
}

/** The edits in a worktree's record that are its own agent's work, merged or not. */
export function ownEdits({ key, absorbed, edits }: WorktreeRecord): WorkEdit[] {
  return [...absorbed, ...edits].filter(({ author, pieces }) => author === key && pieces.length > 0);
}

/** The name under which a commit lists an edit that it left out, such as one to a file that git ignores. */
export function exceptionName({ pieces, path }: Pick<WorkEdit, "path" | "pieces">): string {
  return `${pieces} ${path}`;
}

/** What each path is left as. */
export function outcomeOf(edits: Edit[]): Map<Path, Version> {
  return new Map(edits.map(({ path, after }) => [path, after]));
}

async function read(tree: Tree, path: Path, stats: Stats, afterwards: Afterwards | undefined): Promise<Version> {
  const file = tree.file(path);
  if (stats.mode & 0o400) return tree.kept.capture(file, afterwards);
  chmodSync(file, stats.mode | 0o400);
  const version = await tree.kept.capture(file, afterwards).finally(() => chmodSync(file, stats.mode));
  return `${modeOf(stats)} ${partsOf(version).id}`;
}

/** Finds the open work, whoever did it. Keeps its content as far as there is room, while `kept.protect()` is held. */
export async function openWork(
  journal: Journal,
  { edits, base: { uncommitted } }: WorktreeRecord,
  base: Listing,
  afterwards: Afterwards,
): Promise<Edit[]> {
  const { tree } = journal;
  const recorded = outcomeOf(edits);
  // An ignored file is work if a file tool made it. One that was copied here is not, and may hold secrets.
  const entries = await journal.entries();
  const byTool = new Set(pathsOf(entries.filter(({ tool }) => tool)));
  const made = pathsOf(joined(entries).filter(({ path, before }) => before === ABSENT && byTool.has(path)));
  const seen = new Set<Path>();
  const found: Edit[] = [];

  const compare = async (path: Path, stats: Stats | undefined): Promise<void> => {
    seen.add(path);
    // Release 0.2.0 took a link to dependencies into the base, and then changed where it leads.
    if (NEVER_WORK.includes(basename(path)) && uncommitted.includes(path)) return;
    const before = recorded.get(path) ?? versionIn(base, path);
    let after = stats ? await read(tree, path, stats, undefined) : ABSENT;
    if (stats && after !== before && hasContent(after) && !tree.kept.has(after)) {
      after = await read(tree, path, stats, afterwards).catch(() => after);
    }
    if (!hasContent(after)) after = ABSENT;
    if (after !== before) found.push({ path, before, after });
  };
  const untouched = new Set<BaseFile>();
  await eachSourceFile(tree, { known: base, unlocks: true }, (path, stats, file) => {
    if (!file || recorded.has(path) || !hasStamp(stats, file.inWorktree)) return compare(path, stats);
    untouched.add(file);
  });
  // These were deleted, or are ignored.
  const compareOnce = (path: Path): unknown => seen.has(path) || compare(path, tree.lstat(path));
  await paced(base, ([path, file]) => untouched.has(file) || compareOnce(path));
  await paced(recorded.keys(), compareOnce);
  for (const path of made.filter((path) => !seen.has(path) && !/(^|\/)\.git(\/|$)/i.test(path))) {
    if ((await tree.kindOf(path)) !== "generated") await compare(path, tree.lstat(path));
  }
  return found;
}

/** The record with these edits as the agent's newest piece. */
export function withPiece(store: Store, record: WorktreeRecord, work: Edit[]): WorktreeRecord {
  const { key } = record;
  const entries = store.journal.standing(key);
  const lastEntry = entries.at(-1)?.id ?? 0;
  if (work.length === 0) return { ...record, lastEntry };
  const [id, paths] = [crypto.randomUUID(), new Set(pathsOf(work))];
  // The user's files need not have a file that the set-up made, so all of it is the work of an agent that edits it.
  const isGenerated = ({ path, before, pieces }: WorkEdit): boolean =>
    !pieces.length && before === ABSENT && paths.has(path);
  const generated = new Set(pathsOf(record.edits.filter(isGenerated)));
  const added = work
    .map(({ path, before, after }) => ({
      path,
      before: generated.has(path) ? ABSENT : before,
      after,
      author: key,
      pieces: [id],
    }))
    .filter(({ before, after }) => before !== after);
  const turn = entries.reduce((last, entry) => Math.max(last, entry.turn), 0);
  return {
    ...record,
    lastEntry,
    edits: [...record.edits.filter((edit) => !isGenerated(edit)), ...added],
    pieces: [...record.pieces, { id, turn, paths: pathsOf(added) }],
  };
}

/** Who pins the content of a worktree's base, which goes with the worktree, and of its edits, which outlast it. */
export const basePins = (key: string): string => `${key}/base`;
export const editPins = (key: string): string => `${key}/edits`;

/** Stores a record with the content that it names. `pins` are those of a new base. */
export function saveRecord(store: Store, record: WorktreeRecord, pins: Version[] = []): void {
  const edits = [...record.edits, ...record.absorbed].flatMap((edit) => [edit, ...(edit.tried ?? [])]);
  store.atomically(() => {
    store.worktrees.save(record);
    store.journal.pin(basePins(record.key), pins);
    store.journal.pin(editPins(record.key), edits.flatMap(({ before, after }) => [before, after]).filter(hasContent));
  });
}
