import { constants, mkdirSync, readlinkSync, type Stats } from "node:fs";
import { chmod, copyFile, mkdir, rm, symlink, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { toPath } from "../git/paths.ts";
import { isCheckout } from "../git/project.ts";
import { asRecords, type Git, gitIn, textRecords } from "../git/run.ts";
import { inParallel } from "../pace.ts";
import type { Env } from "../schemas/home.ts";

/** For fewer files than this, copying is quicker than asking git which of them it has. */
const WORTH_ASKING_GIT = 200;
const MOST_COPIED_BYTES = 2 ** 30;
const LARGEST_COPY = 2 ** 27;

/** A file, link or folder as it once was. A file has a `copy` or a `blob` unless it was too large or unreadable. */
export interface Entry {
  stamp: string;
  isFolder: boolean;
  mode: number;
  size: number;
  modified: number;
  link?: string;
  copy?: string;
  /** Its mode and id in git's index. */
  blob?: string;
}

/** Differs after any change to a file. What happens inside a folder leaves the folder's alone. */
export function stampOf(stats: Stats | undefined): string | undefined {
  if (stats?.isDirectory()) return `${stats.ino}:${stats.birthtimeMs}`;
  return stats && `${stats.ino}:${stats.ctimeMs}:${stats.mtimeMs}:${stats.size}`;
}

export function entryOf(path: string, stats: Stats): Entry {
  const { mode, size, mtimeMs: modified } = stats;
  const entry: Entry = { stamp: stampOf(stats) ?? "", isFolder: stats.isDirectory(), mode, size, modified };
  try {
    if (stats.isSymbolicLink()) entry.link = readlinkSync(path);
  } catch {
    // It was replaced just now, which the next look will find.
  }
  return entry;
}

export function isFile({ mode }: Entry): boolean {
  return (mode & constants.S_IFMT) === constants.S_IFREG;
}

/** Keeps the content of a tree's files, so that they can be put back. What git has already is not copied. */
export class Copies {
  readonly #root: string;
  readonly #folder: string;
  readonly #git: Git;
  readonly #copied = new Set<Entry>();
  #bytes = 0;

  constructor(root: string, folder: string, env: Env) {
    this.#root = root;
    this.#folder = folder;
    this.#git = gitIn(root, env);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  async save(files: [string, Entry][]): Promise<void> {
    const asksGit = files.length > WORTH_ASKING_GIT && isCheckout(this.#root);
    const clean = asksGit ? await this.#cleanFiles() : undefined;
    const unknown = files.filter(([path, entry]) => {
      entry.blob = clean?.get(path.slice(this.#root.length + 1));
      return !entry.blob && entry.size <= LARGEST_COPY;
    });
    await inParallel(unknown, async ([path, entry]) => {
      if (this.#bytes + entry.size > MOST_COPIED_BYTES) return;
      this.#bytes += entry.size;
      this.#copied.add(entry);
      const copy = join(this.#folder, crypto.randomUUID());
      entry.copy = await copyFile(path, copy, constants.COPYFILE_FICLONE).then(
        () => copy,
        () => undefined,
      );
    });
  }

  async drop(entries: Entry[]): Promise<void> {
    await inParallel(entries, async (entry) => {
      if (this.#copied.delete(entry)) this.#bytes -= entry.size;
      if (entry.copy) await rm(entry.copy, { force: true });
    });
  }

  /** The tag H leaves out the files that git has been told not to look at. */
  async #cleanFiles(): Promise<Map<string, string>> {
    const [index, dirty] = await Promise.all([
      this.#git(["ls-files", "-z", "--stage", "-v"]),
      this.#git(["diff-files", "-z", "--name-only"]),
    ]);
    const clean = new Map<string, string>();
    for (const record of textRecords(index)) {
      const tab = record.indexOf("\t");
      if (record.startsWith("H 100")) clean.set(record.slice(tab + 1), record.slice(2, tab - 2));
    }
    for (const path of textRecords(dirty)) clean.delete(path);
    return clean;
  }

  /** Gives a copy to each of these files that has only a blob. */
  async fetch(files: [string, Entry][]): Promise<void> {
    const wanted = files.filter(([, { blob, copy }]) => blob && !copy);
    if (wanted.length === 0) return;
    const prefix = join(this.#folder, crypto.randomUUID());
    const local = (path: string): string => path.slice(this.#root.length + 1);
    const env = { GIT_INDEX_FILE: `${prefix}.index` };
    const input = asRecords(wanted.map(([path, { blob }]) => `${blob}\t${toPath(local(path))}`));
    await this.#git(["update-index", "-z", "--index-info"], { input, env });
    await this.#git(["checkout-index", "--all", `--prefix=${prefix}/`], { env });
    for (const [path, entry] of wanted) entry.copy = join(prefix, local(path));
  }

  /** Makes an entry again where there is nothing. */
  async restore(path: string, { isFolder, link, copy = "", mode, modified }: Entry): Promise<void> {
    await mkdir(dirname(path), { recursive: true });
    if (link) return symlink(link, path);
    if (isFolder) await mkdir(path, { recursive: true });
    else await copyFile(copy, path, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    await chmod(path, mode);
    await utimes(path, modified / 1000, modified / 1000);
  }
}
