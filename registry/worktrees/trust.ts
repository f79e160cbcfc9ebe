import { rm, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { expandHome, xdgFolder } from "../config/settings-files.ts";
import { lstat, namesIn, readText } from "../files.ts";
import { ancestors, isWithin, realPath } from "../paths.ts";
import type { Env } from "../schemas/home.ts";

// mise and direnv load a project's settings only at a path that the user has trusted. A worktree gets the checkout's trust.

function miseSettings(env: Env): string[] {
  const folder = env.MISE_CONFIG_DIR || join(xdgFolder("XDG_CONFIG_HOME", env), "mise");
  try {
    const { settings } = Object(Bun.TOML.parse(readText(env.MISE_GLOBAL_CONFIG_FILE || join(folder, "config.toml"))));
    return settings.trusted_config_paths.map((path: string) => expandHome(path, env));
  } catch {
    return [];
  }
}

export function miseTrust(env: Env, project: string, worktree: string): Env {
  const state = env.MISE_STATE_DIR || join(xdgFolder("XDG_STATE_HOME", env), "mise");
  const links = join(state, "trusted-configs");
  const folders = env.MISE_TRUSTED_CONFIG_PATHS?.split(":").filter(Boolean) ?? miseSettings(env);
  const trusted = [...folders, ...namesIn(links).map((name) => join(links, name))].map((path) => realPath(path));
  const own = folders.some((folder) => isWithin(project, realPath(folder)))
    ? [worktree]
    : trusted.filter((path) => isWithin(path, project)).map((path) => join(worktree, relative(project, path)));
  return own.length > 0 ? { MISE_TRUSTED_CONFIG_PATHS: [...folders, ...own].join(":") } : {};
}

function direnvRecords(env: Env): string {
  return join(xdgFolder("XDG_DATA_HOME", env), "direnv/allow");
}

/** Does what `direnv allow` would, for the content that the user allowed. `cwd` is the agent's folder in the checkout. */
export async function allowDirenv(env: Env, project: string, worktree: string, cwd: string): Promise<void> {
  for (const folder of [cwd, ...ancestors(cwd)].filter((folder) => isWithin(folder, project))) {
    const file = join(folder, ".envrc");
    const recordOf = (path: string): string =>
      join(direnvRecords(env), Bun.SHA256.hash(`${path}\n${readText(file)}`, "hex"));
    const copy = join(worktree, relative(project, file));
    if (lstat(recordOf(file))) await writeFile(recordOf(copy), `${copy}\n`);
  }
}

export async function forgetDirenv(env: Env, worktree: string): Promise<void> {
  for (const record of namesIn(direnvRecords(env)).map((name) => join(direnvRecords(env), name)))
    if (isWithin(readText(record), worktree)) await rm(record, { force: true });
}
