import { constants } from "node:fs";
import { chmod, copyFile, mkdir, readFile, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { folderOf, foldersAbove, onDisk, type Path } from "../git/paths.ts";
import { asRecords, type Git, gitIn, records } from "../git/run.ts";
import { paced, serially } from "../pace.ts";
import { Disk } from "./disk.ts";
import { ABSENT, pathsOf } from "./edits.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

const SUBMODULE = "160000";
const IDENTITY = {
  GIT_AUTHOR_NAME: "deleg8",
  GIT_AUTHOR_EMAIL: "deleg8@localhost",
  GIT_COMMITTER_NAME: "deleg8",
  GIT_COMMITTER_EMAIL: "deleg8@localhost",
};

/** Names the git folder outright, because the `.git` file in a worktree is within an agent's reach. */
export function worktreeGit(vault: Vault, root: string, gitFolder: string): Git {
  return gitIn(root, vault.env, { GIT_DIR: gitFolder, GIT_WORK_TREE: root });
}

async function headOf(git: Git): Promise<string> {
  return (await git(["rev-parse", "--quiet", "--verify", "HEAD"], { answers: [1] })).trim();
}

async function commitTree(git: Git, tree: string, parent: string, message: string): Promise<string> {
  const args = ["commit-tree", "--no-gpg-sign", "-m", message, ...(parent ? ["-p", parent] : []), tree];
  return (await git(args, { env: IDENTITY })).trim();
}

/** Commits these paths as they are on disk, through the user's filters. Gives HEAD if that changes nothing. */
export async function commit(git: Git, root: string, paths: Path[], message: string): Promise<string> {
  const [disk, present, gone] = [new Disk(root), [] as Path[], [] as Path[]];
  await paced(new Set(paths), (path) => (disk.file(path) ? present : gone).push(path));
  if (gone.length > 0) await git(["update-index", "--force-remove", "-z", "--stdin"], { input: asRecords(gone) });
  await git(["update-index", "--add", "--replace", "-z", "--stdin"], { input: asRecords(present) });
  const [tree, current] = await Promise.all([git(["write-tree"]), git(["rev-parse", "HEAD", "HEAD^{tree}"])]);
  const [head = "", headTree] = current.split("\n");
  return tree.trim() === headTree ? head : commitTree(git, tree.trim(), head, message);
}

/** Makes these paths part of a worktree's HEAD, so that `git status` and `git diff` there show only the agent's work. */
export async function adopt(git: Git, root: string, paths: Path[], message: string): Promise<void> {
  if (paths.length > 0) await git(["update-ref", "--no-deref", "HEAD", await commit(git, root, paths, message)]);
}

/** Registers an empty worktree at the user's HEAD. Gives its git folder and that commit. */
export async function addWorktree(vault: Vault, root: string): Promise<{ gitFolder: string; head: string }> {
  const git = vault.projectGit;
  const head = (await headOf(git)) || (await commitTree(git, (await git(["mktree"])).trim(), "", "Empty start"));
  // Git fails on meeting another worktree that is half made.
  await serially(vault.project.root, () => git(["worktree", "add", "--detach", "--no-checkout", root, head]));
  const link = await readFile(join(root, ".git"), "utf8");
  return { gitFolder: resolve(root, link.slice("gitdir: ".length, -1)), head };
}

export async function removeWorktree(vault: Vault, root: string): Promise<void> {
  const remove = (): Promise<void> => rm(root, { recursive: true, force: true, maxRetries: 3 });
  await remove().catch(async () => {
    // Some tools, such as Go, make their folders read-only.
    await Bun.$`/usr/bin/find ${root} -type d ! -perm -700 -exec /bin/chmod u+rwx {} ${";"}`.nothrow().quiet();
    await remove();
  });
  // It fails if the worktree was never registered, or the project is gone.
  await serially(vault.project.root, () => vault.projectGit(["worktree", "remove", "-f", "-f", root])).catch(() => {});
}

/** Fills a new worktree with the user's files, byte for byte, and commits those that differ from `head`. */
export async function populate(tree: Tree, gitFolder: string, head: string, start: Snapshot): Promise<void> {
  const { vault, root } = tree;
  const git = worktreeGit(vault, root, gitFolder);
  const [differences] = await Promise.all([vault.compare(head, start.tree), tree.fill(start)]);
  for (const [path, mode] of start.modes) await chmod(onDisk(root, path), Number.parseInt(mode, 8) & 0o777);
  // This index knows the files' times, which spares git from reading them all again.
  await copyFile(tree.index, join(gitFolder, "index"));
  if (differences.length === 0) return;
  const input = vault.indexInfo(differences.map(({ path, before }) => [path, before]));
  await git(["update-index", "-z", "--index-info"], { input });

  const lacking = differences.filter(({ after }) => after === ABSENT);
  const submodules = new Set(pathsOf(lacking.filter(({ before }) => before.startsWith(SUBMODULE))));
  for (const path of submodules) await mkdir(onDisk(root, path), { recursive: true });
  const leftOut = new Set(start.leftOut.map(([path]) => path));
  for (const path of pathsOf(lacking).filter((path) => leftOut.has(path))) {
    await mkdir(onDisk(root, folderOf(path)), { recursive: true });
    await copyFile(onDisk(vault.project.root, path), onDisk(root, path), constants.COPYFILE_FICLONE);
  }
  const flagged = lacking.length > 0 ? records(await vault.projectGit(["ls-files", "-z", "-t"])) : [];
  const skipped = new Set(flagged.filter((entry) => entry[0] === "S").map((entry) => entry.slice(2)));
  const sparse = skipped.intersection(new Set(pathsOf(lacking)));
  if (sparse.size > 0)
    await git(["update-index", "--skip-worktree", "-z", "--stdin"], { input: asRecords([...sparse]) });

  const inSubmodule = (path: Path): boolean => [path, ...foldersAbove(path)].some((step) => submodules.has(step));
  const uncommitted = pathsOf(differences).filter((path) => !sparse.has(path) && !inSubmodule(path));
  await adopt(git, root, uncommitted, "Uncommitted files at the agent's start");
}
