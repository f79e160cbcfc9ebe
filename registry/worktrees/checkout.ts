import { chmodSync, constants, mkdirSync, readFileSync, readlinkSync, type Stats, writeFileSync } from "node:fs";
import { copyFile, symlink } from "node:fs/promises";
import { idOf, SMALL } from "../changes/kept.ts";
import { settledStamp } from "../changes/scan.ts";
import type { Tree } from "../changes/tree.ts";
import { hasContent, modeOf, partsOf, pathsOf } from "../changes/versions.ts";
import { look } from "../files.ts";
import { folderOf, foldersAbove, inWords, onDisk, type Path, toText } from "../git/paths.ts";
import { commitOf, type Entries, entriesOf, SUBMODULE, uncommittedIn } from "../git/repository.ts";
import { paced, serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { Base } from "../store/worktrees.ts";
import { eachSourceFile, hasStamp, keepListing, type Listing } from "./listing.ts";

// The user's checkout, as the worktrees that start from it and merge into it see it.

/** Files that are neither committed nor ignored are taken smallest first, up to this much. The rest is data. */
const MOST_NEW_BYTES = 256 * 2 ** 20;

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
    `Nothing was changed: the agent started from ${was}, and the checkout is now on ${is}. Switch back and try again, ` +
      `or move the agent here by a send with sync: true.${edits.length > 0 ? ` The files concerned: ${inWords(pathsOf(edits))}.` : ""}`,
  );
}

function isTracked(committed: Entries, path: Path): boolean {
  return committed.has(path) || foldersAbove(path).some((folder) => committed.get(folder)?.startsWith(SUBMODULE));
}

async function usersFiles(checkout: Tree, committed: Entries): Promise<Map<Path, { stats: Stats; stamp: string }>> {
  const files = new Map<Path, { stats: Stats; stamp: string }>();
  const untracked: [Path, number][] = [];
  await eachSourceFile(checkout, { isKnown: (path) => committed.has(path), opens: false }, (path, stats) => {
    files.set(path, { stats, stamp: settledStamp(stats) });
    if (!isTracked(committed, path)) untracked.push([path, stats.size]);
  });
  let bytes = 0;
  for (const [path, size] of untracked.sort(([, a], [, b]) => a - b)) {
    bytes += size;
    if (bytes > MOST_NEW_BYTES) files.delete(path);
  }
  return files;
}

/**
 * Gives the function that puts a file of the user's into an empty worktree. That gives the version of the copy, so a file
 * that the user saves just now cannot differ from it.
 */
function copier(checkout: Tree, root: string): (path: Path, stats: Stats) => Promise<Version> | Version {
  const [folders, umask] = [new Set([""]), process.umask()];
  return (path, stats) => {
    const [from, to, folder] = [checkout.file(path), onDisk(root, path), folderOf(path)];
    if (!folders.has(folder)) mkdirSync(onDisk(root, folder), { recursive: true });
    folders.add(folder);
    if (stats.isFile() && stats.size <= SMALL) {
      const bytes = readFileSync(from);
      writeFileSync(to, bytes, { mode: stats.mode & 0o777 });
      if (stats.mode & (umask | 0o7000)) chmodSync(to, stats.mode);
      return `${modeOf(stats)} ${idOf(bytes)}`;
    }
    const copying = stats.isFile()
      ? copyFile(from, to, constants.COPYFILE_FICLONE)
      : symlink(readlinkSync(from, "buffer"), to);
    return copying.then(() => checkout.kept.capture(to));
  };
}

/** A file that the user has just deleted, or that is closed to them, is not among their files. */
function ifUnreadable(error: NodeJS.ErrnoException): undefined {
  if (!["ENOENT", "ENOTDIR", "EACCES"].includes(error.code ?? "")) throw error;
}

/**
 * Takes the user's present files as a base: by copying them `into` a new worktree, or by reading those that have changed
 * since an `earlier` one. Call it inside `kept.use()` and `betweenMerges`.
 */
export async function takeFiles(checkout: Tree, how: { into: string } | { earlier: Listing }): Promise<Taken> {
  const { git, kept, store } = checkout;
  const [commit, branch] = await Promise.all([commitOf(git, "HEAD"), branchOf(checkout)]);
  const committed = await entriesOf(git, commit);
  const [files, edited] = await Promise.all([usersFiles(checkout, committed), uncommittedIn(git)]);
  const copy = "into" in how ? copier(checkout, how.into) : undefined;
  const listing: Listing = new Map();
  const pins: Version[] = [];

  const take = async (path: Path, stats: Stats, inCheckout: string): Promise<void> => {
    const known = "earlier" in how ? how.earlier.get(path) : undefined;
    const isKnown = known && hasStamp(stats, known.inCheckout);
    const file = (): Buffer => onDisk("into" in how ? how.into : checkout.root, path);
    let version = isKnown ? known.version : await (copy ? copy(path, stats) : kept.capture(file()));
    if (!hasContent(version)) return;
    if (!isTracked(committed, path)) edited.add(path);
    const isInGit = partsOf(version).id === partsOf(committed.get(path) ?? "").id;
    const isWanted = edited.has(path) || (!copy && version !== known?.version);
    if ((isWanted || !isInGit) && !kept.has(version))
      version = await kept.capture(file(), isWanted ? "changes" : "stays");
    if (!isInGit) pins.push(version);
    listing.set(path, { version, inCheckout, inWorktree: version === known?.version ? known.inWorktree : "" });
  };
  await paced(files, ([path, { stats, stamp }]) => take(path, stats, stamp).catch(ifUnreadable));
  if ("into" in how) {
    await paced(listing, ([path, file]) => {
      const stats = look(onDisk(how.into, path));
      file.inWorktree = stats ? settledStamp(stats) : "";
    });
  }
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
