import {
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  readlinkSync,
  type Stats,
  writeFileSync,
} from "node:fs";
import { copyFile, symlink } from "node:fs/promises";
import { type Afterwards, idOf, SMALL } from "../changes/kept.ts";
import { settledStamp } from "../changes/scan.ts";
import type { Tree } from "../changes/tree.ts";
import { hasContent, modeOf, partsOf, pathsOf } from "../changes/versions.ts";
import { lstat } from "../files.ts";
import { folderOf, foldersAbove, inWords, onDisk, type Path, toText } from "../git/byte-paths.ts";
import { commitOf, type Entries, entriesOf, SUBMODULE, uncommittedIn } from "../git/repository.ts";
import { paced, serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { Base } from "../store/worktrees.ts";
import { someOf } from "../text.ts";
import { eachSourceFile, keepListing, type Listing } from "./listing.ts";

// The user's checkout, as the worktrees that start from it and merge into it see it.

/** Files that are neither committed nor ignored are copied and committed for each worktree, which could fill the disk. */
const MOST_UNTRACKED_GB = 1;
const UMASK = process.umask();

export interface Taken {
  base: Base;
  listing: Listing;
  /** The versions whose content the commit lacks, which must be pinned. */
  pins: Version[];
}

/** Runs `task` with no merge under way, so that the user's files and the merged pieces agree. */
export function betweenMerges<T>(checkout: Tree, task: () => Promise<T>): Promise<T> {
  return serially(`merge into ${checkout.root}`, task);
}

async function branchOf({ git }: Tree): Promise<string> {
  return toText(await git(["branch", "--show-current"])).trim();
}

/** The user's branch, unless they have left the base's for other code. A new one at the same commit is the same code. */
export async function sameBranch(checkout: Tree, base: Base): Promise<string | undefined> {
  const branch = await branchOf(checkout);
  if (branch === base.branch) return branch;
  const [head, tip] = await Promise.all(
    ["HEAD", `refs/heads/${base.branch}`].map((name) => commitOf(checkout.git, name)),
  );
  return head === base.commit || (tip && head === tip) ? branch : undefined;
}

export async function requireBranch(checkout: Tree, base: Base, edits: Edit[]): Promise<string> {
  const same = await sameBranch(checkout, base);
  if (same !== undefined) return same;
  const [was, is] = [base.branch, await branchOf(checkout)].map((name) =>
    name ? `branch ${name}` : "a detached HEAD",
  );
  throw new Refusal(
    "other_branch",
    `Nothing was changed: the agent started from ${was}, and the checkout is now on ${is}. Switch back and try again, ` +
      `or move the agent here by a sync.${edits.length > 0 ? ` The files concerned: ${inWords(pathsOf(edits))}.` : ""}`,
    base.branch,
    "sync",
  );
}

interface UsersFile {
  path: Path;
  stats: Stats;
  stamp: string;
  /** What the user's HEAD has there, as `MODE ID`. */
  entry: string | undefined;
  copy?: Stats;
}

/** The user's files, and the paths of those that git does not track. */
async function usersFiles(checkout: Tree, committed: Entries): Promise<{ files: UsersFile[]; untracked: Path[] }> {
  const files: UsersFile[] = [];
  await eachSourceFile(checkout, { known: committed }, (path, stats, entry) => {
    files.push({ path, stats, stamp: settledStamp(stats), entry });
  });
  const isInSubmodule = (path: Path): boolean =>
    foldersAbove(path).some((folder) => committed.get(folder)?.startsWith(SUBMODULE));
  const untracked = files.filter(({ path, entry }) => !entry && !isInSubmodule(path));
  if (untracked.reduce((sum, { stats }) => sum + stats.size, 0) <= MOST_UNTRACKED_GB * 2 ** 30)
    return { files, untracked: pathsOf(untracked) };
  const largest = pathsOf(untracked.sort((a, b) => b.stats.size - a.stats.size)).map(toText);
  throw new Refusal(
    "past_limit",
    `Nothing was changed: a worktree takes up to ${MOST_UNTRACKED_GB} GB of files that are neither committed nor ignored, and you ` +
      `have more. The largest are ${someOf(largest, 5)}. Add data to .gitignore or .git/info/exclude, and name it in ` +
      "worktree_copy if agents need it.",
  );
}

/** Gives the version of the copy, so a file that the user saves just now cannot differ from it. */
async function copyInto(root: string, checkout: Tree, file: UsersFile): Promise<Version> {
  const { path, stats } = file;
  const [from, to] = [checkout.file(path), onDisk(root, path)];
  if (!stats.isFile() || stats.size > SMALL) {
    await (stats.isFile()
      ? copyFile(from, to, constants.COPYFILE_FICLONE | constants.COPYFILE_EXCL)
      : symlink(readlinkSync(from, "buffer"), to));
    file.copy = lstat(to);
    return checkout.kept.capture(to);
  }
  const [bytes, descriptor] = [readFileSync(from), openSync(to, "wx", stats.mode & 0o777)];
  try {
    writeFileSync(descriptor, bytes);
    if (stats.mode & (UMASK | 0o7000)) fchmodSync(descriptor, stats.mode);
    file.copy = fstatSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
  return `${modeOf(stats)} ${idOf(bytes)}`;
}

/** Handles the error of taking a path. A file that the user has just deleted, or that is closed to them, is passed over. */
function failed(path: Path): (error: NodeJS.ErrnoException) => void {
  return (error) => {
    if (["ENOENT", "ENOTDIR", "EACCES"].includes(error.code ?? "")) return;
    if (error.code !== "EEXIST") throw error;
    throw new Refusal(
      "setup_failed",
      `The disk of deleg8's home ignores letter case, and cannot tell ${toText(path)} from another of your names. ` +
        "Rename one, or set DELEG8_HOME to a folder on the project's disk.",
      [toText(path)],
    );
  };
}

/**
 * Takes the user's present files as a base: by copying them `into` a new worktree, or by reading those that have changed
 * since an `earlier` one. The caller holds `kept.protect()`, and runs it `betweenMerges`.
 */
export async function takeFiles(
  checkout: Tree,
  { into, earlier }: { into?: string; earlier?: Listing },
): Promise<Taken> {
  const { git, kept, store } = checkout;
  const [commit, branch] = await Promise.all([commitOf(git, "HEAD"), branchOf(checkout)]);
  const [{ files, untracked }, edited] = await Promise.all([
    entriesOf(git, commit).then((committed) => usersFiles(checkout, committed)),
    uncommittedIn(git),
  ]);
  for (const path of untracked) edited.add(path);
  const listing: Listing = new Map();
  const pins: Version[] = [];

  const take = async (file: UsersFile): Promise<void> => {
    const { path, stamp, entry } = file;
    const known = earlier?.get(path);
    const keep = (afterwards?: Afterwards): Promise<Version> =>
      kept.capture(onDisk(into ?? checkout.root, path), afterwards);
    let version =
      stamp && stamp === known?.inCheckout ? known.version : await (into ? copyInto(into, checkout, file) : keep());
    if (!hasContent(version)) return;
    const isInGit = version === entry || partsOf(version).id === partsOf(entry ?? "").id;
    const isWanted = edited.has(path) || (!into && version !== known?.version);
    if ((isWanted || !isInGit) && !kept.has(version)) version = await keep(isWanted ? "changes" : "stays");
    if (!isInGit) pins.push(version);
    listing.set(path, { version, inCheckout: stamp, inWorktree: version === known?.version ? known.inWorktree : "" });
  };
  if (into) {
    const holders = new Set(files.map(({ path }) => folderOf(path)));
    const folders = new Set([...holders].flatMap((folder) => (folder ? [folder, ...foldersAbove(folder)] : [])));
    await paced([...folders].sort(), (path) => Promise.try(mkdirSync, onDisk(into, path)).catch(failed(path)));
  }
  await paced(files, (file) => take(file).catch(failed(file.path)));
  // A file has no stamp while it is fresh, so the copies get theirs last.
  await paced(files, ({ path, copy }) => {
    const listed = copy && listing.get(path);
    if (listed) listed.inWorktree = settledStamp(copy);
  });
  const name = await keepListing(kept, listing);
  const base = {
    listing: name,
    commit,
    branch,
    uncommitted: [...edited],
    merged: store.worktrees.lastMerged(),
    at: Date.now(),
  };
  return { base, listing, pins: [...pins, name] };
}
