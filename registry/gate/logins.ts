import { join } from "node:path";
import { userHome } from "../config/settings-files.ts";
import { readText } from "../files.ts";
import { hostIn } from "../sandbox/hosts.ts";
import type { Registry } from "../sandbox/registries.ts";
import type { Env } from "../schemas/home.ts";

// The user's logins for package registries. Commands keep them, since installs need them.

const LOGIN_VARIABLE =
  /^((npm|pnpm|bun)_config_|YARN_NPM_AUTH|COREPACK_NPM_|CARGO_REGISTRIES_|(UV|PIP)_\w*INDEX|PIP_FIND_LINKS|YARN_\w*REGISTRY|POETRY_HTTP_BASIC_|BUNDLE_\w+__|COMPOSER_AUTH$)/i;

/** Whether a package manager reads this variable by itself, or a login in its `settings` names it. */
export function isLoginVariable(name: string, settings: string): boolean {
  if (LOGIN_VARIABLE.test(name)) return true;
  const uses = settings.matchAll(/(?:auth\w*|token|password)\W{1,8}\$\{?(?:env\.)?(\w+)|\$\{?(\w+)\}?@/gi);
  return uses.some(([, inSetting, inUrl]) => (inSetting ?? inUrl) === name);
}

export function netrcFile(env: Env): string {
  return env.NETRC || join(userHome(env), ".netrc");
}

export function netrcEntries(env: Env): Record<"host" | "machine" | "login" | "password", string>[] {
  const entries = readText(netrcFile(env)).split(/(?=\b(?:machine\s|default\s))/);
  return entries.flatMap((entry) => {
    const [machine = "", login = "", password = ""] = ["machine", "login", "password"].map(
      (key) => new RegExp(`(?:^|\\s)${key}\\s+(\\S+)`).exec(entry)?.[1],
    );
    const host = hostIn(machine);
    return host && password ? { host, machine, login, password } : [];
  });
}

/** The Authorization header for an npm registry, from its address, the package managers' `settings`, variables or `.netrc`. */
export function loginFor({ url, host }: Registry, settings: string, env: Env): string | undefined {
  const expand = (text: string): string => text.replace(/\$\{?(\w+)\}?/g, (_, name) => env[name] ?? "");
  const basic = (pair: string): string => `Basic ${Buffer.from(pair).toString("base64")}`;
  const inUrl = /\/\/([^/]*)@/.exec(expand(url))?.[1];
  if (inUrl) return basic(decodeURIComponent(inUrl));
  const [, key, value = ""] =
    new RegExp(`^//${RegExp.escape(host)}[:/].*?:(_authToken|_auth) *= *"?([^"\\s]+)`, "m").exec(settings) ??
    new RegExp(`^(?=.*${RegExp.escape(url)}).*\\b(token) *= *"([^"]+)`, "m").exec(settings) ??
    [];
  if (key) return `${key === "_auth" ? "Basic" : "Bearer"} ${expand(value)}`;
  const entry = netrcEntries(env).find((entry) => entry.host === host);
  return entry && basic(`${entry.login}:${entry.password}`);
}
