import { folded } from "../changes/spelling.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, joined, pathsOf, reversed } from "../changes/versions.ts";
import { inWords, onDisk, type Path, sortedNames, toPath, toText } from "../git/byte-paths.ts";
import type { Git } from "../git/git.ts";
import { commitOf, ignoresCase, isAncestor } from "../git/repository.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import type { WorkEdit, WorktreeRecord } from "../store/worktrees.ts";
import { someOf } from "../text.ts";
import { applyEdits } from "./apply.ts";
import { asInGit, DELEG8, makeCommit } from "./commits.ts";
import { commitBase, othersWork } from "./git-folder.ts";
import type { Listing } from "./listing.ts";
import { outcomeOf, ownUnmerged, piecesOf } from "./work.ts";

export interface CommitRequest {
  branch: string;
  message: string;
}

/** An edit that is not wanted, since it is undone or git ignores its file, is kept off the branch or taken off it. */
export interface BranchEdit extends WorkEdit {
  isWanted: boolean;
}

interface Committed {
  files: string[];
  /** The branch's tip. Empty if there was nothing to commit and the branch does not exist. */
  commit: string;
}

/** For each of these names, how many commits `commitWork` has made with it, up to `tip`. Those with none are left out. */
async function timesIn({ git, store }: Tree, names: Iterable<string>, tip: string): Promise<Map<string, number>> {
  const times = new Map<string, number>();
  for (const [id, rows] of Map.groupBy(store.worktrees.commitsOf(names), ({ id }) => id)) {
    if (await isAncestor(git, id, tip)) for (const { piece } of rows) times.set(piece, (times.get(piece) ?? 0) + 1);
  }
  return times;
}

/**
 * The edits that bring a branch up to date, and the names to store with their commit. A branch has an edit once it has
 * the edit's pieces, unless a commit made an exception of it. A second exception cancels the first.
 */
async function editsFor(checkout: Tree, work: BranchEdit[], tip: string): Promise<{ edits: Edit[]; names: string[] }> {
  const exception = ({ pieces, path }: WorkEdit): string => `${pieces} ${path}`;
  const times = await timesIn(checkout, [...piecesOf(work), ...work.map(exception)], tip);
  const has = (edit: WorkEdit, added?: Set<string>): boolean =>
    edit.pieces.every((piece) => times.has(piece) || added?.has(piece)) !==
    ((times.get(exception(edit)) ?? 0) % 2 === 1);
  const [leaving, arriving] = [
    work.filter((edit) => !edit.isWanted && has(edit)),
    work.filter((edit) => edit.isWanted && !has(edit)),
  ];
  const added = piecesOf(arriving);
  const exceptions = work.filter((edit) => has(edit, added) !== edit.isWanted).map(exception);
  return { edits: [...leaving.reverse().map(reversed), ...arriving], names: [...added, ...exceptions] };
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
  const names = (await ignoresCase(git))
    ? await git(["for-each-ref", "--format=%(refname:strip=2)", "refs/heads"])
    : "";
  const twin = names.split("\n").find((name) => name !== toPath(branch) && folded(name) === folded(toPath(branch)));
  if (twin) {
    const cause = `branch: this disk cannot tell ${branch} from ${toText(twin)}. Spell it the same way, or name another.`;
    throw new Refusal("invalid_input", cause, branch);
  }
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

/**
 * Commits an agent's edits alone, on the branch's tip or else the user's HEAD. `accept` is shown the commit before the
 * branch moves, and rejects to refuse it.
 */
export async function commitWork(
  checkout: Tree,
  env: Env,
  key: string,
  work: BranchEdit[],
  { branch, message }: CommitRequest,
  accept?: (commit: string) => Promise<void>,
): Promise<Committed> {
  const { git, store } = checkout;
  const ref = `refs/heads/${branch}`;
  await requireFreeBranch(git, branch);
  const [tip, head, identity] = await Promise.all([commitOf(git, ref), commitOf(git, "HEAD"), usersIdentity(git, env)]);
  const parent = tip || head;
  const { edits: fresh, names } = await editsFor(checkout, work, parent);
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
    isSigned: (await git(["config", "--type=bool", "commit.gpgSign"], { answers: [1] })).trim() === "true",
    inSubmodule: (inner, made) => inSubmodules.push([inner, made]),
  });
  if (conflicts.length > 0) {
    const others = tip ? await othersCommits(checkout, key, branch, head, conflicts) : [];
    const why =
      others.length > 0
        ? `conflicts with ${someOf(others, 5)} on ${branch}, in: ${inWords(conflicts)}. Give it a branch of its own, or have it redo that part.`
        : `depends on edits that ${tip ? branch : "your HEAD"} lacks, or conflicts with it, in: ${inWords(conflicts)}. ` +
          "Commit your own edits to those files first, or merge without branch.";
    throw new Refusal("conflict", `Nothing was committed, because the work ${why}`, conflicts.map(toText));
  }
  if (changed.length === 0 || commit === parent) return { files: [], commit: tip };
  if (accept) await accept(commit).then(() => requireFreeBranch(git, branch));
  for (const [inner, made] of inSubmodules) await nameInSubmodule(inner, branch, made);
  // It counts only once a branch holds the commit, so a crash just after this does no harm.
  store.atomically(() => store.worktrees.markCommitted(key, names, commit, branch));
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

/** The branch of the user's naming that holds a worktree's unmerged work, but for ignored files, if there is one. */
export async function branchWithWork(checkout: Tree, record: WorktreeRecord): Promise<string | undefined> {
  const own = ownUnmerged(checkout.store, record);
  if (joined(own).length === 0) return undefined;
  const pieces = piecesOf(own);
  for (const branch of new Set(checkout.store.worktrees.commitsOf(pieces).map(({ branch }) => branch))) {
    if ((await timesIn(checkout, pieces, `refs/heads/${branch}`)).size === pieces.size) return branch;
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
 * Makes a branch of the unmerged work of an agent that is being removed, if it has any. It cannot conflict, since it
 * has all that the work rests on.
 */
export async function keepOnBranch(
  { checkout, env, root, agent }: { checkout: Tree; env: Env; root: string; agent: string },
  record: WorktreeRecord,
  listing: Listing,
): Promise<string | undefined> {
  const own = ownUnmerged(checkout.store, record);
  if (joined(own).length === 0) return undefined;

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
