import { existsSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { namesIn } from "../files.ts";
import type { Env } from "../schemas/home.ts";
import { resolvePath, userHome } from "./settings-files.ts";

/** The built-in backends, in the order in which the first installed one is picked, each with a version that works. */
export const INSTALL = {
  omp: "bun install -g @oh-my-pi/pi-coding-agent@18.2.3",
  codex: "npm install -g @openai/codex@0.177.4",
  gemini: "npm install -g @google/gemini-cli@0.72.0",
  opencode: "npm install -g opencode-ai@1.19.5",
  claude: "npm install -g @anthropic-ai/claude-code@2.1.358",
} as const;

export type BuiltIn = keyof typeof INSTALL;
export const BUILT_IN = Object.keys(INSTALL) as BuiltIn[];

const IN_HOME = [
  ".bun/bin",
  ".local/bin",
  ".npm-global/bin",
  ".cargo/bin",
  ".volta/bin",
  ".opencode/bin",
  ".claude/local",
];
const IN_SYSTEM = ["/opt/homebrew/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/local/bin", "/usr/bin", "/bin"];

/** The caller's PATH, then the usual install folders, which a desktop app's PATH lacks. */
export function fullPath(env: Env): string {
  const home = userHome(env);
  const nvm = join(home, ".nvm", "versions", "node");
  const newestFirst = namesIn(nvm).sort((a, b) => b.localeCompare(a, "en", { numeric: true }));
  const usual = [
    ...IN_HOME.map((folder) => join(home, folder)),
    ...newestFirst.map((version) => join(nvm, version, "bin")),
    ...IN_SYSTEM,
    dirname(process.execPath),
  ];
  // A relative entry would let the current repository supply a program or its interpreter.
  const given = (env.PATH ?? "").split(delimiter).filter(isAbsolute);
  return [...new Set([...given, ...usual.filter(existsSync)])].join(delimiter);
}

/** `env.PATH` is searched as it is, so pass it through `fullPath` first. */
export function findProgram(program: string, folder: string, env: Env): string | undefined {
  return (
    Bun.which(program.includes("/") ? resolvePath(program, folder, env) : program, { PATH: env.PATH }) ?? undefined
  );
}

/** The program that the environment or the config names for a backend, if either does. */
export function namedProgram(
  name: BuiltIn,
  config: { [Key in `${BuiltIn}_bin`]?: string },
  env: Env,
): string | undefined {
  return env[`${name.toUpperCase()}_BIN`] || config[`${name}_bin`];
}
