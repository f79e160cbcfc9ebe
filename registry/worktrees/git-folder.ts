import { existsSync, statSync } from "node:fs";
import { mkdir, rename, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { ABSENT } from "../changes/versions.ts";
import { lstat, readText, writeWhole } from "../files.ts";
import { onDisk, type Path } from "../git/byte-paths.ts";
import { asRecords, gitIn } from "../git/git.ts";
import { type IndexEntry, indexOf } from "../git/index-file.ts";
import { gitFolders } from "../git/project.ts";
import { entriesOf, SUBMODULE } from "../git/repository.ts";
import { paced } from "../pace.ts";
import type { Version } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import type { WorkEdit } from "../store/worktrees.ts";
import { succeeds } from "../waiting.ts";
import { applyEdit } from "./apply.ts";
import { DELEG8, makeCommit, type NewCommit } from "./commits.ts";
import { removeFolder } from "./folders.ts";
import { type Listing, statsIn, versionIn } from "./listing.ts";
import { outcomeOf, ownUnmerged, type Work } from "./work.ts";

// Each worktree has a repository of its own, which borrows the user's objects and settings. The agent may use it freely,
// since the record of its work does not depend on it.

/** Through these, a git that runs outside the sandbox could be made to run a program. An agent must not write them. */
export const GIT_SETTINGS: string[] = [
  "config",
  "commondir",
  "hooks",
  "info",
  "modules",
  "git-crypt",
  "objects/info/alternates",
];
/** What a worktree's HEAD is compared with to see the work of the agents that it comes after. */
export const BEFORE = "deleg8/before";

export function gitFolderOf(root: string): string {
  return `${root}.git`;
}

/** In the user's repository. It keeps a base's commit from `git gc` if the user rewrites their branch. */
export function baseRef(key: string): string {
  return `refs/deleg8/base/${key}`;
}

/** The draft lies in the git folder, since a crash would leave one in the worktree as the agent's work. */
export async function writeGitFile(root: string): Promise<void> {
  const [file, folder] = [join(root, ".git"), gitFolderOf(root)];
  if (readText(file) === `gitdir: ${folder}\n`) return;
  if (lstat(file)?.isDirectory()) await rename(file, join(folder, `replaced-${Date.now()}`));
  await writeWhole(join(folder, "git-file"), `gitdir: ${folder}\n`);
  await rename(join(folder, "git-file"), file);
}

/** Makes a worktree's git folder, or points it at a checkout that has moved. */
export async function linkGitFolder(checkout: Tree, root: string): Promise<void> {
  const [folder, [own = "", common = ""]] = [gitFolderOf(root), gitFolders(checkout.root)];
  const isNew = !existsSync(join(folder, "HEAD"));
  const [format, refs] = await Promise.all([
    checkout.git(["rev-parse", "--show-object-format"]),
    isNew
      ? checkout.git(["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"])
      : "",
  ]);
  const config = [
    `[include]\npath = "${join(common, "config").replace(/["\\]/g, "\\$&")}"`,
    "[core]\nrepositoryFormatVersion = 1\nbare = false\nhooksPath = /dev/null\nfsmonitor = false\nsparseCheckout = false\nlooseCompression = 0",
    `[extensions]\nobjectFormat = ${format.trim()}`,
    `[user]\nname = ${DELEG8.GIT_AUTHOR_NAME}\nemail = ${DELEG8.GIT_AUTHOR_EMAIL}`,
    "[commit]\ngpgSign = false\n[tag]\ngpgSign = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[lfs]\nstorage = lfs\n",
  ];
  const files = {
    config: config.join("\n"),
    commondir: ".\n",
    "objects/info/alternates": `${join(common, "objects")}\n`,
    "info/exclude": readText(join(common, "info/exclude")),
    "info/attributes": readText(join(common, "info/attributes")),
    ...(existsSync(join(common, "shallow")) && { shallow: readText(join(common, "shallow")) }),
    ...(isNew && { "packed-refs": Buffer.from(refs, "latin1"), HEAD: "ref: refs/heads/unborn\n" }),
  };
  for (const name of ["refs", "hooks", "modules", "lfs", "info", "objects/info"])
    await mkdir(join(folder, name), { recursive: true });
  for (const [name, content] of Object.entries(files)) await writeWhole(join(folder, name), content);
  await rm(join(folder, "git-crypt"), { force: true });
  if (existsSync(join(own, "git-crypt"))) await symlink(join(own, "git-crypt"), join(folder, "git-crypt"));
  await mkdir(root, { recursive: true });
  await writeGitFile(root);
}

/** Clears a repository that git can no longer read. Gives whether it did, after which its HEAD must be moved. */
export async function resetIfDamaged(checkout: Tree, root: string, env: Env): Promise<boolean> {
  await writeGitFile(root).catch(() => {});
  if (await succeeds(gitIn(root, env, { GIT_DIR: gitFolderOf(root) })(["ls-files", ".git"]))) return false;
  for (const name of ["HEAD", "index", "packed-refs", "refs"]) await removeFolder(join(gitFolderOf(root), name));
  await linkGitFolder(checkout, root);
  return true;
}

/** The files that other agents' work and merged work have changed, as they would be without the agent's own edits. */
export async function othersWork(checkout: Tree, record: Work, listing: Listing): Promise<Map<Path, Version>> {
  const own = new Set(ownUnmerged(checkout.store, record));
  const files = new Map<Path, Version>();
  const isOthers = (edit: WorkEdit): boolean => edit.pieces.length > 0 && !own.has(edit) && !edit.tried;
  for (const edit of record.edits.filter(isOthers)) {
    const present = files.get(edit.path) ?? versionIn(listing, edit.path);
    files.set(edit.path, (await applyEdit(checkout, present, edit)) ?? present);
  }
  return files;
}

/** Commits all that an agent's own work rests on: the user's uncommitted files, and then the `others`' work. */
export async function commitBase(
  how: Pick<NewCommit, "checkout" | "env" | "root" | "fileAt" | "inSubmodule">,
  { base }: Work,
  listing: Listing,
  others: Map<Path, Version>,
): Promise<{ users: string; all: string }> {
  const commit = (
    parent: string,
    paths: Path[],
    versionAt: (path: Path) => Version,
    message: string,
  ): Promise<string> => makeCommit({ ...how, parent, paths, versionAt, message, identity: DELEG8 });
  const users = await commit(base.commit, base.uncommitted, (path) => versionIn(listing, path), "Uncommitted files");
  return { users, all: await commit(users, [...others.keys()], (path) => others.get(path) ?? ABSENT, "Earlier work") };
}

/** Moves a worktree's HEAD and index, so that `git status` there shows only the agent's own unmerged work. */
export async function moveHead(checkout: Tree, root: string, env: Env, record: Work, listing: Listing): Promise<void> {
  const folder = gitFolderOf(root);
  // The `.git` file may have been replaced, by an agent with full access or by the user.
  await writeGitFile(root);
  const git = gitIn(root, env);
  const others = await othersWork(checkout, record, listing);
  const { users, all } = await commitBase({ checkout, env, root }, record, listing, others);
  const [edited, entries, absent] = [outcomeOf(record.edits), [] as IndexEntry[], [] as Path[]];
  await paced(await entriesOf(git, all), ([path, entry]) => {
    const file = listing.get(path);
    entries.push({ path, entry, stats: file && !edited.has(path) ? statsIn(file.inWorktree) : {} });
    if (entry.startsWith(SUBMODULE)) return mkdir(onDisk(root, path), { recursive: true }).catch(() => {});
    // The disk may know the file by another spelling.
    return file || edited.has(path) || lstat(onDisk(root, path)) || absent.push(path);
  });
  // The agent's commits up to here have gone into its files, so a branch that it leaves at one needs no keeping.
  if (existsSync(join(folder, "index")))
    await succeeds(git(["update-ref", `refs/deleg8/left/${crypto.randomUUID()}`, "HEAD"]));
  for (const name of ["index.lock", "MERGE_HEAD"]) await rm(join(folder, name), { force: true });
  await writeWhole(join(folder, "index"), await indexOf(entries, all.length, statSync(root)));
  // A sparse checkout lacks them, and so does the worktree.
  if (absent.length > 0) await git(["update-index", "--skip-worktree", "-z", "--stdin"], { input: asRecords(absent) });
  const before = users === all ? record.base.commit || users : users;
  await git(["update-ref", "--no-deref", "--stdin"], {
    input: `update HEAD ${all}\nupdate refs/${BEFORE} ${before}\n`,
  });
}
