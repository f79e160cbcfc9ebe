import { dirname, isAbsolute, join, relative } from "node:path";
import { lstat } from "../files.ts";
import { isWithin, realPath } from "../paths.ts";
import type { Env } from "../schemas/home.ts";
import { miseTrust } from "./trust.ts";

/** The user's checkout, and the worktree that stands in for it. */
export interface Roots {
  project: string;
  worktree: string;
}

/** The place in the worktree that stands for a path in the checkout. Any other path stays as it is. */
export function inWorktree(path: string, { project, worktree }: Roots): string {
  return isWithin(path, project) && !isWithin(path, worktree) ? join(worktree, relative(project, path)) : path;
}

/** A text with the checkout's path replaced, but not where it only starts a longer name. */
export function redirectText(text: string, { project, worktree }: Roots): string {
  return text.replace(new RegExp(`${RegExp.escape(project)}(?=[/"':;\\s]|$)`, "g"), () => worktree);
}

function redirectEntry(entry: string, roots: Roots): string {
  if (!isAbsolute(entry) || !lstat(dirname(entry))) return entry;
  const real = realPath(entry);
  const moved = inWorktree(real, roots);
  // An ignored file, such as a key, exists only in the checkout. A missing folder must not lead back to the user's code.
  if (moved === real || (lstat(real)?.isFile() && !lstat(moved))) return entry;
  // The slashes of a URL, as in sqlite:////project/db, stay.
  return entry.replace(/\/[^/].*/s, () => moved);
}

/** The variables that a worktree's commands need changed, so that they find its code and never the user's. */
export function redirectedVariables(env: Env, roots: Roots): Env {
  // A checkout that holds the user's home also holds all their tools and settings.
  if (env.HOME && isWithin(realPath(env.HOME), roots.project)) return {};
  const changed: Env = {};
  for (const [name, value] of Object.entries(env)) {
    const entries = value.split(":").map((entry) => redirectEntry(entry, roots));
    if (entries.join(":") !== value) changed[name] = entries.join(":");
  }
  const searched = [join(import.meta.dir, "python"), changed.PYTHONPATH ?? env.PYTHONPATH];
  return {
    ...changed,
    ...miseTrust(env, roots.project, roots.worktree),
    PYTHONPATH: searched.filter(Boolean).join(":"),
    DELEG8_CHECKOUT: roots.project,
    DELEG8_WORKTREE: roots.worktree,
  };
}
