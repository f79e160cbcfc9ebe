import { existsSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { lstat } from "./files.ts";
import { Refusal } from "./refusal.ts";

const MOST_LINKS = 40;

/** The folders that hold a path, nearest first. */
export function ancestors(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestors(parent)];
}

/** Whether `path` is `folder` or lies in it. Both are in normal form, and absolute or from one place. */
export function isWithin(path: string, folder: string): boolean {
  return path.startsWith(folder) && (path.length === folder.length || path[folder.length] === "/" || folder === "/");
}

/** A path for a message: from the agent's folder if it lies there. */
export function shown(path: string, cwd: string): string {
  return path.startsWith(`${cwd}/`) ? path.slice(cwd.length + 1) : path;
}

/** Adds each link that it passes to `links`. */
function followLinks(path: string, cwd: string, links: string[] = []): string {
  const pending = (isAbsolute(path) ? path : `${cwd}/${path}`).split("/").reverse();
  let real = "/";
  for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
    const next = join(real, name);
    if (next !== real && lstat(next)?.isSymbolicLink()) {
      if (links.push(next) > MOST_LINKS) throw new Refusal("disk", `${path} is a loop of symbolic links.`, path);
      const target = readlinkSync(next);
      if (isAbsolute(target)) real = "/";
      pending.push(...target.split("/").reverse());
    } else real = next;
  }
  return real;
}

/** The links through which an absolute path leads. */
export function linksOnWay(path: string): string[] {
  const links: string[] = [];
  followLinks(path, "/", links);
  return links;
}

/** Where a write to `path` would land. Unlike `realpath`, this follows links to files that do not exist yet. */
export function realPath(path: string, cwd = "/"): string {
  // Most paths exist, and the system then does in one call what takes one for each name here.
  if (isAbsolute(path) && !path.includes("..") && existsSync(path)) return realpathSync.native(path);
  const real = followLinks(path, cwd);
  // On a disk that ignores letter case, only the system knows how the part that exists is spelled.
  const existing = [real, ...ancestors(real)].find(lstat) ?? "/";
  return join(realpathSync.native(existing), real.slice(existing.length));
}
