import { existsSync, lstatSync } from "node:fs";
import { chmod, cp, mkdir, rename } from "node:fs/promises";
import { join } from "node:path";
import type { Journal } from "../changes/journal.ts";
import { type Tree, walk } from "../changes/tree.ts";
import { joined, pathsOf } from "../changes/versions.ts";
import { folderOf, foldersAbove, onDisk, type Path, toPath, toText } from "../git/byte-paths.ts";
import { gitIn, records } from "../git/git.ts";
import { gitFolders } from "../git/project.ts";
import { lackingIn } from "../git/repository.ts";
import { asideFolder, type Env, type Home } from "../schemas/home.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { succeeds } from "../waiting.ts";
import { keptBranch } from "./branches.ts";
import { copyInto } from "./folders.ts";
import { gitFolderOf } from "./git-folder.ts";
import { unmerged } from "./work.ts";

// What an agent made in a worktree that is no part of its work, and that would go with the worktree.

const lines = (output: string): string[] => output.split("\n").filter(Boolean);

/** By name, the stashes and the branches whose commits exist nowhere else and never led to the worktree's files. */
async function sideCommits(checkout: Tree, root: string, env: Env): Promise<[name: string, commit: string][]> {
  const git = gitIn(root, env, { GIT_DIR: gitFolderOf(root) });
  const refs = lines(
    toText(await git(["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/stash"])),
  );
  const tips = refs.map((line) => line.split(" ") as [string, string]);
  const lacking = new Set(
    await lackingIn(
      checkout.git,
      tips.map(([commit]) => commit),
    ),
  );
  // A removal that a crash cut may have copied a commit already.
  const isOwn = (commit: string): boolean =>
    lacking.has(commit) || existsSync(join(gitFolderOf(root), "objects", commit.slice(0, 2), commit.slice(2)));
  const found: [string, string][] = [];
  for (const [commit, ref] of tips.filter(([commit]) => isOwn(commit))) {
    const elsewhere = ["--not", "HEAD", "--remotes", "--glob=refs/deleg8"];
    if (ref === "refs/stash") {
      const stashes = lines(await git(["rev-list", "--walk-reflogs", ref]));
      found.push(...stashes.map((stash, index): [string, string] => [`stash-${index}`, stash]));
    } else if (await git(["rev-list", "-1", "--ignore-missing", commit, ...elsewhere]))
      found.push([`branch-${ref.slice("refs/heads/".length)}`, commit]);
  }
  return found;
}

/** Makes each stash and side branch of a worktree's repository a branch of the user's. Gives their names. */
export async function keepSideCommits(
  { checkout, env, root, agent }: { checkout: Tree; env: Env; root: string; agent: string },
  key: string,
): Promise<string[]> {
  // A repository that git cannot read, as when the project is gone, has nothing to give.
  const commits = await sideCommits(checkout, root, env).catch(() => []);
  if (commits.length === 0) return [];
  const start = await keptBranch(checkout, agent, key);
  const specs = commits.map(([name, commit]) => `+${commit}:refs/heads/${start}-${name}`);
  const only = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"];
  const settings = ["protocol.version=2", "protocol.file.allow=always"].flatMap((setting) => ["-c", setting]);
  await checkout.git([...settings, "fetch", ...only, gitFolderOf(root), ...specs]);
  const [from, to] = [gitFolderOf(root), gitFolders(checkout.root)[1] ?? ""].map((folder) =>
    join(folder, "lfs", "objects"),
  ) as [string, string];
  if (existsSync(from))
    await cp(from, to, { recursive: true, force: false, filter: (file) => !lstatSync(file).isSymbolicLink() });
  return commits.map(([name]) => `${start}-${name}`);
}

export function ignoredFolder(home: Home, key: string): string {
  return join(asideFolder(home, key), "ignored");
}

/**
 * A worktree's ignored files, but for those in folders that only a tool would name so: those that were `written` since
 * its set-up, and those that it was `given`. Their times tell, since the journal leaves out what commands build.
 */
export async function ignoredFiles(
  journal: Journal,
  { readyAt = 0, dependencies = {} }: WorktreeRecord,
): Promise<{ written: Path[]; given: Path[] }> {
  const { tree } = journal;
  const recorded = new Set(pathsOf(joined(await journal.entries())));
  const copiedAt = new Map(Object.entries(dependencies).map(([path, { copiedAt }]) => [toPath(path), copiedAt]));
  const tracked = new Set(records(await tree.git(["ls-files", "-z"])));
  const found = { written: [] as Path[], given: [] as Path[] };
  tree.ignores.clearCache();
  await walk(tree.root, "", async (path, stats) => {
    const kind = tracked.has(path) ? "source" : await tree.kindOf(path, stats.isDirectory());
    if (kind === "generated") return false;
    if (kind === "source" || !(stats.isFile() || stats.isSymbolicLink())) return true;
    const givenAt = Math.max(readyAt, ...[path, ...foldersAbove(path)].map((each) => copiedAt.get(each) ?? 0));
    found[recorded.has(path) || stats.ctimeMs >= givenAt ? "written" : "given"].push(path);
    return true;
  });
  return found;
}

/** The ignored files that the agent wrote and a merge does not deliver. One `toBranch` delivers none. */
export async function leftBehind(journal: Journal, record: WorktreeRecord, toBranch: boolean): Promise<Path[]> {
  const delivered = new Set(pathsOf(record.edits));
  if (toBranch) for (const { path } of unmerged(journal.tree.store, record.edits)) delivered.delete(path);
  return (await ignoredFiles(journal, record)).written.filter((path) => !delivered.has(path));
}

/** Sets aside what is left behind. It may be repeated, since a file that is part of the work is copied and stays. */
export async function keepIgnoredFiles(journal: Journal, record: WorktreeRecord, toBranch: boolean): Promise<void> {
  const { tree } = journal;
  const [folder, work] = [ignoredFolder(tree.home, record.key), new Set(pathsOf(record.edits))];
  for (const path of await leftBehind(journal, record, toBranch)) {
    await mkdir(onDisk(folder, folderOf(path)), { recursive: true });
    // Nothing can be moved out of a folder that the agent has made read-only.
    await succeeds(chmod(tree.file(folderOf(path)), 0o755));
    if (work.has(path)) await copyInto([join(tree.root, toText(path))], join(folder, toText(path)));
    else await rename(tree.file(path), onDisk(folder, path));
  }
}
