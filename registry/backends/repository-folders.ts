import { existsSync } from "node:fs";
import { join } from "node:path";
import { ancestors } from "../paths.ts";

/** The folder, and those above it as far as the top of its repository. Nothing outside a repository. */
export function foldersUpToTop(cwd: string): string[] | undefined {
  const folders = [cwd, ...ancestors(cwd)];
  const top = folders.findIndex((folder) => existsSync(join(folder, ".git")));
  return top < 0 ? undefined : folders.slice(0, top + 1);
}
