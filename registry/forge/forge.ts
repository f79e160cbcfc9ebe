import { z } from "zod";
import { Memo } from "../memo.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { parse } from "../schemas/parse.ts";
import type { PullRequest } from "../schemas/results.ts";
import { type Secrets, secretsOf } from "../secrets.ts";
import { Account, type Fetch, type Parameters } from "./account.ts";
import { type Address, addressOf, loginFor } from "./login.ts";
import type { Remote } from "./remote.ts";

const LONGEST_PROBE_MS = 15_000;
const LOGIN_KEPT_MS = 300_000;
/** The most that Gitea gives. */
export const PAGE = 50;

/** Whose checkout, login and network settings are used. */
export interface User {
  root: string;
  env: Env;
  fetch: Fetch;
}

const side = z.object({
  ref: z.string(),
  sha: z.string().regex(/^[\da-f]*$/),
  repo: z.object({ owner: z.object({ login: z.string() }) }).nullish(),
});
const pull = z
  .object({
    number: z.int(),
    html_url: z.string(),
    state: z.enum(["open", "closed"]),
    body: z.string().nullish(),
    created_at: z.string(),
    merged_at: z.string().nullish(),
    /** GitHub has null until it knows. Gitea has false then, and for a draft too. */
    mergeable: z.boolean().nullish(),
    head: side,
    base: side,
  })
  .transform((each) => ({ ...each, state: (each.merged_at ? "merged" : each.state) as PullRequest["state"] }));

export type Pull = z.infer<typeof pull>;
type Api = { kind: "github" | "gitea"; url: string };

const accounts = new Map<string, Account>();
const forges = new Memo<Forge | undefined>(LOGIN_KEPT_MS);

/** Asks with no login, so that none goes to a server that is not a known forge. Forgejo answers as Gitea does. */
export async function apiAt(site: string, fetch: Fetch): Promise<Api | undefined> {
  const { host } = new URL(site);
  if (host === "github.com" || host.endsWith(".ghe.com")) return { kind: "github", url: `https://api.${host}` };
  const ask = (path: string): Promise<Response | undefined> =>
    fetch(site + path, { redirect: "manual", signal: AbortSignal.timeout(LONGEST_PROBE_MS) }).catch(() => undefined);
  const [github, gitea] = await Promise.all([ask("/api/v3/meta"), ask("/api/v1/version")]);
  if (github?.headers.keys().some((name) => name.startsWith("x-github-")))
    return { kind: "github", url: `${site}/api/v3` };
  const isGitea = /^\{"(version":|message":"Only signed in user)/.test((await gitea?.text()) ?? "");
  return isGitea ? { kind: "gitea", url: `${site}/api/v1` } : undefined;
}

/** A repository on GitHub, GitHub Enterprise, Gitea or Forgejo. */
export class Forge {
  constructor(
    readonly kind: Api["kind"],
    readonly account: Account,
    readonly address: Address,
    readonly secrets: Secrets,
  ) {}

  /** Nothing if the remote is on no such forge. `fresh` looks for the login again, in case the user has changed it. */
  static at(remote: Remote, { root, env, fetch }: User, fresh = false): Promise<Forge | undefined> {
    const find = async (): Promise<Forge | undefined> => {
      const address = await addressOf(remote.url, env);
      const api = address && (await apiAt(address.site, fetch));
      if (!address || !api) return undefined;
      const login = await loginFor(remote.git, remote.url, address, env);
      if (!login) {
        const { host } = new URL(address.site);
        const way = api.kind === "github" ? `Run \`gh auth login --hostname ${host}\`, or store` : "Store";
        const cause = `pr: you have no login for ${host}. ${way} a token for ${address.site} in git's credential helper.`;
        throw new Refusal("forge_failed", cause, host);
      }
      const { user, password } = login;
      const secrets = secretsOf(root);
      secrets.learn([["forge login", password]]);
      // Gitea takes a token or a password in this form.
      const isBasic = api.kind === "gitea" && user;
      const header = isBasic ? `Basic ${Buffer.from(`${user}:${password}`).toBase64()}` : `Bearer ${password}`;
      const account = accounts.getOrInsert(`${api.url} ${header}`, new Account(api.url, header, fetch));
      return new Forge(api.kind, Object.assign(account, { fetch }), address, secrets);
    };
    return fresh ? find() : forges.get(`${root} ${remote.url}`, find);
  }

  /** `path` goes on from the repository's. */
  async read<T>(shape: z.ZodType<T>, path: string, parameters: Parameters): Promise<T> {
    return this.#parsed(shape, await this.account.read(`/repos/{owner}/{repo}${path}`, this.#with(parameters)));
  }

  jobLog(job_id: number, most: number): Promise<string> {
    return this.account.readEnd("/repos/{owner}/{repo}/actions/jobs/{job_id}/logs", this.#with({ job_id }), most);
  }

  /** The parameters for one page of a list. */
  page(page: number): Parameters {
    return { page, [this.kind === "github" ? "per_page" : "limit"]: PAGE };
  }

  pull(number: number): Promise<Pull> {
    return this.read(pull, "/pulls/{number}", { number });
  }

  /** The pull requests in any state, newest first. Gitea ignores `head`, and gives those of all branches. */
  async *pulls(head: string): AsyncGenerator<Pull> {
    for (let page = 1; ; page++) {
      const found = await this.read(z.array(pull), "/pulls", { state: "all", head, ...this.page(page) });
      if (found.length === 0) return;
      yield* found;
    }
  }

  async open(fields: { head: string; base: string; title: string; body: string }): Promise<Pull> {
    return this.#parsed(pull, await this.account.write("POST /repos/{owner}/{repo}/pulls", this.#with(fields)));
  }

  async describe(number: number, body: string): Promise<void> {
    await this.account.write("PATCH /repos/{owner}/{repo}/pulls/{number}", this.#with({ number, body }));
  }

  #with(parameters: Parameters): Parameters {
    return { owner: this.address.owner, repo: this.address.repo, ...parameters };
  }

  #parsed<T>(shape: z.ZodType<T>, data: unknown): T {
    return parse(z.object({ answer: shape }), { answer: data }, this.address.site, "forge_failed").answer;
  }
}
