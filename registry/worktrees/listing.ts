import { chmodSync, type Stats } from "node:fs";
import { readFile } from "node:fs/promises";
import type { Kept } from "../changes/kept.ts";
import { settledStamp } from "../changes/scan.ts";
import { type Tree, walk } from "../changes/tree.ts";
import { ABSENT } from "../changes/versions.ts";
import type { Path } from "../git/paths.ts";
import { paced } from "../pace.ts";
import type { Version } from "../schemas/edits.ts";

/** A file of a worktree's base. While it has its stamp, in the checkout or in the worktree, it need not be read again. */
export interface BaseFile {
  version: Version;
  inCheckout: string;
  inWorktree: string;
}

export type Listing = Map<Path, BaseFile>;

export function versionIn(listing: Listing, path: Path): Version {
  return listing.get(path)?.version ?? ABSENT;
}

/** Gives the name to pin it by. It is too large for the store, and too large to stay in memory. */
export async function keepListing(kept: Kept, listing: Listing): Promise<Version> {
  const lines: string[] = [];
  await paced(listing, ([path, file]) =>
    lines.push(`${file.version}\t${file.inCheckout}\t${file.inWorktree}\t${path}\0`),
  );
  return `100600 ${await kept.put(Buffer.from(lines.join(""), "latin1"))}`;
}

export async function readListing(kept: Kept, name: Version): Promise<Listing> {
  const listing: Listing = new Map();
  const text = await readFile(kept.file(name), "latin1");
  await paced(
    text.matchAll(/([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\0]*)\0/g),
    ([, version = "", inCheckout = "", inWorktree = "", path = ""]) =>
      listing.set(path, { version, inCheckout, inWorktree }),
  );
  return listing;
}

export function hasStamp(stats: Stats, stamp: string | undefined): boolean {
  return !!stamp && settledStamp(stats) === stamp;
}

/**
 * Visits the files and links of a tree that git does not ignore. Those that `isKnown` accepts are not asked about.
 * With `opens`, a folder that its owner may not list is opened first.
 */
export async function eachSourceFile(
  tree: Tree,
  { isKnown, opens }: { isKnown(path: Path): boolean; opens: boolean },
  visit: (path: Path, stats: Stats) => unknown,
): Promise<void> {
  tree.ignores.forget();
  await walk(tree.root, "", async (path, stats) => {
    const isFolder = stats.isDirectory();
    if (isFolder || !isKnown(path)) {
      if (/(^|\/)\.git$/i.test(path) || (await tree.kindOf(path, isFolder)) !== "source") return false;
    }
    if (isFolder && opens && (stats.mode & 0o500) !== 0o500) chmodSync(tree.file(path), stats.mode | 0o500);
    if (stats.isFile() || stats.isSymbolicLink()) await visit(path, stats);
    return true;
  });
}
