import { join } from "node:path";
import { parseEnv } from "node:util";
import picomatch from "picomatch";
import { readText } from "../files.ts";
import { hostIn, isLoopback } from "../sandbox/hosts.ts";
import type { Env } from "../schemas/home.ts";
import type { Allowed } from "../schemas/rules.ts";
import { isSecretName, URL_PASSWORD } from "../secret-values.ts";
import { secretsOf } from "../secrets.ts";
import { parseJson } from "../text.ts";
import type { Workplace } from "./bounds.ts";
import { existing } from "./credentials.ts";
import { isLoginVariable } from "./logins.ts";

const WITHHOLD = join(import.meta.dir, "..", "sandbox", "withhold.sh");
const ENV_FILES = ["~/.env", "~/.omp/.env", "~/.omp/agent/.env", "~/.codex/.env", "$CODEX_HOME/.env", "~/.gemini/.env"];
const CLAUDE_SETTINGS = ["~/.claude/settings.json", "$CLAUDE_CONFIG_DIR/settings.json"];

/** Tests need the password of a database on this machine, and an open network that of the user's proxy. */
function opensAnotherMachine(name: string, value: string): boolean {
  return URL_PASSWORD.test(value) && !/proxy$/i.test(name) && !isLoopback(hostIn(value) ?? "");
}

/** The names of the secret variables that a backend's process has: the caller's, and those that it loads by itself. */
export function secretVariables({ env, projectRoot }: Workplace): string[] {
  const loaded: Env = Object.assign(
    {},
    ...existing(ENV_FILES, env).map((file) => parseEnv(readText(file))),
    ...existing(CLAUDE_SETTINGS, env).map((file) => Object(parseJson(readText(file).trim())).env),
  );
  secretsOf(projectRoot).learnEnv(
    Object.fromEntries(Object.entries(loaded).map(([name, value]) => [name, String(value)])),
  );
  const all = Object.entries({ ...loaded, ...env });
  return all.flatMap(([name, value]) => (isSecretName(name) || opensAnotherMachine(name, value) ? name : []));
}

/** Of those, the ones that commands do not get. `settings` are the package managers'. */
export function withheld(names: string[], { rules }: Workplace, settings: string): string[] {
  const isPassed = (name: string): boolean =>
    rules.passEnv?.some((pattern) => picomatch.isMatch(name, pattern)) ?? false;
  return names.filter((name) => !isPassed(name) && !isLoginVariable(name, settings));
}

/** For a backend that keeps these variables itself, and hands its whole environment to bash. */
export function withheldByBash(names: string[], env: Env): Env {
  const plain = names.filter((name) => /^\w+$/.test(name));
  return { BASH_ENV: WITHHOLD, DELEG8_WITHHELD: plain.join(" "), DELEG8_BASH_ENV: env.BASH_ENV ?? "" };
}

/**
 * The user's signing key is hidden, so a test's commits in a scratch repository go unsigned. A commit that `allow` lets
 * into the user's own repository must not, and neither need one whose key the config has opened.
 */
export function withoutSigning({ rules, env }: Workplace, allowed: Allowed | undefined): Env {
  const hasKey = rules.readable?.some((path) => /\/\.(gnupg|ssh)$/.test(path));
  if (hasKey || allowed?.commands.some((command) => command.startsWith("git "))) return {};
  return {
    GIT_CONFIG_PARAMETERS: `'commit.gpgsign=false' 'tag.gpgsign=false' ${env.GIT_CONFIG_PARAMETERS ?? ""}`.trim(),
  };
}
