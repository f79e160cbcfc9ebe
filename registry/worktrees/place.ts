import { readlinkSync } from "node:fs";
import { mkdir, rm, symlink } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { lstat } from "../files.ts";
import { Memo } from "../memo.ts";
import { ancestors, isWithin, realPath } from "../paths.ts";
import type { Env, Home } from "../schemas/home.ts";
import { pathsBeside } from "./beside.ts";
import { removeFolder } from "./folders.ts";
import { allowDirenv, forgetDirenv } from "./trust.ts";

// A worktree lies at `worktrees/KEY`. If its project needs packages beside it, that is a link instead, into
// `worktrees/KEY.around`, which repeats the folders around the checkout and has a link to each of those packages.

/** The worktrees of a batch are made one after another, from the same files. */
const neighbours = new Memo<string[]>(60_000);

const usualPlace = (home: Home, key: string): string => join(realPath(home.worktrees), key);

export function worktreeRoot(home: Home, key: string): string {
  const place = usualPlace(home, key);
  return lstat(place)?.isSymbolicLink() ? resolve(dirname(place), readlinkSync(place)) : place;
}

/** The folder that holds a worktree and its links to the packages beside it, or else the tree itself. */
export function folderAround(home: Home, root: string): string {
  return ancestors(root).find((folder) => dirname(folder) === realPath(home.worktrees)) ?? root;
}

/** What relative paths lead to outside the project, each as its topmost folder that does not hold the project. */
async function neighboursOf(project: string, cwd: string, env: Env): Promise<string[]> {
  const outside = (await pathsBeside(project, cwd, env)).packages.flatMap((path) => {
    if (!isWithin(path, project)) return path;
    const target = lstat(path)?.isSymbolicLink() ? readlinkSync(path) : "/";
    return isAbsolute(target) ? [] : resolve(dirname(path), target);
  });
  const tops = outside.flatMap((path) => [path, ...ancestors(path)].findLast((top) => !isWithin(project, top)) ?? []);
  return [...new Set(tops)].filter((top) => !isWithin(top, project));
}

async function linkNeighbours(place: string, project: string, beside: string[]): Promise<void> {
  const top = ancestors(project).find((folder) => beside.every((path) => isWithin(path, folder))) ?? "/";
  const repeated = (path: string): string => join(`${place}.around`, relative(top, path));
  await mkdir(dirname(repeated(project)), { recursive: true, mode: 0o700 });
  await symlink(relative(dirname(place), repeated(project)), place);
  // The worktree's own repository takes that one name.
  for (const path of beside) if (path !== `${project}.git`) await symlink(path, repeated(path));
}

/** Call before a worktree is made. `cwd` is the agent's folder in the checkout, and `like` the first key of its batch. */
export async function makePlace(
  { home, key, project, cwd, env }: { home: Home; key: string; project: { root: string }; cwd: string; env: Env },
  like = key,
): Promise<void> {
  const beside = await neighbours.get(`${project.root}\0${like}`, () => neighboursOf(project.root, cwd, env));
  if (beside.length > 0) await linkNeighbours(usualPlace(home, key), project.root, beside);
  await allowDirenv(env, project.root, worktreeRoot(home, key), cwd);
}

/** Call when the worktree itself is no longer needed. */
export async function removePlace({ home, key, env }: { home: Home; key: string; env: Env }): Promise<void> {
  await forgetDirenv(env, worktreeRoot(home, key));
  const place = usualPlace(home, key);
  await removeFolder(`${place}.around`);
  if (lstat(place)?.isSymbolicLink()) await rm(place);
}
