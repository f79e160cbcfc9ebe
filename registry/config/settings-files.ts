import { readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { namesIn } from "../files.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { limits, pastLimit } from "../schemas/limits.ts";

/** Where a project or the home keeps its experts. */
export const EXPERTS = ".claude/deleg8/experts";

export function userHome(env: Env): string {
  return env.HOME || homedir();
}

/** The usual places of the XDG folders, from the home folder. */
const XDG_FOLDERS = { XDG_CONFIG_HOME: ".config", XDG_DATA_HOME: ".local/share", XDG_STATE_HOME: ".local/state" };

export function xdgFolder(name: keyof typeof XDG_FOLDERS, env: Env): string {
  return env[name] || join(userHome(env), XDG_FOLDERS[name]);
}

export function expandHome(path: string, env: Env): string {
  return path.replace(/^~(?=\/|$)/, () => userHome(env));
}

/** A path as people write it in settings: from `~`, or from `folder`. */
export function resolvePath(path: string, folder: string, env: Env): string {
  return resolve(folder, expandHome(path, env));
}

/** Finds a file whatever the letter case of its name. */
export function findFile(folder: string, name: string): string | undefined {
  const [found, other] = namesIn(folder).filter((entry) => entry.toLowerCase() === name.toLowerCase());
  if (other)
    throw new Refusal("bad_settings", `${folder} holds both ${found} and ${other}. Remove or rename one.`, folder);
  return found && join(folder, found);
}

export function configFile(folder: string): string | undefined {
  return findFile(join(folder, ".claude"), "deleg8.local.md");
}

/** A settings file's text, without a BOM or leading blank lines, and with LF line ends. */
export function readSettings(file: string): string {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile())
    throw new Refusal("bad_settings", `${file} is not a file. Remove it, or put a file there.`, file);
  if (stats.size > limits.settingsFile.most)
    throw new Refusal("past_limit", `${file} is ${pastLimit("settingsFile")}. Shorten it.`, file);
  const text = new TextDecoder().decode(readFileSync(file));
  if (/[\0\ufffd]/.test(text)) throw new Refusal("bad_settings", `${file} is not UTF-8 text. Save it as UTF-8.`, file);
  return text.replace(/\r\n?/g, "\n").trimStart();
}
