import type { Tree } from "../changes/tree.ts";
import { joined, reversed } from "../changes/versions.ts";
import { inWords, type Path, sortedNames, toPath, toText } from "../git/byte-paths.ts";
import { type Git, records } from "../git/git.ts";
import { commitOf, isAncestor } from "../git/repository.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import type { WorkEdit } from "../store/worktrees.ts";
import { someOf } from "../text.ts";
import { applyEdits } from "./apply.ts";
import {
  committersBetween,
  mergedTree,
  nameInSubmodule,
  pathsBetween,
  requireFreeBranch,
  timesIn,
} from "./branches.ts";
import { asInGit, DELEG8, makeCommit } from "./commits.ts";
import { markersRemain } from "./conflicts.ts";
import type { Dependency } from "./dependencies.ts";
import type { BranchEdit, Delivered, Draft, Offer } from "./draft.ts";
import { installedBy, installsToShare } from "./installs.ts";
import type { TrialFiles } from "./scratch.ts";
import { exceptionName, piecesOf } from "./work.ts";

/**
 * The edits that bring a branch up to date, and the names to store with their commit. A branch has an edit once it has
 * the edit's pieces, unless a commit made an exception of it. A second exception cancels the first. `drafted` are
 * the names of the commits that are yet to go on top of `tip`.
 */
async function editsFor(
  checkout: Tree,
  work: BranchEdit[],
  tip: string,
  drafted: string[],
): Promise<{ edits: Edit[]; names: string[] }> {
  const times = await timesIn(checkout, [...piecesOf(work), ...work.map(exceptionName)], tip);
  for (const name of drafted) times.set(name, (times.get(name) ?? 0) + 1);
  const has = (edit: WorkEdit, added?: Set<string>): boolean =>
    edit.pieces.every((piece) => times.has(piece) || added?.has(piece)) !==
    ((times.get(exceptionName(edit)) ?? 0) % 2 === 1);
  const leaving = work.filter((edit) => !edit.isWanted && has(edit));
  const arriving = work.filter((edit) => edit.isWanted && !has(edit));
  const added = piecesOf(arriving);
  const exceptions = work.filter((edit) => has(edit, added) !== edit.isWanted).map(exceptionName);
  return { edits: [...leaving.reverse().map(reversed), ...arriving], names: [...added, ...exceptions] };
}

/** The user's name, as their own commit in the checkout would have it. */
async function usersIdentity(git: Git, caller: Env): Promise<Env> {
  const env = Object.fromEntries(Object.entries(caller).filter(([name]) => name in DELEG8));
  const identity: Env = {};
  for (const role of ["GIT_AUTHOR", "GIT_COMMITTER"]) {
    const said = await git(["var", `${role}_IDENT`], { env }).catch(() => "");
    const [, name, email] = /^(.*) <(.*)>/.exec(toText(said)) ?? [];
    if (!name)
      throw new Refusal(
        "git_failed",
        "Git does not know your name. Set user.name and user.email with `git config`, then try again.",
      );
    Object.assign(identity, { [`${role}_NAME`]: name, [`${role}_EMAIL`]: email });
  }
  return identity;
}

/** Names the commits to these paths that the branch has beyond `head`, but for this agent's own. */
async function othersCommits(
  { git, store }: Tree,
  key: string,
  branch: string,
  head: string,
  paths: Path[],
): Promise<string[]> {
  const input = [toPath(`refs/heads/${branch}`), ...(head ? [`^${head}`] : []), "--", ...paths, ""].join("\n");
  const listed = await git(["log", "--no-show-signature", "--format=%H %an", "--stdin"], {
    input,
    env: { GIT_LITERAL_PATHSPECS: "1" },
  });
  const committers = store.worktrees.committersOn(branch);
  return [...toText(listed).matchAll(/^(\w+) (.*)/gm)].flatMap(([, id = "", author]) => {
    const committer = committers.get(id);
    const who = committer ? `the agent ${store.agents.byKey(committer)?.name ?? "that was removed"}` : author;
    return committer === key ? [] : `commit ${id.slice(0, 8)} of ${who}`;
  });
}

/** A branch with one more commit for each agent, on its tip or else the user's HEAD. */
export class BranchDraft implements Draft {
  readonly #commits: { key: string; id: string; names: string[]; inSubmodules: [Git, string][] }[] = [];

  private constructor(
    private readonly checkout: Tree,
    private readonly env: Env,
    private readonly branch: string,
    /** Empty if the branch is new. */
    private readonly tip: string,
    private readonly head: string,
  ) {}

  static async open(checkout: Tree, env: Env, branch: string): Promise<BranchDraft> {
    const { git } = checkout;
    await requireFreeBranch(git, branch);
    const [tip, head] = await Promise.all([commitOf(git, `refs/heads/${branch}`), commitOf(git, "HEAD")]);
    return new BranchDraft(checkout, env, branch, tip, head);
  }

  get #newest(): string {
    return this.#commits.at(-1)?.id ?? (this.tip || this.head);
  }

  async add({ key, work }: Offer, message: string): Promise<Delivered> {
    const { checkout, env } = this;
    const { git } = checkout;
    const newest = this.#newest;
    const identity = await usersIdentity(git, env);
    const drafted = this.#commits.flatMap(({ names }) => names);
    const { edits: fresh, names } = await editsFor(checkout, work, this.tip || this.head, drafted);
    const edits = fresh.map(({ path, before, after }) => ({ path, before: asInGit(before), after: asInGit(after) }));
    const chains = Map.groupBy(joined(edits), ({ path }) => path);
    const [changed, conflicts, inSubmodules] = [[] as Path[], [] as Path[], [] as [Git, string][]];
    const base = await this.#baseToMerge(key);

    const versionAt = async (path: Path, committed: () => Promise<Version>): Promise<Version> => {
      const before = await committed();
      const version = await applyEdits(checkout, before, chains.get(path) ?? []);
      if (version !== before) (version === undefined ? conflicts : changed).push(path);
      return version ?? before;
    };
    const id = await makeCommit({
      ...{ checkout, env, root: checkout.root, paths: [...chains.keys()], versionAt, message, identity },
      ...(base ? { parent: await mergedTree(git, newest, base), merges: [newest, base] } : { parent: newest }),
      isSigned: (await git(["config", "--type=bool", "commit.gpgSign"], { answers: [1] })).trim() === "true",
      inSubmodule: (inner, made) => inSubmodules.push([inner, made]),
    });
    if (conflicts.length > 0) throw await this.#conflict(key, conflicts);
    if (base) {
      const marked = records(await git(["grep", "-lzF", `>>>>>>> ${base}`, id], { answers: [1] }));
      const files = marked.map((name) => name.slice(id.length + 1));
      if (files.length > 0) throw markersRemain(files);
      changed.push(...(await pathsBetween(git, newest, id)));
    } else if (changed.length === 0 || id === newest) return { files: [] };
    this.#commits.push({ key, id, names: base ? [...names, base] : names, inSubmodules });
    return { files: sortedNames([...new Set(changed)]), commit: id };
  }

  /** The commit of a pull request's base that this agent has been given to merge, unless the branch has it. */
  async #baseToMerge(key: string): Promise<string | undefined> {
    const { branch, base, isSynced } = this.checkout.store.worktrees.get(key)?.fromBranch ?? {};
    return isSynced && branch === this.branch && base && !(await isAncestor(this.checkout.git, base, this.#newest))
      ? base
      : undefined;
  }

  async #conflict(key: string, conflicts: Path[]): Promise<Refusal> {
    const { checkout, branch, tip, head } = this;
    const others = tip ? await othersCommits(checkout, key, branch, head, conflicts) : [];
    const why =
      others.length > 0
        ? `conflicts with ${someOf(others, 5)} on ${branch}, in: ${inWords(conflicts)}. Give it a branch of its own, or have it redo that part.`
        : `depends on edits that ${tip ? branch : "your HEAD"} lacks, or conflicts with it, in: ${inWords(conflicts)}. ` +
          "Commit your own edits to those files first, or merge without branch.";
    const way = others.length > 0 ? "send" : "repair";
    return new Refusal("conflict", `Nothing was committed, because the work ${why}`, conflicts.map(toText), way);
  }

  async combined(): Promise<TrialFiles> {
    const authors = this.#commits.map(({ key }) => key);
    const installed = await installedBy(this.checkout, this.env, authors);
    return { source: this.#newest, dependencies: [...(await this.#installsOnBranch()), ...installed] };
  }

  async alone(): Promise<TrialFiles | undefined> {
    const source = this.tip || this.head;
    return source ? { source, dependencies: await this.#installsOnBranch() } : undefined;
  }

  async #installsOnBranch(): Promise<Dependency[]> {
    const { checkout, env, branch, head, tip } = this;
    return tip ? installsToShare(checkout, env, await committersBetween(checkout, branch, head, tip)) : [];
  }

  async savedSince(): Promise<{ paths: Path[]; overlaps: boolean }> {
    return { paths: [], overlaps: false };
  }

  async land(): Promise<void> {
    const { checkout, branch } = this;
    const { git, store } = checkout;
    if (this.#commits.length === 0) return;
    await requireFreeBranch(git, branch);
    for (const [inner, made] of this.#commits.flatMap(({ inSubmodules }) => inSubmodules))
      await nameInSubmodule(inner, branch, made);
    // They count only once a branch holds the commits, so a crash just after this does no harm.
    store.atomically(() => {
      for (const { key, names, id } of this.#commits) store.worktrees.markCommitted(key, names, id, branch);
    });
    await git(["update-ref", `refs/heads/${branch}`, this.#newest, this.tip]);
  }
}
