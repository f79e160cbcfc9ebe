import type { Env } from "../schemas/home.ts";

const SYSTEM_FOLDERS = ["/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin", "/run/current-system/sw/bin"];

/** Where to look for git and bwrap. The caller's PATH may be bare, and a relative entry would find the project's own. */
export function systemPath({ PATH = "" }: Env): string {
  return [...PATH.split(":").filter((folder) => folder.startsWith("/")), ...SYSTEM_FOLDERS].join(":");
}
