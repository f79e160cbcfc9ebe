import {
  type Dirent,
  lstatSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { Refusal } from "../refusal.ts";

const MOST_LINKS = 40;

/** The folders that hold a path, nearest first. */
export function ancestors(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestors(parent)];
}

/** A path for a message: from the agent's folder if it lies there. */
export function shown(path: string, cwd: string): string {
  return path.startsWith(`${cwd}/`) ? path.slice(cwd.length + 1) : path;
}

/** Reading a pipe that has a file's name would never return. */
export function readText(path: string): string {
  try {
    return statSync(path).isFile() ? readFileSync(path, "utf8") : "";
  } catch {
    return "";
  }
}

export function entriesOf(folder: string): Dirent[] {
  try {
    return look(folder)?.isDirectory() ? readdirSync(folder, { withFileTypes: true }) : [];
  } catch {
    return [];
  }
}

export function look(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

function followLinks(path: string, cwd: string): string {
  const pending = (isAbsolute(path) ? path : `${cwd}/${path}`).split("/").reverse();
  let real = "/";
  let links = 0;
  for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
    const next = join(real, name);
    if (next !== real && look(next)?.isSymbolicLink()) {
      if (++links > MOST_LINKS) throw new Refusal(`${path} is a loop of symbolic links.`);
      const target = readlinkSync(next);
      if (isAbsolute(target)) real = "/";
      pending.push(...target.split("/").reverse());
    } else real = next;
  }
  return real;
}

/** Where a write to `path` would land. Unlike `realpath`, this follows links to files that do not exist yet. */
export function realPath(path: string, cwd = "/"): string {
  const real = followLinks(path, cwd);
  // On a disk that ignores letter case, only the system knows how the part that exists is spelled.
  const existing = [real, ...ancestors(real)].find(look) ?? "/";
  return join(realpathSync.native(existing), real.slice(existing.length));
}
