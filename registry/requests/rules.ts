import type { Setting } from "../backends/installed.ts";
import { defaults } from "../config/defaults.ts";
import { resolvePath } from "../config/settings-files.ts";
import { realHome } from "../gate/bounds.ts";
import { hiddenPaths } from "../gate/credentials.ts";
import { checkRules, DEFAULT_DENYLIST } from "../gate/rules.ts";
import { isWithin, realPath } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env } from "../schemas/home.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import type { Rules } from "../schemas/rules.ts";

/** An agent's rules, from a call's arguments and the config. */

/** A call adds to the config's patterns, and can take none away. */
export function denylistOf({ denylist = [] }: Pick<SpawnInput, "denylist">, config: Config): string[] {
  return [...new Set([config.default_denylist ?? DEFAULT_DENYLIST, config.denylist ?? [], denylist].flat())];
}

export function networkOf({ network }: Pick<SpawnInput, "network">, config: Config): Rules["network"] {
  if (config.network === "off" && network && network !== "off")
    throw new Refusal(
      "user_only",
      "network: the config turns it off, and only the user can change that. Leave network out.",
      "network",
    );
  const areLists = Array.isArray(network) && Array.isArray(config.network);
  return areLists ? [...new Set([config.network ?? [], network].flat())] : (network ?? config.network);
}

export function sandboxOf({ sandbox }: Pick<SpawnInput, "sandbox">, config: Config): Rules["sandbox"] | undefined {
  if (sandbox === "full-access" && config.network === "off" && config.sandbox !== sandbox)
    throw new Refusal(
      "user_only",
      "sandbox: full-access would reach the network, which the config turns off. Only the user can change that.",
      "sandbox",
    );
  return sandbox;
}

export function rulesOf(input: Partial<SpawnInput>, { config, root, env, home }: Setting): Rules {
  const configured = config.sandbox ?? defaults.sandbox;
  const exclusive = [...(config.exclusive ?? []), ...(input.exclusive ?? [])];
  const resolved = (paths: string[] | undefined): string[] | undefined =>
    paths?.map((path) => resolvePath(path, root, env));
  const rules = {
    sandbox: sandboxOf(input, config) ?? (input.expert || config.expert ? "read-only" : configured),
    own: input.own ?? config.own,
    denylist: denylistOf(input, config),
    // Of two entries for one pattern, the later says whether to wait.
    exclusive: [...new Map(exclusive.map(({ pattern, wait = true }) => [pattern, { pattern, wait }])).values()],
    writable: resolved(config.writable) ?? [],
    allowTools: config.allow_tools ?? [],
    watcher: config.watcher,
    network: networkOf(input, config),
    hidden: resolved(config.hidden),
    readable: resolved(config.readable),
    alsoReadable: resolved(input.readable),
    passEnv: config.pass_env,
  };
  checkRules(rules);
  const open = input.readable && hiddenPaths({ cwd: root, root, projectRoot: root, rules, env, home }).readable;
  const closed = rules.alsoReadable?.find((path) => !open?.includes(realPath(path)));
  if (!closed) return rules;
  const cause = `readable: ${closed} is a credential, or hidden. Only the user can open it, with readable in the config.`;
  throw new Refusal("user_only", cause, closed);
}

/** For an agent's first result. */
export function notesOnHome({ sandbox }: Rules, project: string, env: Env): string[] {
  if (sandbox === "full-access" || !isWithin(realHome(env), project)) return [];
  return ["The project holds your home, so the agent can read all of that but the usual credentials."];
}

const FROM_CONFIG_ALONE = ["writable", "allowTools", "hidden", "readable", "passEnv"] as const;

/** What the user has changed in the config since an agent got its rules. Patterns are only ever added. */
export function newInConfig(rules: Rules, setting: Setting): Partial<Rules> {
  const now = rulesOf({}, setting);
  const changed = FROM_CONFIG_ALONE.filter((key) => !Bun.deepEquals(now[key] ?? [], rules[key] ?? []));
  const added = setting.config.denylist?.filter((pattern) => !rules.denylist.includes(pattern)) ?? [];
  return {
    ...Object.fromEntries(changed.map((key) => [key, now[key] ?? []])),
    ...(added.length > 0 && { denylist: [...rules.denylist, ...added] }),
  };
}
