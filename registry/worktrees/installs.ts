import type { Tree } from "../changes/tree.ts";
import { joined, pathsOf } from "../changes/versions.ts";
import { type Path, toPath } from "../git/byte-paths.ts";
import { isWithin } from "../paths.ts";
import type { Env } from "../schemas/home.ts";
import type { Base } from "../store/worktrees.ts";
import { ifUnchanged, lastChangeOf } from "./copies.ts";
import { type Dependency, dependenciesIn } from "./dependencies.ts";
import { worktreeRoot } from "./place.ts";

// Work that adds a package lands without it: the package stays in its agent's worktree until the user installs too.
// So whatever has that work takes the dependencies from there. In each list here, the last one of a path counts.

/** The files that say which dependencies are to be installed. */
const MANIFEST =
  /(^|\/)(package\.json|package-lock\.json|pnpm-lock\.yaml|bun\.lockb|requirements[\w.-]*\.txt|pyproject\.toml|go\.mod|[\w.]+\.lock)$/;

export function hasManifest(paths: Path[]): boolean {
  return paths.some((path) => MANIFEST.test(path));
}

/** What these agents have installed, where their work changes a manifest. Such a copy is never put away. */
export async function installedBy({ store, home }: Tree, env: Env, keys: string[]): Promise<Dependency[]> {
  const installed: Dependency[] = [];
  for (const key of keys) {
    const record = store.worktrees.get(key);
    if (record?.stage !== "ready") continue;
    const work = [...record.absorbed, ...record.edits].filter(({ pieces }) => pieces.length > 0);
    if (!hasManifest(pathsOf(joined(work)))) continue;
    for (const dependency of await dependenciesIn(worktreeRoot(home, key), env, record.dependencies))
      if (!(await ifUnchanged(dependency.tree, dependency.path, dependency.copy))) installed.push(dependency);
  }
  return installed;
}

/** The same for another agent's use, so without the folders that have been patched. */
export async function installsToShare(checkout: Tree, env: Env, keys: string[]): Promise<Dependency[]> {
  const shared: Dependency[] = [];
  for (const key of keys) {
    for (const dependency of await installedBy(checkout, env, [key])) {
      const folder = toPath(dependency.path);
      if (!checkout.store.journal.standing(key).some(({ path }) => isWithin(path, folder))) shared.push(dependency);
    }
  }
  return shared;
}

/** The dependencies that go with the user's files: their own, or those of work that has landed since they last installed. */
export async function usersDependencies(checkout: Tree, env: Env, base: Base): Promise<Dependency[]> {
  const { root, store } = checkout;
  const found = await dependenciesIn(root, env);
  if (!hasManifest(base.uncommitted)) return found;
  for (const key of store.worktrees.mergedSince(root, 0)) {
    const mergedAt = store.worktrees.get(key)?.mergedAt ?? 0;
    if (mergedAt > base.at) break;
    for (const dependency of await installsToShare(checkout, env, [key]))
      if ((await lastChangeOf({ path: dependency.path, tree: root })) < mergedAt) found.push(dependency);
  }
  return found;
}
