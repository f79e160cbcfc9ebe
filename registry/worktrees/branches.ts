import type { Tree } from "../changes/tree.ts";
import { ABSENT, joined, pathsOf } from "../changes/versions.ts";
import { inWords, onDisk, type Path, sortedNames, toText } from "../git/byte-paths.ts";
import type { Git } from "../git/git.ts";
import { commitOf, isAncestor } from "../git/repository.ts";
import { Refusal } from "../refusal.ts";
import type { Version } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import type { WorkEdit, WorktreeRecord } from "../store/worktrees.ts";
import { applyEdits } from "./apply.ts";
import { asInGit, DELEG8, makeCommit } from "./commits.ts";
import { commitBase, othersWork } from "./git-folder.ts";
import type { Listing } from "./listing.ts";
import { outcomeOf, ownUnmerged, piecesOf } from "./work.ts";

export interface CommitRequest {
  branch: string;
  message: string;
}

export interface Committed {
  files: string[];
  /** The branch's tip. Empty if there was nothing to commit and the branch does not exist. */
  commit: string;
}

/** The pieces that a commit holds, because `commitWork` put them into it or into one before it. */
async function piecesIn({ git, store }: Tree, pieces: Set<string>, tip: string): Promise<Set<string>> {
  const held = new Set<string>();
  for (const [id, rows] of Map.groupBy(store.worktrees.commitsOf(pieces), ({ id }) => id)) {
    if (await isAncestor(git, id, tip)) for (const { piece } of rows) held.add(piece);
  }
  return held;
}

async function requireFreeBranch(git: Git, branch: string): Promise<void> {
  const isValid = await git(["check-ref-format", `refs/heads/${branch}`]).then(
    () => !/^(-|HEAD$|@$)/.test(branch),
    () => false,
  );
  if (!isValid)
    throw new Refusal(
      "invalid_input",
      `branch: git does not accept ${JSON.stringify(branch)} as a name. Try one like fix/login.`,
      branch,
    );
  if (!toText(await git(["worktree", "list", "--porcelain"])).includes(`\nbranch refs/heads/${branch}\n`)) return;
  throw new Refusal(
    "other_branch",
    `branch: ${branch} is checked out, and its files would fall behind a commit. Name another, or merge without branch.`,
    branch,
  );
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

/** Commits an agent's edits alone, on the branch's tip or else the user's HEAD. Call it inside `kept.use()`. */
export async function commitWork(
  checkout: Tree,
  env: Env,
  key: string,
  work: WorkEdit[],
  { branch, message }: CommitRequest,
): Promise<Committed> {
  const { git, store } = checkout;
  const ref = `refs/heads/${branch}`;
  await requireFreeBranch(git, branch);
  const [tip, head, identity] = await Promise.all([commitOf(git, ref), commitOf(git, "HEAD"), usersIdentity(git, env)]);
  const parent = tip || head;
  const held = await piecesIn(checkout, piecesOf(work), parent);
  const fresh = work.filter(({ pieces }) => pieces.some((piece) => !held.has(piece)));
  const edits = fresh.map(({ path, before, after }) => ({ path, before: asInGit(before), after: asInGit(after) }));
  const chains = Map.groupBy(joined(edits), ({ path }) => path);
  const [changed, conflicts, inSubmodules] = [[] as Path[], [] as Path[], [] as [Git, string][]];

  const versionAt = async (path: Path, committed: () => Promise<Version>): Promise<Version> => {
    const before = await committed();
    const version = await applyEdits(checkout, before, chains.get(path) ?? []);
    if (version !== before) (version === undefined ? conflicts : changed).push(path);
    return version ?? before;
  };
  const commit = await makeCommit({
    ...{ checkout, env, root: checkout.root, parent, paths: [...chains.keys()], versionAt, message, identity },
    inSubmodule: (inner, made) => inSubmodules.push([inner, made]),
  });
  if (conflicts.length > 0) {
    throw new Refusal(
      "conflict",
      `Nothing was committed, because the work depends on edits that ${tip ? branch : "your HEAD"} lacks, or conflicts with ` +
        `it, in: ${inWords(conflicts)}. Commit your own edits to those files first, or merge without branch.`,
      conflicts.map(toText),
    );
  }
  if (changed.length === 0 || commit === parent) return { files: [], commit: tip };
  for (const [inner, made] of inSubmodules) await nameInSubmodule(inner, branch, made);
  // It counts only once a branch holds the commit, so a crash just after this does no harm.
  store.atomically(() => store.worktrees.markCommitted(key, piecesOf(fresh), commit, branch));
  await git(["update-ref", ref, commit, tip]);
  return { files: sortedNames(changed), commit };
}

/** A submodule gets a branch of the same name, unless it has one with other commits. */
async function nameInSubmodule(git: Git, branch: string, commit: string): Promise<void> {
  await requireFreeBranch(git, branch);
  const tip = await commitOf(git, `refs/heads/${branch}`);
  const name = !tip || (await isAncestor(git, tip, commit)) ? branch : `${branch}-${commit.slice(0, 8)}`;
  await git(["update-ref", `refs/heads/${name}`, commit]);
}

/** The branch of the user's naming that holds all of these edits, if there is one. */
async function branchWith(checkout: Tree, edits: WorkEdit[]): Promise<string | undefined> {
  const pieces = piecesOf(edits);
  for (const branch of new Set(checkout.store.worktrees.commitsOf(pieces).map(({ branch }) => branch))) {
    if ((await piecesIn(checkout, pieces, `refs/heads/${branch}`)).size === pieces.size) return branch;
  }
  return undefined;
}

/** The name of the branch for a removed agent's work. */
export async function keptBranch({ git }: Tree, agent: string, key: string): Promise<string> {
  // A branch named deleg8 leaves no room for branches under that name.
  const separator = (await commitOf(git, "refs/heads/deleg8")) ? "-" : "/";
  return `deleg8${separator}${agent.replace(/[^\w-]+/g, "-").slice(0, 60)}-${key}`;
}

/**
 * Gives a branch that holds the unmerged work of an agent that is being removed, and makes one if need be. It cannot
 * conflict, since it has all that the work rests on. Call it inside `kept.use()`.
 */
export async function keepOnBranch(
  { checkout, env, root, agent }: { checkout: Tree; env: Env; root: string; agent: string },
  record: WorktreeRecord,
  listing: Listing,
): Promise<string | undefined> {
  const own = ownUnmerged(checkout.store, record);
  if (joined(own).length === 0) return undefined;
  const named = await branchWith(checkout, own);
  if (named) return named;

  const inSubmodules: [Git, string][] = [];
  const how = {
    ...{ checkout, env, root: checkout.root },
    fileAt: (path: Path): Buffer => onDisk(root, path),
    inSubmodule: (git: Git, commit: string): number => inSubmodules.push([git, commit]),
  };
  const { all: parent } = await commitBase(how, record, listing, await othersWork(checkout, record, listing));
  const files = outcomeOf(record.edits);
  const versionAt = (path: Path): Version => files.get(path) ?? ABSENT;
  const message = `Unmerged work of ${agent}`;
  const commit = await makeCommit({ ...how, parent, paths: pathsOf(own), versionAt, message, identity: DELEG8 });
  const branch = await keptBranch(checkout, agent, record.key);
  for (const [git, made] of inSubmodules) await nameInSubmodule(git, branch, made);
  await checkout.git(["update-ref", `refs/heads/${branch}`, commit]);
  return branch;
}
