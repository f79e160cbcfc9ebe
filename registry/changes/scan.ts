import type { Stats } from "node:fs";
import type { Path } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { isCheckout } from "../git/project.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { Seen } from "../store/snapshots.ts";
import { type Tree, walk } from "./tree.ts";
import { ABSENT, isUnread, partsOf, stampOf, unread } from "./versions.ts";

/** Where the disk cannot clone, a larger file is noticed when it changes, but not copied beforehand. */
const LARGEST_COPY = 256 * 2 ** 20;

/** A tree's files and folders at one moment. */
export type Snapshot = Map<Path, Seen>;

/** Which files in output folders are read and kept. What a command has just built is not, so that builds stay fast. */
export type OutputToRead = "none" | "changed" | "all";

/** Empty for a file so fresh that another write could leave its times as they are: some disks keep only seconds. */
export function settledStamp(stats: Stats): string {
  const tick = stats.ctimeMs % 1000 === 0 ? 2000 : 20;
  return Date.now() - stats.ctimeMs < tick ? "" : `${stats.mode}:${stampOf(stats)}:${stats.ctimeMs}`;
}

async function idsInGit(tree: Tree): Promise<Set<string>> {
  if (!isCheckout(tree.root)) return new Set();
  return new Set(records(await tree.git(["ls-files", "-z", "--stage"])).map((entry) => entry.split(" ")[1] ?? ""));
}

/**
 * Looks at all of a tree that is not generated, or was in the `earlier` snapshot. It reads only the files whose
 * stamp has changed, and keeps their content unless git has it. The caller holds `kept.protect()` until the snapshot is stored.
 */
export async function scan(tree: Tree, earlier: Snapshot, output: OutputToRead): Promise<Snapshot> {
  const snapshot: Snapshot = new Map();
  let inGit: Set<string> | undefined;
  const read = async (path: Path, stats: Stats): Promise<Version> => {
    if (stats.size > LARGEST_COPY && process.platform !== "darwin") return unread(stats);
    const isBuilt = output === "none" || (output === "changed" && earlier.get(path)?.version === unread(stats));
    // A file whose stamp was too fresh to be trusted is read again, and may not have changed.
    const mayBeSame = earlier.get(path)?.stamp === "" && !isUnread(earlier.get(path)?.version ?? "");
    if (isBuilt && !mayBeSame && stats.isFile() && (await tree.isOutput(path))) return unread(stats);
    const version = await tree.kept.capture(tree.file(path)).catch(() => unread(stats));
    if (version === unread(stats) || stats.isDirectory()) return version;
    if (earlier.size === 0) inGit ??= await idsInGit(tree);
    const isSafe = version === earlier.get(path)?.version || inGit?.has(partsOf(version).id);
    return isSafe ? version : tree.kept.capture(tree.file(path), "changes");
  };
  tree.ignores.clearCache();
  await walk(tree.root, "", async (path, stats) => {
    const seen = earlier.get(path);
    if (!seen && (await tree.kindOf(path, stats.isDirectory())) === "generated") return false;
    const stamp = stats.isDirectory() ? `${stats.mode}` : settledStamp(stats);
    const isSame = stamp && stamp === seen?.stamp && !(output === "all" && isUnread(seen.version));
    const now = isSame ? seen : { stamp, version: await read(path, stats) };
    if (now.version !== ABSENT) snapshot.set(path, now);
    return true;
  });
  return snapshot;
}

export function editsBetween(from: Snapshot, to: Snapshot): Edit[] {
  const edits: Edit[] = [];
  for (const [path, { version: after }] of to) {
    const before = from.get(path)?.version ?? ABSENT;
    if (before !== after) edits.push({ path, before, after });
  }
  for (const [path, { version: before }] of from) if (!to.has(path)) edits.push({ path, before, after: ABSENT });
  return edits;
}
