import { realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { Env } from "../schemas/home.ts";
import { foldersAbove, toPath } from "./byte-paths.ts";
import { gitIn } from "./git.ts";
import { findProject, isCheckout } from "./project.ts";

/** Whether the index has this very name, in any letter case: a file, a symlink or a submodule. */
async function hasEntry(name: string, env: Env): Promise<boolean> {
  const { root, git } = findProject(dirname(name));
  if (!git) return false;
  const path = relative(root, name);
  const listing = await gitIn(root, env)(["ls-files", "-z", "--", `:(literal,icase)${path}`]);
  return `\0${listing}`.toLowerCase().includes(`\0${toPath(path)}\0`.toLowerCase());
}

/**
 * Whether a file came with a repository: git tracks it, what it links to, or a symlink or submodule on the way to
 * it from the checkout's top. Rejects if git cannot tell.
 */
export async function isTracked(file: string, env: Env): Promise<boolean> {
  const whole = resolve(file);
  const target = await realpath(whole).catch(() => undefined);
  if (!target) return false;
  const names = new Set([target]);
  for (const step of [whole, ...foldersAbove(whole).filter(Boolean)]) {
    const name = join(await realpath(dirname(step)), basename(step));
    // That the project is itself a submodule says nothing of its untracked files.
    if (step.length < dirname(whole).length && isCheckout(name)) break;
    names.add(name);
  }
  return (await Promise.all([...names].map((name) => hasEntry(name, env)))).includes(true);
}
