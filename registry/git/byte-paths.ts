import { someOf } from "../text.ts";

/** A path from the top of a tree as git spells it: bytes, one to a character. */
export type Path = string;

export function toPath(text: string): Path {
  return Buffer.from(text).toString("latin1");
}

export function toText(bytes: string): string {
  return Buffer.from(bytes, "latin1").toString();
}

export function onDisk(root: string, path: Path): Buffer {
  // A walk asks this for every file, and a root is nearly always ASCII, which is its own bytes.
  const top = Buffer.byteLength(root) === root.length ? root : toPath(root);
  return Buffer.from(path ? `${top}/${path}` : top, "latin1");
}

/** The top of the tree is the empty path. */
export function folderOf(path: Path): Path {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

/** Nearest first, without the top of the tree. */
export function foldersAbove(path: Path): Path[] {
  const folders: Path[] = [];
  for (let folder = folderOf(path); folder; folder = folderOf(folder)) folders.push(folder);
  return folders;
}

export function sortedNames(paths: Path[]): string[] {
  return [...new Set(paths)].sort().map(toText);
}

export function inWords(paths: Path[]): string {
  return someOf(sortedNames(paths));
}
