import { toPath, toText } from "../git/byte-paths.ts";
import type { Git } from "../git/git.ts";
import { systemPath } from "../processes/path.ts";
import { tagged } from "../processes/tags.ts";
import type { Env } from "../schemas/home.ts";

// Where a remote's forge is, and the user's login there.

const LONGEST_ANSWER_MS = 30_000;
const TOKENS = ["GH_TOKEN", "GITHUB_TOKEN"];
const ENTERPRISE_TOKENS = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];

export interface Address {
  /** The forge's front page, with no slash at its end. */
  site: string;
  owner: string;
  repo: string;
}

/** Empty if the program is missing or fails. */
async function answerOf([program = "", ...args]: string[], env: Env): Promise<string> {
  const path = Bun.which(program, { PATH: systemPath(env) });
  if (!path) return "";
  const child = Bun.spawn([path, ...args], {
    env: { ...env, ...tagged() },
    stdio: ["ignore", "pipe", "ignore"],
    timeout: LONGEST_ANSWER_MS,
  });
  const [output, code] = await Promise.all([child.stdout.text(), child.exited]);
  return code === 0 ? output.trim() : "";
}

/** Nothing for a remote that no forge can have, such as a folder. */
export async function addressOf(remoteUrl: string, env: Env): Promise<Address | undefined> {
  const url = URL.parse(remoteUrl.replace(/^([^/:]+):(?!\/\/)\/?/, "ssh://$1/"));
  const [, prefix, owner, repo] = /^(.*)\/([^/]+)\/([^/]+?)(?:\.git)?\/*$/.exec(url?.pathname ?? "") ?? [];
  if (!url?.hostname || !owner || !repo) return undefined;
  if (/^https?:$/.test(url.protocol)) return { site: url.origin + prefix, owner, repo };
  // The name may be an alias from the user's ssh config.
  const host = /^hostname (.*)/m.exec(await answerOf(["ssh", "-G", "--", url.hostname], env))?.[1] ?? url.hostname;
  return { site: `https://${host.toLowerCase().replace(/^ssh\.(?=github\.com$)/, "")}`, owner, repo };
}

/** `gh` would give a token from the environment for any host, so one counts here only for the host that it is meant for. */
async function tokenOfGh(host: string, env: Env): Promise<string> {
  const names = host === "github.com" || host.endsWith(".ghe.com") ? TOKENS : ENTERPRISE_TOKENS;
  const given = (host === "github.com" || host === env.GH_HOST) && names.map((name) => env[name]).find(Boolean);
  const rest = Object.entries(env).filter(([name]) => ![...TOKENS, ...ENTERPRISE_TOKENS].includes(name));
  return given || answerOf(["gh", "auth", "token", "--hostname", host], Object.fromEntries(rest));
}

/** The login that `gh` or git's credential helper keeps for this forge. `gh`'s is never sent unencrypted. */
export async function loginFor(
  git: Git,
  remoteUrl: string,
  { site, owner, repo }: Address,
  env: Env,
): Promise<{ user?: string; password: string } | undefined> {
  const token = site.startsWith("https:") && (await tokenOfGh(new URL(site).host, env));
  if (token) return { password: token };
  const url = /^https?:/.test(remoteUrl) ? remoteUrl : `${site}/${owner}/${repo}.git`;
  // With no program to ask the user, git fails where no helper has a login.
  const asked = git(["credential", "fill"], { input: toPath(`url=${url}\n\n`), env: { GIT_ASKPASS: "" } });
  const answer = toText(await asked.catch(() => ""));
  const [user, password] = [/^username=(.*)/m, /^password=(.*)/m].map((field) => field.exec(answer)?.[1]);
  return password ? { user, password } : undefined;
}
