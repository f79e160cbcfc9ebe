import { resolve } from "node:path";
import picomatch from "picomatch";
import { expandHome } from "../config/settings-files.ts";
import { lstat } from "../files.ts";
import { isWithin, realPath } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import { covers, hostIn, isPrivate } from "../sandbox/hosts.ts";
import { secretsOf } from "../secrets.ts";
import { allowsCommand } from "./allow.ts";
import { hasOwnRepository, realHome, type Workplace } from "./bounds.ts";
import type { Spelling } from "./commands.ts";
import type { Action } from "./contract.ts";
import { affordable, search } from "./patterns.ts";
import { allowing, DEFAULT_DENYLIST, denylistInWorktree, excerpt, PUBLISH } from "./rules.ts";
import type { Scope } from "./scope.ts";

const LONGEST_PATH = 4096;
const MOST_WORDS = 500;

export function checkCommand(scope: Scope, script: string, spellings: Spelling[], sandboxed: boolean): void {
  const { workplace, allowed } = scope;
  const { rules } = workplace;
  const { exclusive, sandbox } = rules;
  const denylist = hasOwnRepository(workplace) ? denylistInWorktree(rules, sandboxed) : rules.denylist;
  const others = spellings.filter(({ text }) => !allowsCommand(allowed, text));
  if (!affordable([...denylist, ...exclusive.map(({ pattern }) => pattern)], spellings)) {
    throw new Refusal(
      "past_limit",
      "The command is too long to be checked against the patterns. Put its script in a file.",
    );
  }
  for (const pattern of denylist) {
    const found = search(pattern, allowed?.denylist.includes(pattern) ? spellings : others);
    if (!found) continue;
    const forbidden =
      pattern === PUBLISH
        ? "commands that change a package registry"
        : "git commands that commit, push or discard uncommitted work";
    const why = DEFAULT_DENYLIST.includes(pattern)
      ? `the denylist forbids ${forbidden}`
      : `it matches the denylist pattern ${excerpt(pattern)}`;
    const cause = `Refused ${excerpt(found.text)}: ${why}. No part of the call ran.`;
    // Only the whole script is sure to spell out all that its commands do.
    throw new Refusal("denied_command", cause, found.written ?? script, allowing(script));
  }
  if (sandbox === "read-only" && !sandboxed) {
    throw new Refusal(
      "denied_command",
      "Refused a command: without an OS sandbox or the watcher a read-only agent has no shell. Use the file tools.",
    );
  }
}

/** Where a tool may take a path to lead: `link/..` means one thing to the system, and another to most tools. */
export function meanings({ workplace: { cwd, env } }: Scope, path: string): string[] {
  if (path.length > LONGEST_PATH || path.includes("\0"))
    throw new Refusal("invalid_input", `${excerpt(path)} is not a valid path.`);
  const spelled = expandHome(path, env);
  return [...(spelled.includes("..") ? [spelled] : []), resolve(cwd, spelled)].map((way) => realPath(way, cwd));
}

export function whyHidden({ hidden, workplace: { home } }: Scope, path: string): Refusal {
  const isIn = (places: string[]): boolean => places.some((place) => isWithin(path, place));
  const why =
    (isIn(hidden.credentials) &&
      "credentials, and what the config hides, are closed to agents. Only the user can open it, with readable in the config") ||
    (isIn(hidden.sockets) && "it acts for the user. Only the user can open it, with writable in the config") ||
    (isIn([home.state, home.sockets].map((folder) => realPath(folder))) && "it is deleg8's own state") ||
    "of the user's home, agents see only the project and toolchains. readable, on spawn or in the config, opens more";
  return new Refusal("denied_read", `Refused access to ${excerpt(path)}: ${why}.`, path);
}

export function checkRead(scope: Scope, paths: string[]): void {
  for (const path of paths.flatMap((path) => meanings(scope, path))) {
    if (scope.hides(path)) throw whyHidden(scope, path);
    const inside = scope.hiddenIn(path);
    if (!inside) continue;
    const wayOut = "Name a folder below it, or search with a command, which passes over what is hidden";
    throw new Refusal(
      "denied_read",
      `Refused to search ${excerpt(path)}: it holds ${excerpt(inside)}, which is hidden. ${wayOut}.`,
      path,
    );
  }
}

/** The words of some commands, each taken for a path. */
export function pathsNamed(scope: Scope, commands: string[], cwd: string): string[] {
  const home = realHome(scope.workplace.env);
  const words = commands.flatMap((text) => text.replace(/(?<=HOME\}?)"/g, "").split(/[\s=@"'(),;<>|&]+/, MOST_WORDS));
  return [...new Set(words)].slice(0, MOST_WORDS).map((word) =>
    resolve(
      cwd,
      word.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, () => home),
    ),
  );
}

/** The hidden files that a command plainly names. An OS sandbox refuses them without telling anyone. */
export function hiddenNamed(scope: Scope, spellings: Spelling[], cwd: string): string[] {
  // Of a command that only says something, only the file that it writes to counts.
  const commands = spellings.map(({ text }) => text.replace(/^(echo|printf|git commit) [^>]*/, ""));
  const paths = pathsNamed(scope, commands, cwd);
  const places = [...scope.hidden.credentials, ...scope.hidden.sockets];
  const isInHome = (path: string): boolean => isWithin(path, scope.home.path) && !!lstat(path) && !scope.leadsOn(path);
  const isHidden = (path: string): boolean =>
    (isInHome(path) || places.some((place) => isWithin(path, place) && lstat(place))) && scope.hides(path);
  return [...new Set(paths.filter(isHidden))];
}

function checkNoSecret({ projectRoot }: Workplace, subject: string, request = ""): void {
  if (secretsOf(projectRoot).occurIn(request))
    throw new Refusal("secret", `Refused ${subject}: its arguments hold a secret. Leave that out.`);
}

export function checkWeb({ workplace, allowed }: Scope, request: string): void {
  const { rules } = workplace;
  if (rules.network === "off")
    throw new Refusal(
      "denied_host",
      `Refused to read the web (${excerpt(request)}): network is off. send can replace network.`,
    );
  if (rules.sandbox === "full-access") return;
  checkNoSecret(workplace, `to read the web (${excerpt(request)})`, request);
  if (rules.network === "open") return;
  const named = [...(rules.network ?? []), ...(allowed?.hosts ?? [])].flatMap((name) => hostIn(name) ?? []);
  const hosts = request.match(/https?:\/\/[^\s"'<>\\]+/gi)?.flatMap((url) => hostIn(url) ?? []) ?? [];
  const near = hosts.find((host) => isPrivate(host) && !named.some((pattern) => covers(pattern, host)));
  if (near)
    throw new Refusal(
      "denied_host",
      `Refused to fetch from ${near}: it is on your own network, not the web.`,
      near,
      allowing(near),
    );
}

/** Backends join and clean a server's name and a tool's in their own ways, so punctuation and case do not count. */
export async function checkTool(
  { workplace, allowed }: Scope,
  { tool, server, readOnly, request }: Action & { kind: "foreign" },
): Promise<void> {
  const { sandbox, own, allowTools } = workplace.rules;
  if (sandbox === "full-access" && !own) return;
  const flat = (name: string): string => name.toLowerCase().replace(/[^\p{L}\d*]+/gu, "_");
  const names = [tool, ...(server ? [server, `${server}_${tool}`, `mcp_${server}_${tool}`] : [])].map(flat);
  const patterns = [...allowTools, ...(allowed?.tools ?? [])];
  if (patterns.some((pattern) => names.some((name) => picomatch.isMatch(name, flat(pattern))))) return;
  const subject = `the tool ${excerpt(tool)}${server ? ` of ${excerpt(server)}` : ""}`;
  if (!(typeof readOnly === "function" ? await readOnly().catch(() => false) : readOnly))
    throw new Refusal(
      "denied_tool",
      `Refused ${subject}: it is not marked read-only, nor in the config's allow_tools.`,
      tool,
      allowing(tool),
    );
  checkNoSecret(workplace, subject, request);
}
