import { resolve } from "node:path";
import picomatch from "picomatch";
import { expandHome } from "../config/files.ts";
import { realPath } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Rules } from "../schemas/rules.ts";
import type { Spelling } from "./commands.ts";
import { affordable, search } from "./patterns.ts";
import { DEFAULT_DENYLIST, excerpt } from "./rules.ts";
import type { Scope } from "./scope.ts";

const LONGEST_PATH = 4096;

export function checkCommand({ denylist, exclusive, sandbox }: Rules, spellings: Spelling[], sandboxed: boolean): void {
  if (!affordable([...denylist, ...exclusive.map(({ pattern }) => pattern)], spellings)) {
    throw new Refusal("The command is too long to be checked against the patterns. Put its script in a file.");
  }
  for (const pattern of denylist) {
    const found = search(pattern, spellings);
    if (!found) continue;
    const why = DEFAULT_DENYLIST.includes(pattern)
      ? "the denylist forbids git commands that commit, push or discard uncommitted work"
      : `it matches the denylist pattern ${excerpt(pattern)}`;
    throw new Refusal(`Refused ${excerpt(found.text)}: ${why}. No part of the call ran.`);
  }
  if (sandbox === "read-only" && !sandboxed) {
    throw new Refusal(
      "Refused a command: without an OS sandbox or the watcher a read-only agent has no shell. Use the file tools.",
    );
  }
}

/** Where a tool may take a path to lead: `link/..` means one thing to the system, and another to most tools. */
export function meanings({ workplace: { cwd, env } }: Scope, path: string): string[] {
  if (path.length > LONGEST_PATH || path.includes("\0")) throw new Refusal(`${excerpt(path)} is not a valid path.`);
  const spelled = expandHome(path, env);
  return [...(spelled.includes("..") ? [spelled] : []), resolve(cwd, spelled)].map((way) => realPath(way, cwd));
}

export function checkRead(scope: Scope, paths: string[]): void {
  const hidden = paths.find((path) => meanings(scope, path).some((real) => scope.hides(real)));
  if (hidden) throw new Refusal(`Refused to read ${excerpt(hidden)}: it is deleg8's own state.`);
}

/** Backends join and clean a server's name and a tool's in their own ways, so punctuation and case do not count. */
export function checkTool({ sandbox, own, allowTools }: Rules, tool: string, server: string | undefined): void {
  if (sandbox !== "read-only" && !own) return;
  const flat = (name: string): string => name.toLowerCase().replace(/[^\p{L}\d*]+/gu, "_");
  const names = [tool, ...(server ? [server, `${server}_${tool}`, `mcp_${server}_${tool}`] : [])].map(flat);
  if (allowTools.some((allowed) => names.some((name) => picomatch.isMatch(name, flat(allowed))))) return;
  throw new Refusal(`Refused the tool ${excerpt(tool)}: it could write anywhere, and allow_tools does not name it.`);
}
