import { chmodSync, type Stats } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import type { Kept } from "../changes/kept.ts";
import { settledStamp } from "../changes/scan.ts";
import { type Tree, walk } from "../changes/tree.ts";
import { ABSENT } from "../changes/versions.ts";
import { folderOf, type Path } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { paced } from "../pace.ts";
import type { Version } from "../schemas/edits.ts";
import { NEVER_WORK } from "./dependencies.ts";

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

export function versionsIn(listing: Listing): Map<Path, Version> {
  return new Map(listing.entries().map(([path, { version }]) => [path, version]));
}

/** Gives the name to pin it by. It is too large for the store, and too large to stay in memory. */
export async function keepListing(kept: Kept, listing: Listing): Promise<Version> {
  const fields: string[] = [];
  await paced(listing, ([path, file]) => fields.push(path, file.version, file.inCheckout, file.inWorktree));
  return `100600 ${await kept.put(Buffer.from([...fields, ""].join("\0"), "latin1"))}`;
}

export async function readListing(kept: Kept, name: Version): Promise<Listing> {
  const listing: Listing = new Map();
  const fields = records(await readFile(kept.file(name), "latin1")).values();
  const next = (): string => fields.next().value ?? "";
  await paced(fields, (path) => listing.set(path, { version: next(), inCheckout: next(), inWorktree: next() }));
  return listing;
}

export function hasStamp(stats: Stats, stamp: string): boolean {
  return stamp !== "" && settledStamp(stats) === stamp;
}

/** The stats that `settledStamp` was made from. */
export function statsIn(stamp: string): Partial<Stats> {
  const [, ino, size, mtimeMs, ctimeMs] = stamp.split(":").map(Number);
  return { ino, size, mtimeMs, ctimeMs };
}

/**
 * Visits the files and links of a tree that are `known` or that git does not ignore. With `unlocks`, a folder that its
 * owner may not list is made readable first.
 */
export async function eachSourceFile<Known>(
  tree: Tree,
  { known, unlocks }: { known: Map<Path, Known>; unlocks?: boolean },
  visit: (path: Path, stats: Stats, known: Known | undefined) => Promise<void> | undefined,
): Promise<void> {
  const knownFolders = new Set(known.keys().map(folderOf));
  const enter = (path: Path, stats: Stats, entry?: Known): Promise<boolean> | boolean => {
    if (unlocks && stats.isDirectory() && (stats.mode & 0o500) !== 0o500)
      chmodSync(tree.file(path), stats.mode | 0o500);
    return (stats.isFile() || stats.isSymbolicLink() ? visit(path, stats, entry)?.then(() => true) : true) ?? true;
  };
  tree.ignores.clearCache();
  // Most files are known, and a promise for each would cost as much as looking at it.
  await walk(tree.root, "", (path, stats) => {
    const entry = known.get(path);
    if (stats.isDirectory() ? knownFolders.has(path) : entry) return enter(path, stats, entry);
    if (/(^|\/)\.git$/i.test(path) || NEVER_WORK.includes(basename(path))) return false;
    return tree.kindOf(path, stats.isDirectory()).then((kind) => kind === "source" && enter(path, stats));
  });
}
