import { rename } from "node:fs/promises";
import { join } from "node:path";
import { lstat, namesIn } from "../files.ts";
import { serially } from "../pace.ts";
import type { Home } from "../schemas/home.ts";
import type { Store } from "../store/store.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { copyDependencies, fingerprintOf, ifUnchanged, passOn } from "./copies.ts";
import { copyDependency, type Dependency, placeOf } from "./dependencies.ts";
import { removeFolder } from "./folders.ts";
import { saveRecord } from "./work.ts";
import type { Worktree } from "./worktree.ts";

// A large batch would fill the disk with copies of the dependencies. So a finished agent's unchanged copy goes, and
// comes back from a spare copy that all such agents share and nobody works in. The user's own may have changed by then.

const SPARE = "spare-";

/** Copies dependencies to a worktree, and notes when. */
export async function copyFor(worktree: Worktree, dependencies: Dependency[]): Promise<void> {
  const { checkout, root, store } = worktree;
  if (dependencies.length === 0) return;
  // One copy takes all cores. In turn, the first agents of a batch can work while the last wait.
  const copies = await serially(`dependencies of ${checkout.root}`, () =>
    copyDependencies(dependencies, checkout, root),
  );
  const record = await worktree.record();
  saveRecord(store, { ...record, dependencies: { ...record.dependencies, ...copies } });
}

/** Whether the spare copy is there. It can be made only while the user's dependencies have this fingerprint. */
async function makeSpare(folder: string, users: Dependency, fingerprint: string): Promise<boolean> {
  if (lstat(folder)) return true;
  const isSame = async (): Promise<boolean> => (await fingerprintOf(users)) === fingerprint;
  if (!(await isSame())) return false;
  const draft = `${folder}.draft`;
  await removeFolder(draft);
  await copyDependency(placeOf(users), draft, users.path);
  await ((await isSame()) ? rename(draft, folder) : removeFolder(draft));
  return !!lstat(folder);
}

/** Takes away those of a worktree's dependencies that are still as it got them. */
export async function putAway({ store, key, root, checkout }: Worktree): Promise<void> {
  for (const [path, copy] of Object.entries(store.worktrees.get(key)?.dependencies ?? {})) {
    const { fingerprint } = copy;
    const found = !copy.spare && (await ifUnchanged(root, path, copy));
    if (!found || !fingerprint) continue;
    const spare = SPARE + fingerprint;
    await serially(SPARE, async () => {
      if (!(await makeSpare(join(checkout.home.worktrees, spare), { path, tree: checkout.root }, fingerprint))) return;
      const record = store.worktrees.get(key) as WorktreeRecord;
      saveRecord(store, { ...record, dependencies: { ...record.dependencies, [path]: { ...copy, spare } } });
      await passOn(checkout.home, { path, tree: root }, fingerprint, found);
    });
  }
}

/** The dependencies that a worktree has put away. */
export function sparesOf({ checkout }: Worktree, { dependencies = {} }: WorktreeRecord): Dependency[] {
  return Object.entries(dependencies).flatMap(([path, copy]) =>
    copy.spare ? { path, tree: checkout.root, spare: join(checkout.home.worktrees, copy.spare), copy } : [],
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
