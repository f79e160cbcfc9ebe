import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { readText } from "../files.ts";
import { realPath } from "../paths.ts";

/** The names of agents, their locks and their budgets belong to a project. */
export interface Project {
  /** The real path of the checkout's top folder, or of the folder itself outside git. */
  root: string;
  git: boolean;
}

/** A linked worktree or a submodule has a `.git` file. A `.git` folder without a HEAD is no repository. */
export function isCheckout(folder: string): boolean {
  const marker = join(folder, ".git");
  return existsSync(join(marker, "HEAD")) || (existsSync(marker) && statSync(marker).isFile());
}

/** Hooks load this file, so it starts no process and imports nothing heavy. */
export function findProject(folder: string): Project {
  const real = realpathSync.native(folder);
  for (let top = real; ; top = dirname(top)) {
    if (isCheckout(top)) return { root: top, git: true };
    if (top === dirname(top)) return { root: real, git: false };
  }
}

/** A tree's git folder, and last the one that it shares with the repository's other worktrees. */
export function gitFolders(root: string): string[] {
  const own = realPath(/^gitdir: (.*)/.exec(readText(join(root, ".git")))?.[1] ?? ".git", root);
  return [own, realPath(readText(join(own, "commondir")).trim(), own)];
}
