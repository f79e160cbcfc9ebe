import { mkdir, rename } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { inBackground } from "../background.ts";
import { type Tree, walk } from "../changes/tree.ts";
import { lstat } from "../files.ts";
import { foldersAbove, type Path, toText } from "../git/byte-paths.ts";
import { inParallel, serially } from "../pace.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { type Home, inState } from "../schemas/home.ts";
import type { DependencyCopy } from "../store/worktrees.ts";
import { succeeds } from "../waiting.ts";
import { CACHES, copyDependency, type Dependency, placeOf, redirect } from "./dependencies.ts";
import { removeFolder } from "./folders.ts";

// Copying dependencies takes many times as long as looking at them, and deleting them as long again. So a copy that
// nobody has changed is moved on to the next worktree or trial that needs the same files.

/** Of each state of each folder. */
const MOST_UNUSED = 2;
const UNUSED_MS = 60_000;

/** A copy that waits for its next tree. Its links and scripts still name `place` in `tree`, where it last was. */
interface Unused {
  home: Home;
  fingerprint: string;
  folder: string;
  tree: string;
  place: string;
}

const unused = new Set<Unused>();

function unusedOf(home: Home, fingerprint: string | undefined): Unused[] {
  return [...unused].filter((each) => each.home.root === home.root && each.fingerprint === fingerprint);
}

interface Survey {
  /** A hash of the names in the folder. */
  names: string;
  /** When anything there last changed. No program can set this. */
  changedAt: number;
  /** What has been written in its caches, which count for neither of the above. */
  newInCaches: Path[];
}

async function survey(folder: string, path: string, since = Infinity): Promise<Survey> {
  const changed = new Map<Path, number>();
  const newInCaches: Path[] = [];
  const caches = new Set<Path>();
  await walk(folder, "", (name, stats) => {
    if (CACHES.test(`${path}/${name}`) || basename(name) === "__pycache__" || caches.has(dirname(name))) {
      caches.add(name);
      // Making a cache changes the folder around it.
      if (changed.has(dirname(name))) changed.set(dirname(name), 0);
      if (stats.ctimeMs >= since) newInCaches.push(name);
      return since < Infinity && stats.ctimeMs < since;
    }
    changed.set(name, stats.ctimeMs);
    return true;
  });
  const names = Bun.hash([...changed.keys()].sort().join("\0")).toString(36);
  return { names, changedAt: changed.values().reduce((latest, time) => Math.max(latest, time), 0), newInCaches };
}

/** Tells one state of the user's dependencies from every other. Nothing for what is not a folder. */
export async function fingerprintOf(dependency: Dependency): Promise<string | undefined> {
  const place = placeOf(dependency);
  if (!lstat(place)?.isDirectory()) return undefined;
  const { names, changedAt } = await survey(place, dependency.path);
  return `${names}-${Bun.hash(`${place} ${changedAt}`).toString(36)}`;
}

export async function lastChangeOf(dependency: Dependency): Promise<number> {
  return (await survey(placeOf(dependency), dependency.path)).changedAt;
}

/** Looks at a tree's copy, and gives nothing unless that is still what its fingerprint stands for. */
export async function ifUnchanged(tree: string, path: string, copy?: DependencyCopy): Promise<Survey | undefined> {
  const folder = join(tree, path);
  if (!copy?.fingerprint || !liesInside(tree, path) || !lstat(folder)?.isDirectory()) return undefined;
  const found = await survey(folder, path, copy.copiedAt);
  return found.changedAt < copy.copiedAt && copy.fingerprint.startsWith(`${found.names}-`) ? found : undefined;
}

/** A file or link on the way would lead out of the tree. */
function liesInside(tree: string, path: string): boolean {
  return foldersAbove(path).every((folder) => lstat(join(tree, folder))?.isDirectory() ?? true);
}

/** The state of the user's dependencies that these are the same as, if any. */
async function sameAs(dependency: Dependency, checkout: Tree): Promise<string | undefined> {
  const { path, tree, spare, copy } = dependency;
  if (spare) return copy?.fingerprint;
  if (tree === checkout.root) return fingerprintOf(dependency);
  return (await ifUnchanged(tree, path, copy)) && copy?.fingerprint;
}

/** Gives the fingerprint of the new copy. */
async function give(dependency: Dependency, checkout: Tree, worktree: string): Promise<string | undefined> {
  const { path, tree, spare } = dependency;
  const [place, copy] = [placeOf(dependency), join(worktree, path)];
  const fingerprint = await sameAs(dependency, checkout);
  const [ready] = unusedOf(checkout.home, fingerprint);
  if (ready) unused.delete(ready);
  await removeFolder(copy);
  await mkdir(dirname(copy), { recursive: true });
  if (ready && (await succeeds(rename(ready.folder, copy)))) {
    await redirect(copy, ready.place, { project: ready.tree, worktree });
    return fingerprint;
  }
  await copyDependency(spare ?? place, copy, path);
  await redirect(copy, place, { project: tree, worktree });
  // What the user changes meanwhile gives their files a new fingerprint. What an agent changes does not.
  return tree === checkout.root ? fingerprint : fingerprint && sameAs(dependency, checkout);
}

/** Gives a worktree its own copy of these dependencies, in place of any that it has. */
export async function copyDependencies(
  dependencies: Dependency[],
  checkout: Tree,
  worktree: string,
): Promise<Record<string, DependencyCopy>> {
  const copies: Record<string, DependencyCopy> = {};
  await inParallel(dependencies, async (dependency) => {
    if (!liesInside(worktree, dependency.path)) return;
    const fingerprint = await give(dependency, checkout, worktree);
    copies[dependency.path] = { fingerprint, copiedAt: Date.now() + 1 };
  }).catch((error) => {
    throw new Refusal("setup_failed", `Could not copy the installed dependencies to ${worktree}: ${messageOf(error)}`);
  });
  return copies;
}

/** Takes an unchanged copy out of its tree, in which nothing may be running, and keeps it a while for the next. */
export async function passOn(
  home: Home,
  { tree, path }: Dependency,
  fingerprint: string,
  { newInCaches }: Survey,
): Promise<void> {
  const place = join(tree, path);
  if (unusedOf(home, fingerprint).length >= MOST_UNUSED) return discard(home, place);
  for (const cache of newInCaches) await removeFolder(join(place, toText(cache)));
  const entry = { home, fingerprint, folder: await moveToTrash(home, place), tree, place };
  unused.add(entry);
  setTimeout(() => unused.delete(entry) && inBackground(removeFolder(entry.folder)), UNUSED_MS).unref();
}

/** All that is in the trash goes when the next daemon starts, at the latest. */
async function moveToTrash(home: Home, folder: string): Promise<string> {
  const moved = join(inState(home, "trash"), crypto.randomUUID());
  await mkdir(dirname(moved), { recursive: true });
  await rename(folder, moved).catch(() => removeFolder(folder));
  return moved;
}

/** Deletes a folder in the background. The next one waits for that. */
export async function discard(home: Home, folder: string): Promise<void> {
  const moved = await serially("trash", () => moveToTrash(home, folder));
  inBackground(serially("trash", () => removeFolder(moved)));
}
