import { rename } from "node:fs/promises";
import { basename, join } from "node:path";
import { walk } from "../changes/tree.ts";
import { lstat, namesIn } from "../files.ts";
import { serially } from "../pace.ts";
import type { Home } from "../schemas/home.ts";
import type { Store } from "../store/store.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { CACHES, copyDependencies, copyDependency, type Dependency, placeOf } from "./dependencies.ts";
import { removeFolder } from "./folders.ts";
import { saveRecord } from "./work.ts";
import type { Worktree } from "./worktree.ts";

// A large batch would fill the disk with copies of the dependencies. So a finished agent's unchanged copy is deleted, and
// comes back from a spare copy that all such agents share and nobody works in. The user's own may have changed by then.

const SPARE = "spare-";

/** Copies dependencies to a worktree, and notes when. */
export async function copyFor(worktree: Worktree, dependencies: Dependency[]): Promise<void> {
  if (dependencies.length === 0) return;
  // One copy takes all cores. In turn, the first agents of a batch can work while the last wait.
  await serially(`dependencies of ${worktree.checkout.root}`, () => copyDependencies(dependencies, worktree.root));
  const copied = Object.fromEntries(dependencies.map(({ path }) => [path, { copiedAt: Date.now() + 1 }]));
  const record = await worktree.record();
  saveRecord(worktree.store, { ...record, dependencies: { ...record.dependencies, ...copied } });
}

/** The names in a folder, without its caches, and when a file there last changed. No names if that was after `time`. */
async function survey(folder: string, path: string, time: number): Promise<{ names: string; changedAt: number }> {
  const names: string[] = [];
  let changedAt = 0;
  await walk(folder, "", (name, stats) => {
    if (CACHES.test(`${path}/${name}`) || basename(name) === "__pycache__") return false;
    if (!stats.isDirectory()) changedAt = Math.max(changedAt, stats.ctimeMs);
    return names.push(name) > 0;
  });
  return { names: changedAt < time ? names.sort().join("\0") : "", changedAt };
}

/** Deletes those of a worktree's dependencies that are still as the user has them. */
export async function putAway({ store, key, root, checkout }: Worktree): Promise<void> {
  for (const [path, { copiedAt, spare }] of Object.entries(store.worktrees.get(key)?.dependencies ?? {})) {
    const [copy, users] = [join(root, path), placeOf({ path, tree: checkout.root })];
    if (spare || !lstat(copy)?.isDirectory()) continue;
    const { names, changedAt } = await survey(users, path, copiedAt);
    if (!names || names !== (await survey(copy, path, copiedAt)).names) continue;
    const name = SPARE + Bun.hash(`${users} ${changedAt} ${names}`).toString(36);
    await serially(SPARE, async () => {
      const folder = join(checkout.home.worktrees, name);
      if (!lstat(folder)) {
        await copyDependency(users, `${folder}.draft`, path);
        if ((await survey(users, path, copiedAt)).names !== names) return removeFolder(`${folder}.draft`);
        await rename(`${folder}.draft`, folder);
      }
      const record = store.worktrees.get(key) as WorktreeRecord;
      saveRecord(store, { ...record, dependencies: { ...record.dependencies, [path]: { copiedAt, spare: name } } });
      await removeFolder(copy);
    });
  }
}

/** The dependencies that a worktree has put away. */
export function sparesOf({ checkout }: Worktree, { dependencies = {} }: WorktreeRecord): Dependency[] {
  return Object.entries(dependencies).flatMap(([path, { spare }]) =>
    spare ? { path, tree: checkout.root, spare: join(checkout.home.worktrees, spare) } : [],
  );
}

export async function bringBack(worktree: Worktree): Promise<void> {
  await copyFor(worktree, sparesOf(worktree, await worktree.record()));
}

export function removeUnneededSpares(home: Home, store: Store): Promise<void> {
  return serially(SPARE, async () => {
    for (const name of namesIn(home.worktrees))
      if (name.startsWith(SPARE) && !store.worktrees.needsSpare(name)) await removeFolder(join(home.worktrees, name));
  });
}
