import { rm } from "node:fs/promises";
import { join } from "node:path";
import { type Path, toText } from "../git/paths.ts";
import { type Git, records } from "../git/run.ts";
import { commit } from "./checkout.ts";
import type { Tree } from "./tree.ts";

/** A path that ends in a slash stands for the new files in a folder that was too large for a snapshot. */
async function filesOf(git: Git, paths: Path[]): Promise<Path[]> {
  const files = paths.filter((path) => !path.endsWith("/"));
  const folders = paths.filter((path) => path.endsWith("/")).map((path) => `:(literal)./${toText(path)}`);
  if (folders.length === 0) return files;
  return files.concat(records(await git(["ls-files", "-z", "--others", "--exclude-standard", "--", ...folders])));
}

/** The usual ref, and the one for where a branch named deleg8 leaves no room for branches under that name. */
function refsFor(agent: string, key: string): [string, string] {
  const name = `${agent.replace(/[^\w-]+/g, "-").slice(0, 60)}-${key}`;
  return [`refs/heads/deleg8/${name}`, `refs/heads/deleg8-${name}`];
}

/** The branch that `keepOnBranch` has made for an agent, if any. A project that is gone has none. */
export async function keptBranch(git: Git, agent: string, key: string): Promise<string | undefined> {
  const found = await git(["for-each-ref", "--count=1", "--format=%(refname:lstrip=2)", ...refsFor(agent, key)]).catch(
    () => "",
  );
  return found.trim() || undefined;
}

/** Commits these paths of an agent's worktree to a new branch. */
export async function keepOnBranch(
  tree: Tree,
  worktreeGit: Git,
  paths: Path[],
  agent: string,
  key: string,
): Promise<void> {
  const files = await filesOf(worktreeGit, paths);
  // The worktree's own index may be locked, or in the middle of a merge.
  const index = join(tree.vault.agentFolder(key), crypto.randomUUID());
  const git: Git = (args, options) =>
    worktreeGit(args, { ...options, env: { ...options?.env, GIT_INDEX_FILE: index } });
  await git(["read-tree", "HEAD"]);
  const tip = await commit(git, tree.root, files, `Unmerged work of ${agent}`);
  await rm(index);
  const isTaken = /\trefs\/heads\/deleg8$/m.test(await git(["for-each-ref", "refs/heads/deleg[8]"]));
  await git(["update-ref", refsFor(agent, key)[isTaken ? 1 : 0], tip]);
}
