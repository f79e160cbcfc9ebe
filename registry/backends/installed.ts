import { BUILT_IN, type BuiltIn, findProgram, INSTALL, namedProgram } from "../config/programs.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { Backend, Launch } from "./contract.ts";
import { impliedBackend } from "./model-names.ts";
import { estimatingCost } from "./prices.ts";
import { explainingVersion } from "./version-advice.ts";

/** An adapter loads when its first agent starts. */
const ADAPTERS: Record<BuiltIn, () => Promise<Backend>> = {
  omp: async () => (await import("./omp/backend.ts")).omp,
  codex: async () => (await import("./codex/backend.ts")).codex,
  gemini: async () => (await import("./gemini/backend.ts")).gemini,
  opencode: async () => (await import("./opencode/backend.ts")).opencode,
  claude: async () => (await import("./claude/backend.ts")).claude,
};
const loaded = new Map<string, Promise<Backend>>();

/** What decides which programs a call can use. */
export interface Setting {
  config: Config;
  env: Env;
  home: Home;
  /** Where a relative program path starts. */
  root: string;
}

function isBuiltIn(name: string): name is BuiltIn {
  return Object.hasOwn(ADAPTERS, name);
}

export function adapterFor(name: string): Promise<Backend> {
  const load = isBuiltIn(name)
    ? async (): Promise<Backend> => explainingVersion(name, await ADAPTERS[name]())
    : async (): Promise<Backend> => (await import("./acp/custom.ts")).acpAgent(name);
  return loaded.getOrInsertComputed(name, () => load().then(estimatingCost));
}

export function backendNames({ config }: Setting): string[] {
  return [...new Set([...BUILT_IN, ...Object.keys(config.acp_agents ?? {})])];
}

function commandFor(name: string, { config, env }: Setting): string[] {
  if (isBuiltIn(name)) return [namedProgram(name, config, env) ?? name];
  return new Map(Object.entries(config.acp_agents ?? {})).get(name) ?? [];
}

/** One that the user named by path counts as installed, so that a wrong path is reported, not passed over. */
export function installedBackends(setting: Setting): string[] {
  return backendNames(setting).filter(
    (name) => commandFor(name, setting)[0] !== name || findProgram(name, setting.root, setting.env),
  );
}

export function launchFor(name: string, setting: Setting): Launch {
  const { env, home, root } = setting;
  const [program, ...args] = commandFor(name, setting);
  if (!program) {
    const known = backendNames(setting).join(", ");
    throw new Refusal(
      "no_backend",
      `backend: there is no ${name}. Use one of ${known}, or add it to acp_agents in the config.`,
      name,
    );
  }
  const path = findProgram(program, root, env);
  if (!path) {
    const wayOut = isBuiltIn(name)
      ? `Install it (${INSTALL[name]}), or give its path in ${name.toUpperCase()}_BIN or as ${name}_bin in the config.`
      : "Correct acp_agents in the config.";
    throw new Refusal("no_backend", `The program ${program} was not found, or cannot be run. ${wayOut}`, program);
  }
  const command = [path, ...args];
  return { command, env, home, key: Bun.SHA256.hash(JSON.stringify([command, env]), "hex") };
}

/** The backend for a spawn that names none: the one that the model implies, else the config's, else the first installed. */
export function defaultBackend(model: string | undefined, setting: Setting): string {
  const installed = installedBackends(setting);
  const configured = setting.config.default_backend?.toLowerCase();
  const implied = model && impliedBackend(model);
  // Every user of the plugin has Claude Code, so that says less than the choice of a backend that has its models too.
  const overruled = implied === "claude" && configured && !["codex", "gemini"].includes(configured);
  if (implied && installed.includes(implied) && !overruled) return implied;
  const withProviders = model?.includes("/")
    ? installed.find((name) => name === "omp" || name === "opencode")
    : undefined;
  const name = configured ?? withProviders ?? installed[0];
  if (name) return name;
  throw new Refusal("no_backend", `No backend is installed. Install one of: ${Object.values(INSTALL).join("; ")}.`);
}
