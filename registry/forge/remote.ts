import { toText } from "../git/byte-paths.ts";
import { type Git, gitIn } from "../git/git.ts";
import { lackingIn } from "../git/repository.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { duration } from "../text.ts";
import { unlessAborted } from "../waiting.ts";

const LONGEST_TRANSFER_MS = 600_000;
/** The caller's variables that say how git reaches a remote. Other git commands are run without them. */
const TRANSPORT = /^GIT_(SSH.*|ASKPASS|SSL_.*|PROXY_.*|HTTP_.*|CONFIG_(COUNT|KEY_\d+|VALUE_\d+))$/;

/** Git as the user's shell runs it against a remote, but with nobody there to answer a question. */
export function remoteGit(root: string, env: Env): Git {
  const transport = Object.fromEntries(Object.entries(env).filter(([name]) => TRANSPORT.test(name)));
  const git = gitIn(root, env, { ...transport, GIT_TERMINAL_PROMPT: "0", GCM_INTERACTIVE: "never" });
  return async (args, options) => {
    const overdue = new AbortController();
    const cause = `git ${args[0]} took over ${duration(LONGEST_TRANSFER_MS)}. Check your network, and try again.`;
    using _ = setTimeout(() => overdue.abort(new Refusal("git_failed", cause)), LONGEST_TRANSFER_MS);
    return await unlessAborted(git(args, { ...options, signal: overdue.signal }), overdue.signal);
  };
}

async function setting(git: Git, key: string): Promise<string> {
  return toText(await git(["config", "--get", key], { answers: [1] })).trim();
}

/** One of the repository's remotes. */
export class Remote {
  private constructor(
    readonly git: Git,
    readonly name: string,
    /** Where a push goes. It may hold a password, so it is never stored or shown. */
    readonly url: string,
  ) {}

  static async named(git: Git, name: string, use: "fetch" | "push"): Promise<Remote> {
    const url = await git(["remote", "get-url", ...(use === "push" ? ["--push"] : []), "--", name]);
    return new Remote(git, name, toText(url).trim());
  }

  /** The commit of each branch, as the remote has it now, and the name of its default branch. */
  async branches(): Promise<{ tips: Map<string, string>; main?: string }> {
    const listed = toText(await this.git(["ls-remote", "--symref", "--", this.url, "HEAD", "refs/heads/*"]));
    const tips = listed.matchAll(/^(\w+)\trefs\/heads\/(.*)$/gm).map(([, id = "", name = ""]) => [name, id] as const);
    return { tips: new Map(tips), main: /^ref: refs\/heads\/(.*)\tHEAD$/m.exec(listed)?.[1] };
  }

  /** Gets a branch's objects, unless `tip` is here already. No ref of the user's moves. */
  async fetch(branch: string, tip: string): Promise<void> {
    if ((await lackingIn(this.git, [tip])).length === 0) return;
    const quietly = ["--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"];
    await this.git(["fetch", ...quietly, "--", this.url, `refs/heads/${branch}`]);
  }

  /** Only ever adds commits. With `isNew`, it fails if someone has made the branch meanwhile. */
  async push(commit: string, branch: string, isNew: boolean): Promise<void> {
    // Git LFS uploads from a hook, and hooks are off.
    const usesLfs = await this.git(["grep", "-l", "filter=lfs", commit, "--", "*.gitattributes"], { answers: [1] });
    if (usesLfs) await this.git(["lfs", "push", this.name, commit]);
    const ref = `refs/heads/${branch}`;
    // A lease with no value holds only while there is no such branch.
    const options = [
      "--no-follow-tags",
      "--recurse-submodules=check",
      ...(isNew ? [`--force-with-lease=${ref}:`] : []),
    ];
    await this.git(["push", ...options, "--", this.url, `${commit}:${ref}`]);
  }
}

/** Where a pull request goes. The two remotes differ if the user pushes to a fork. */
export interface Route {
  pushRemote: string;
  baseRemote: string;
  base: string;
}

/** Follows git's own settings for the branch that is checked out. The base is that branch, or else the default one. */
export async function findRoute(git: Git): Promise<Route> {
  const names = toText(await git(["remote"])).split("\n");
  const current = toText(await git(["branch", "--show-current"])).trim();
  const [upstream, merges, ...forPushes] = await Promise.all(
    [`branch.${current}.remote`, `branch.${current}.merge`, `branch.${current}.pushRemote`, "remote.pushDefault"].map(
      (key) => setting(git, key),
    ),
  );
  const onlyOne = names.length === 2 ? names[0] : "";
  const exists = (name?: string): boolean => !!name && names.includes(name);
  const baseRemote = [upstream, "origin", onlyOne].find(exists);
  if (!baseRemote)
    throw new Refusal("git_failed", "pr: there is no remote named origin to push to. Add one with `git remote add`.");
  const { tips, main } = await (await Remote.named(git, baseRemote, "fetch")).branches();
  const tracked = upstream === baseRemote ? merges?.replace("refs/heads/", "") : undefined;
  const base = [tracked, current, main].find((name) => name && tips.has(name));
  if (!base) throw new Refusal("git_failed", `pr: ${baseRemote} has no branch to merge into. Push yours first.`);
  return { pushRemote: forPushes.find(exists) ?? baseRemote, baseRemote, base };
}
