import { readdirSync, type Stats } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { lstat } from "../files.ts";
import { folderOf, foldersAbove, onDisk, type Path, toPath, toText } from "../git/byte-paths.ts";
import { type Git, gitIn } from "../git/git.ts";
import { isCheckout } from "../git/project.ts";
import type { Version } from "../schemas/edits.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { Store } from "../store/store.ts";
import { Ignores, type Kind } from "./ignores.ts";
import { Kept } from "./kept.ts";
import { spelled } from "./spelling.ts";
import { ABSENT, isUnread, unread } from "./versions.ts";

const ENTRIES_AT_A_STRETCH = 500;

const keptByStore = new WeakMap<Store, Kept>();
const trees = new WeakMap<Store, Map<string, WeakRef<Tree>>>();

export function keptIn(home: Home, store: Store): Kept {
  return keptByStore.getOrInsertComputed(store, () => new Kept(home.content, store));
}

/** A working tree: the user's checkout or a worktree. All who work in it share one of these. */
export class Tree {
  readonly ignores: Ignores;
  readonly kept: Kept;
  /** Git as the user has it set up here. */
  readonly git: Git;
  /** The keys of the agents whose journals have been opened here. */
  readonly agents = new Set<string>();
  /** Told of each edit whose author is known. */
  readonly editListeners: ((path: Path, after: Version) => void)[] = [];
  /** Set while `undo` or `merge` puts its files in place. Agents' writes wait for it. */
  rewriting?: Promise<void>;

  /** `root` is a real path. */
  static at(root: string, home: Home, store: Store, env: Env): Tree {
    const open = trees.getOrInsert(store, new Map());
    const tree = open.get(root)?.deref() ?? new Tree(root, home, store, env);
    open.set(root, new WeakRef(tree));
    return tree;
  }

  private constructor(
    readonly root: string,
    readonly home: Home,
    readonly store: Store,
    env: Env,
  ) {
    this.ignores = new Ignores(root, home, env, (marker) => this.#isNewMarker(toPath(marker)));
    this.kept = keptIn(home, store);
    this.git = gitIn(root, env);
  }

  file(path: Path): Buffer {
    return onDisk(this.root, path);
  }

  kindOf(path: Path, isFolder = false): Promise<Kind> {
    return this.ignores.kindOf(toText(path), isFolder);
  }

  isOutput(path: Path, isFolder = false): Promise<boolean> {
    return this.ignores.isOutput(toText(path), isFolder);
  }

  async dependencyFolder(path: Path): Promise<Path | undefined> {
    const folder = await this.ignores.dependencyFolder(toText(path));
    return folder && toPath(folder);
  }

  noteEdit(path: Path, after: Version): void {
    for (const listener of this.editListeners) listener(path, after);
  }

  /** An agent's command made it, or comparison has seen its folder without it. */
  #isNewMarker(marker: Path): boolean {
    const { journal, snapshots } = this.store;
    return snapshots.has(this.root, folderOf(marker)) || journal.wasMade([...this.agents], marker);
  }

  /** A path as the disk spells it, which differs only where the disk ignores letter case or how accents are composed. */
  spelled(path: Path): Path {
    return spelled(this.root, path);
  }

  /** As git sees it: nothing lies beyond a link, and another spelling of a name is another name. */
  lstat(path: Path): Stats | undefined {
    const stats = lstat(this.file(path));
    const isThere = stats && foldersAbove(path).every((folder) => lstat(this.file(folder))?.isDirectory());
    return isThere && this.spelled(path) === path ? stats : undefined;
  }

  /** By inode, the names of the files that have hard links, outside the folders that are tools' own. */
  async hardLinks(): Promise<Map<number, Set<Path>>> {
    const names = new Map<number, Set<Path>>();
    await walk(this.root, "", async (path, stats) => {
      if (stats.isFile() && stats.nlink > 1) names.getOrInsert(stats.ino, new Set()).add(path);
      return stats.isDirectory() && (await this.kindOf(path, true)) !== "generated";
    });
    return names;
  }

  /** What is at a path now. If that is one of the unread versions among `expected`, it is given as that. */
  async versionAt(path: Path, ...expected: Version[]): Promise<Version> {
    const stats = this.lstat(path);
    if (!stats) return ABSENT;
    if (expected.some(isUnread) && expected.includes(unread(stats))) return unread(stats);
    return this.kept.capture(this.file(path)).catch(() => unread(stats));
  }

  /** Makes sure that content which git has is kept too. */
  async fetch(versions: Version[]): Promise<void> {
    if (isCheckout(this.root)) await this.kept.fetch(versions, this.git);
  }
}

/** Visits all that lies in a folder, each folder before what it holds. `visit` says whether to go into one. */
export async function walk(
  root: string,
  top: Path,
  visit: (path: Path, stats: Stats) => boolean | Promise<boolean>,
): Promise<void> {
  let visited = 0;
  const pending = [top];
  for (const folder of pending) {
    const names = await Promise.try(() => readdirSync(onDisk(root, folder), "latin1")).catch(() => []);
    for (const name of names) {
      const path = folder ? `${folder}/${name}` : name;
      const stats = lstat(onDisk(root, path));
      if (stats && (await visit(path, stats)) && stats.isDirectory()) pending.push(path);
      if (++visited % ENTRIES_AT_A_STRETCH === 0) await setImmediate();
    }
  }
}
