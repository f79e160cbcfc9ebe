import { dirname, join } from "node:path";
import { EXPERTS, expandHome } from "../config/settings-files.ts";
import { lstat } from "../files.ts";
import { gitFolders } from "../git/project.ts";
import { isWithin, realPath } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import { hostIn } from "../sandbox/hosts.ts";
import type { WritePlan } from "../sandbox/plan.ts";
import type { Config } from "../schemas/config.ts";
import type { Allowed, Rules } from "../schemas/rules.ts";
import { GIT_SETTINGS } from "../worktrees/git-folder.ts";
import { realHome, type Workplace } from "./bounds.ts";
import { readCommand } from "./commands.ts";
import { hiddenPaths } from "./credentials.ts";
import { search } from "./patterns.ts";
import { excerpt } from "./rules.ts";

type UserRules = Pick<Config, "denylist" | "default_denylist"> & Pick<Rules, "network">;

/** An entry does not say what it is. One plain word that names nothing in the project is let through as all that it could be. */
function kindsOf(entry: string, path: string, { cwd, env }: Workplace): ("commands" | "paths" | "hosts" | "tools")[] {
  if (lstat(path)) return ["paths"];
  const [program = "", ...args] = entry.split(/\s+/);
  // With a space, it is a command, and also a new file's name unless it starts with a program.
  const mayBePath = !Bun.which(program, { cwd, PATH: env.PATH }) && !/[*;|&$<>=\n]/.test(entry);
  if (args.length > 0) return mayBePath ? ["paths", "commands"] : ["commands"];
  if (/^\w+:\/\/|^\*\./.test(entry)) return ["hosts"];
  if (entry.includes("/")) return ["paths"];
  return /[.:]/.test(entry) ? ["paths", "hosts", "tools"] : ["paths", "commands", "tools"];
}

function objectionTo(path: string, workplace: Workplace): string | undefined {
  const { root, projectRoot, home, env } = workplace;
  const { credentials, sockets } = hiddenPaths(workplace);
  const meets = (other: string): boolean => isWithin(path, other) || (isWithin(other, path) && !isWithin(path, root));
  if (!isWithin(path, root) && [home.root, home.sockets].some((folder) => meets(realPath(folder))))
    return "holds deleg8's own state, which no agent may reach";
  const configs = [root, projectRoot, realHome(env)].map((folder) => realPath(join(folder, ".claude/deleg8.local.md")));
  if (configs.some((file) => [file, dirname(file)].some((own) => own.toLowerCase() === path.toLowerCase())))
    return "holds the user's config, which only the user may change";
  const experts = [projectRoot, realHome(env)].map((folder) => realPath(join(folder, EXPERTS)).toLowerCase());
  if (experts.some((folder) => isWithin(path.toLowerCase(), folder) || path.toLowerCase() === dirname(folder)))
    return "holds the user's experts, which can run commands, so only the user may change them";
  if (credentials.some(meets))
    return "holds credentials, or what the config hides. Only the user can open it, with readable in the config";
  if (sockets.some((socket) => isWithin(path, socket)))
    return "is a socket that acts for the user. Only the user can open it, with writable in the config";
  return undefined;
}

/** Sorts the `allow` of a `send`, and refuses what only the user may decide. */
export function checkAllow(entries: string[], workplace: Workplace, config: UserRules): Allowed {
  const denylist = [...(config.denylist ?? []), ...(config.default_denylist ?? [])];
  const allowed: Allowed = { commands: [], paths: [], hosts: [], tools: [], denylist };
  for (const entry of entries) {
    const refuse = (why: string | undefined): void => {
      if (why) throw new Refusal("user_only", `allow: ${excerpt(entry)} ${why}. Nothing was sent.`, entry);
    };
    refuse(entry.includes("\0") ? "is not a command, a path, a host or a tool" : undefined);
    const spelled = expandHome(entry.replace(/\/\*\*$/, "/"), workplace.env);
    const path = realPath(spelled, workplace.cwd);
    const kinds = kindsOf(entry, path, workplace);
    if (kinds.includes("paths")) {
      refuse(objectionTo(path, workplace));
      if (spelled.includes("/") && spelled.includes("*")) refuse("is a glob. Name a file or a folder, or widen own");
      allowed.paths.push(path);
    }
    if (kinds.includes("commands")) {
      const spellings = readCommand(entry);
      const pattern = denylist.find((pattern) => search(pattern, spellings));
      refuse(pattern && `matches ${excerpt(pattern)} in the user's own denylist, which only the user may change`);
      allowed.commands.push(...spellings.map(({ text }) => text));
    }
    const host = kinds.includes("hosts") ? hostIn(entry) : undefined;
    if (host && config.network !== "off") allowed.hosts.push(host);
    else if (host) refuse("may be a host, and the user's config has network off. For a new file, start with ./");
    if (kinds.includes("tools")) allowed.tools.push(entry);
  }
  return allowed;
}

/** A command is let through as it was written. A last word `*` stands for any arguments. */
export function allowsCommand(allowed: Allowed | undefined, text: string): boolean {
  const matches = (command: string): boolean =>
    command.endsWith(" *") ? `${text} `.startsWith(command.slice(0, -1)) : command === text;
  return allowed?.commands.some(matches) ?? false;
}

/** The part of what is allowed that changes the OS sandbox. */
export function mountsFor(allowed: Allowed | undefined): string[] {
  return [...(allowed?.paths ?? []), ...(allowed?.commands.filter((command) => command.startsWith("git ")) ?? [])];
}

/** A git command that is let through must be able to write the repository, though not its settings and hooks. */
export function allowedWrites(
  allowed: Allowed | undefined,
  { root, projectRoot }: Workplace,
): Pick<WritePlan, "writable" | "readOnly"> {
  const usesGit = root === projectRoot && allowed?.commands.some((command) => command.startsWith("git "));
  const git = usesGit ? gitFolders(root) : [];
  return {
    writable: [...(allowed?.paths ?? []), ...git],
    readOnly: git.flatMap((folder) => GIT_SETTINGS.map((name) => join(folder, name))),
  };
}
