import type { Stats } from "node:fs";
import { readFile } from "node:fs/promises";
import { ifMissing, look, writeWhole } from "../files.ts";
import { folderOf, foldersAbove, onDisk, type Path } from "../git/paths.ts";
import { unsaved, type Version } from "./edits.ts";

export const LARGEST_FILE = 32 * 2 ** 20;
export const PLAIN = "100644";
export const EXECUTABLE = "100755";
export const SYMLINK = "120000";

/** How far a file's time can lie before the change: the kernel's clock lags by a tick, and some disks keep seconds. */
export function tickOf(time: number): number {
  return time % 1000 === 0 ? 2000 : 10;
}

/** One look at a tree, as git sees it: nothing lies beyond a symlink. It remembers folders, so use it briefly. */
export class Disk {
  readonly #folders = new Map<Path, Stats | undefined>();

  constructor(readonly root: string) {}

  #stat(path: Path): Stats | undefined {
    return path && !this.folder(folderOf(path)) ? undefined : look(onDisk(this.root, path));
  }

  folder(path: Path): Stats | undefined {
    return this.#folders.getOrInsertComputed(path, () => {
      const stats = this.#stat(path);
      return stats?.isDirectory() ? stats : undefined;
    });
  }

  /** A regular file or a symlink. */
  file(path: Path): Stats | undefined {
    const stats = this.#stat(path);
    return stats?.isFile() || stats?.isSymbolicLink() ? stats : undefined;
  }

  /** When each folder that exists above a path last changed, nearest first. */
  folderTimes(path: Path): number[] {
    return [...foldersAbove(path), ""].flatMap((folder) => this.folder(folder)?.ctimeMs ?? []);
  }
}

/** Git's mode, but with the permissions kept where they are not what a usual umask gives. */
export function modeOf(stats: Stats): string {
  if (stats.isSymbolicLink()) return SYMLINK;
  const mode = (stats.mode & 0o100777).toString(8);
  return { "100664": PLAIN, "100775": EXECUTABLE }[mode] ?? mode;
}

export function unsavedFile(stats: Stats): Version {
  return unsaved(`${stats.size}:${stats.mtimeMs}`);
}

/** For files that only `writeJson` writes. */
export async function readJson<T>(file: string): Promise<T | undefined> {
  const text = await readFile(file, "utf8").catch(ifMissing);
  return text === undefined ? undefined : JSON.parse(text);
}

export function writeJson(file: string, value: unknown): Promise<void> {
  return writeWhole(file, JSON.stringify(value));
}
