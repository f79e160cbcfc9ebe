import { folded } from "../changes/spelling.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, joined, pathsOf } from "../changes/versions.ts";
import { onDisk, type Path, toPath, toText } from "../git/byte-paths.ts";
import { type Git, records } from "../git/git.ts";
import { commitOf, ignoresCase, isAncestor } from "../git/repository.ts";
import { Refusal } from "../refusal.ts";
import type { Version } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { DELEG8, makeCommit } from "./commits.ts";
import { commitBase, othersWork } from "./git-folder.ts";
import type { Listing } from "./listing.ts";
import { outcomeOf, ownUnmerged, piecesOf } from "./work.ts";

/** For each of these names, how many commits have been made with it, up to `tip`. Those with none are left out. */
export async function timesIn(
  { git, store }: Tree,
  names: Iterable<string>,
  tip: string,
): Promise<Map<string, number>> {
  const times = new Map<string, number>();
  for (const [id, rows] of Map.groupBy(store.worktrees.commitsOf(names), ({ id }) => id)) {
    if (await isAncestor(git, id, tip)) for (const { piece } of rows) times.set(piece, (times.get(piece) ?? 0) + 1);
  }
  return times;
}

export async function requireFreeBranch(git: Git, branch: string): Promise<void> {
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

/** The tree of a merge of two commits. Where they conflict, its markers have their ids. */
export async function mergedTree(git: Git, tip: string, base: string): Promise<string> {
  return (await git(["merge-tree", "--write-tree", tip, base], { answers: [1] })).split("\n")[0] as string;
}

/** The files, but for submodules, in which two commits or trees differ. */
export async function pathsBetween(git: Git, from: string, to: string): Promise<Path[]> {
  return records(await git(["diff-tree", "-r", "-z", "--name-only", "--ignore-submodules", from, to]));
}

/** A submodule gets a branch of the same name, unless it has one with other commits. */
export async function nameInSubmodule(git: Git, branch: string, commit: string): Promise<void> {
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

/** The keys of the agents whose commits a branch has at `tip` beyond `start`, oldest first. `start` may be empty. */
export async function committersBetween(
  { git, store }: Tree,
  branch: string,
  start: string,
  tip: string,
): Promise<string[]> {
  const committers = store.worktrees.committersOn(branch);
  const commits = await git(["rev-list", "--reverse", tip, ...(start ? [`^${start}`] : [])]);
  return commits.split("\n").flatMap((id) => committers.get(id) ?? []);
}
