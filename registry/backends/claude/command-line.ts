import { join } from "node:path";
import { userHome } from "../../config/settings-files.ts";
import { readText } from "../../files.ts";
import { type Child, startProcess } from "../../processes/start.ts";
import type { Env } from "../../schemas/home.ts";
import { parseJson } from "../../text.ts";
import type { Launch } from "../contract.ts";
import { withDirectLoopback } from "../loopback.ts";
import { foldersUpToTop } from "../repository-folders.ts";
import { TOOLS } from "./tools.ts";

const ARGUMENTS = [
  "--print",
  "--verbose",
  "--input-format=stream-json",
  "--output-format=stream-json",
  "--include-partial-messages",
  "--permission-prompt-tool=stdio",
  "--permission-mode=default",
  // A repository's settings can name programs to run: hooks, MCP servers, a helper that fetches the key.
  "--setting-sources=user",
  `--tools=${TOOLS.join(",")}`,
  "--no-chrome",
  "--append-system-prompt=Each Bash command starts in the primary working directory: `cd` does not carry over. " +
    "Start a server with `&`, and redirect its output.",
];

const SWITCHES: Env = {
  CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: "1",
  // A background task outlives its call's locks, and its end starts a turn that nobody asked for.
  CLAUDE_CODE_DISABLE_BACKGROUND_TASKS: "1",
  // An agent's notes would reach the user's own sessions as instructions.
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1",
  CLAUDE_CODE_DISABLE_BUNDLED_SKILLS: "1",
  CLAUDE_CODE_PLUGIN_DIRS: "",
  // A turn is on disk when it ends, ready for a fork or a crash.
  CLAUDE_CODE_EAGER_FLUSH: "1",
  DISABLE_AUTOUPDATER: "1",
};

export function configFolder(env: Env): string {
  return env.CLAUDE_CONFIG_DIR || join(userHome(env), ".claude");
}

function pluginNames(env: Env): string[] {
  const read = (file: string): Record<string, object> =>
    Object(parseJson(readText(join(configFolder(env), file)).trim()));
  return Object.keys({ ...read("settings.json").enabledPlugins, ...read("plugins/installed_plugins.json").plugins });
}

/**
 * Claude Code starts each command in the user's shell, whose start-up files would export keys that the gate has never
 * seen, and so cannot withhold. A user of zsh keeps it, since Claude Code refuses some commands in macOS's old bash.
 */
function shellFor(env: Env): string {
  const usesZsh = env.SHELL?.endsWith("zsh") && Bun.which("zsh", { PATH: env.PATH });
  return join(import.meta.dir, "shells", usesZsh ? "zsh" : "bash");
}

/** Hooks and plugins, deleg8's own among them, act where the gate cannot see. A hook can also approve a call. */
function settings(env: Env): object {
  return {
    // The `env` of the user's settings outranks the environment.
    env: { ...SWITCHES, CLAUDE_CODE_SHELL: shellFor(env) },
    disableAllHooks: true,
    disableSkillShellExecution: true,
    enabledPlugins: Object.fromEntries(pluginNames(env).map((name) => [name, false])),
    // deleg8 has its own, which cannot start inside this one.
    sandbox: { enabled: false },
    // Should deleg8's hook not run, these still outrank the user's allow rules.
    permissions: { ask: ["Bash", "Edit", "Write", "NotebookEdit"] },
  };
}

export function startClaude({ command, env }: Launch, cwd: string, more: string[]): Child {
  // With a repository's settings off, Claude Code reads CLAUDE.md only in the folders that are added.
  const folders = (foldersUpToTop(cwd) ?? [cwd]).reverse().map((folder) => `--add-dir=${folder}`);
  const argv = [...command, ...ARGUMENTS, `--settings=${JSON.stringify(settings(env))}`, ...folders, ...more];
  return startProcess(argv, cwd, { ...withDirectLoopback(env), ...SWITCHES });
}
