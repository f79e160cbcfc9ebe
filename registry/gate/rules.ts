import { isAbsolute } from "node:path";
import { Refusal, rephrased } from "../refusal.ts";
import { hostIn } from "../sandbox/hosts.ts";
import type { WayOut } from "../schemas/problems.ts";
import type { Rules } from "../schemas/rules.ts";
import { parseGlob } from "./globs.ts";
import { regexOf } from "./patterns.ts";

const MOST_ITEMS = 200;
const MOST_GLOBS = 500;

/** Commands keep the user's logins for package registries, so that they can install. */
export const PUBLISH: string = [
  "^(npx |bunx |python3? -m )?(npm|pnpm|yarn|bun|deno|changeset|lerna|cargo|uv|poetry|pdm|twine|gem)",
  String.raw`( npm| changeset| lerna| workspace \S+| -\S+( [^- ]\S*)?)*`,
  " (publish|unpublish|deprecate|yank|upload|push|owner|dist-tag|token)( |$)",
].join("");

const PUSH_COMMIT_RESTORE = String.raw`^git (push|commit|restore)($|[^\w-])`;
const STASH = String.raw`^git stash($|[^\w -]| ([^ls]|s[^h]|sh[^o]))`;

/** Anchored, so that prose about git passes. Without lookahead, a harmless form is let through by spelling out the others. */
export const DEFAULT_DENYLIST: string[] = [
  PUSH_COMMIT_RESTORE,
  STASH,
  String.raw`^git checkout (-[^b]|[^-]|-b .* (-f|--force)\b)`,
  "^git reset (.* )?--(ha|me|k)",
  String.raw`^git clean( (-[a-mo-zA-Z]+\W*|--|--[^d ]\S*|[^- ]\S*))*$`,
  String.raw`^git (switch|rm|checkout-index|worktree remove|submodule \w+) (.* )?(-[a-zA-Z]*f|--force|--discard)`,
  String.raw`^git read-tree (.* )?(-u|--reset)\b`,
  String.raw`^git (merge|rebase|pull|cherry-pick|revert|am) (.* )?--(abort|skip|autostash)\b`,
  PUBLISH,
];

/** The way out of a refusal, for the caller. */
/** The way out of a refusal that `allow` can lift. */
export const allowing = (value: string): WayOut => ({ action: "allow", value });
/** A name with no slash gets one, or it could be read as a command. */
export const allowingPath = (path: string): WayOut => allowing(path.includes("/") ? path : `./${path}`);
/** The way out of any refusal, for the model. */
export const MAY_ASK = "If you cannot go on without it, call the ask tool.";

const PUSH = String.raw`^git push($|[^\w-])`;

/**
 * A worktree has its own repository. Where nothing outside it can be written, git can harm others only by a push. From
 * another machine only files come back, so work that was stashed there would be lost.
 */
export function denylistInWorktree({ denylist, sandbox, ownRepository }: Rules, sandboxed: boolean): string[] {
  if (!sandboxed || sandbox !== "workspace-write") return denylist;
  const stays = (pattern: string): boolean =>
    !DEFAULT_DENYLIST.includes(pattern) || pattern === PUBLISH || (pattern === STASH && !!ownRepository);
  return denylist.flatMap((pattern) => (pattern === PUSH_COMMIT_RESTORE ? PUSH : stays(pattern) ? pattern : []));
}

export function excerpt(text: string): string {
  return `\`${text.length > 200 ? `${text.slice(0, 200)}…` : text}\``;
}

export function checkEach(field: string, items: string[], check: (item: string) => unknown): void {
  if (items.length > MOST_ITEMS)
    throw new Refusal("past_limit", `${field} has ${items.length} items; the limit is ${MOST_ITEMS}.`, field);
  for (const item of items) {
    try {
      if (item.trim() === "") throw new Refusal("invalid_input", "is empty");
      check(item);
    } catch (error) {
      throw rephrased(error, (why) => `In ${field}, ${excerpt(item)} ${why}.`, item);
    }
  }
}

export function checkRules({ denylist, exclusive, own = [], writable, allowTools, network }: Rules): void {
  checkEach("network", Array.isArray(network) ? network : [], (host) => {
    if (!hostIn(host)) throw new Refusal("invalid_input", "is not a host. Write it as example.com or *.example.com");
  });
  checkEach("denylist", denylist, regexOf);
  checkEach(
    "exclusive",
    exclusive.map(({ pattern }) => pattern),
    regexOf,
  );
  checkEach("own", own, parseGlob);
  const globs = own.flatMap(parseGlob);
  if (globs.length > MOST_GLOBS)
    throw new Refusal("past_limit", `own spells out ${globs.length} globs; the limit is ${MOST_GLOBS}.`, "own");
  if (globs.length > 0 && globs.every(({ negated }) => negated)) {
    throw new Refusal(
      "invalid_input",
      `In own, ${excerpt(own[0] ?? "")} only takes files away. Put \`**\` before it.`,
      own[0],
    );
  }
  checkEach("writable", writable, (path) => {
    if (!isAbsolute(path) || path.includes("\0")) throw new Refusal("invalid_input", "is not an absolute path");
  });
  checkEach("allow_tools", allowTools, () => {});
}

/** For the agent's instructions. `sandboxed` says whether an OS sandbox works. */
export function describeRules(
  { sandbox, own, denylist, exclusive, network }: Rules,
  sandboxed: boolean,
  worktree = false,
): string {
  const list = (items: string[]): string => items.map((item) => `\`${item}\``).join(", ");
  const lines = [
    `These rules are enforced. When a call is refused, do not work round it: go on, and report it. ${MAY_ASK}`,
  ];
  if (sandbox === "read-only") {
    lines.push(`You may not change any file, except in the temporary folder.${sandboxed ? "" : " You have no shell."}`);
  } else if (own) {
    const owned = own.length > 0 ? `only ${list(own)} (gitignore syntax, from your folder)` : "no source file";
    lines.push(`You may change ${owned}. Git-ignored output folders and the temporary folder are writable too.`);
  }
  if (sandbox === "workspace-write") {
    lines.push("Write only inside the working tree. `.git`, `.claude` and coding agents' settings are read-only.");
  }
  if (sandbox !== "full-access") {
    const installs =
      sandbox === "workspace-write" && network !== "off" ? ["the project's registries and git remotes"] : [];
    const hosts = ["this machine", ...installs, ...(Array.isArray(network) ? network : [])].join(", ");
    const reach = network === "open" ? "" : ` Commands reach only: ${hosts}.`;
    lines.push("Of the user's home you see only the project, toolchains and caches. Leave no results there.");
    lines.push(`Credentials and secret variables are hidden, and you may signal only your own processes.${reach}`);
  }
  const hasDefaults = DEFAULT_DENYLIST.every((pattern) => denylist.includes(pattern));
  if (hasDefaults && worktree && sandboxed && sandbox === "workspace-write") {
    lines.push(
      "Git here has a repository of your own: you may add, commit and fetch, but not push or change its config.",
    );
  } else if (hasDefaults) {
    lines.push(
      "Others have uncommitted work here: no git commit, push, stash, checkout, restore, clean or reset --hard. Publish no package.",
    );
  }
  const denied = denylist.filter((pattern) => !hasDefaults || !DEFAULT_DENYLIST.includes(pattern));
  if (denied.length > 0) lines.push(`Commands that match these patterns are refused: ${list(denied)}.`);
  if (exclusive.length > 0) {
    lines.push(
      `One agent at a time runs commands that match ${list(exclusive.map(({ pattern }) => pattern))}. A command takes its lock by itself; exclusive_acquire and exclusive_release hold one across commands.`,
    );
  }
  return lines.join("\n- ");
}
