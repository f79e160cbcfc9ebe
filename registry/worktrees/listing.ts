import { join, relative } from "node:path";
import { foldersAbove, type Path, toPath, toText } from "../git/paths.ts";
import { type Git, records } from "../git/run.ts";
import { paced } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { type Disk, LARGEST_FILE } from "./disk.ts";
import type { Vault } from "./vault.ts";

const MOST_NEW_FILES = 10_000;
const MOST_NEW_BYTES = 256 * 2 ** 20;
const MOST_LOOSE_FILES = 100;
const LARGEST_LOOSE_FILE = 2 ** 18;
/** Files that compilers and linters write beside the source. */
export const BY_PRODUCT = /\.(tsbuildinfo|eslintcache|stylelintcache|coverage|pyc|class|o|d)$/;
const RUNNING_STATE = /\.(log|pid|lock|sw[op]|DS_Store|(db|sqlite3?)(-\w+)?)$/;
/** Where `undo` and `merge` keep files on their way in and out. */
export const STAGING = ".deleg8-staging";

interface Listing {
  tracked: Path[];
  untracked: Path[];
}

/** The files that are not ignored, by the rules of `git`. A nested repository or a submodule is one entry. */
export async function listFiles(git: Git): Promise<Listing> {
  const listing: Listing = { tracked: [], untracked: [] };
  const output = await git(["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", `-x/${STAGING}`]);
  for (const entry of records(output)) {
    if (entry[0] === "?") listing.untracked.push(entry.slice(2, entry.endsWith("/") ? -1 : undefined));
    else listing.tracked.push(entry.slice(2));
  }
  return listing;
}

/** The files in a nested repository or a submodule, found without reading its settings, which an agent may write. */
export async function listNested(vault: Vault, disk: Disk, folder: Path): Promise<Path[]> {
  if (toPath(toText(folder)) !== folder) return [];
  const { untracked } = await listFiles(vault.gitOn(join(disk.root, toText(folder))));
  const files: Path[][] = [];
  for (const name of untracked) {
    const path = `${folder}/${name}`;
    files.push(disk.folder(path) ? await listNested(vault, disk, path) : [path]);
  }
  return files.flat();
}

/** deleg8's home can lie inside a project, as when the project is the user's home folder. */
export function outsideHome(vault: Vault, root: string, paths: Path[]): Path[] {
  const home = toPath(relative(root, vault.home.root));
  return paths.filter((path) => !isWithin(path, home));
}

/**
 * Groups new files by their topmost folder that holds no known file, else by the folder that they lie in, and
 * gives the groups that are too large for a snapshot.
 */
export async function oversized(disk: Disk, fresh: Path[], known: Iterable<Path>): Promise<Map<Path, Path[]>> {
  const sizeOf = async (paths: Path[]): Promise<number> => {
    let bytes = 0;
    await paced(paths, (path) => {
      const size = disk.file(path)?.size ?? 0;
      if (size <= LARGEST_FILE) bytes += size;
    });
    return bytes;
  };
  const tooLarge = async (paths: Path[]): Promise<boolean> =>
    paths.length > MOST_NEW_FILES || (await sizeOf(paths)) > MOST_NEW_BYTES;
  if (!(await tooLarge(fresh))) return new Map();

  const knownFolders = new Set<Path>();
  await paced(known, (path) => {
    for (const folder of foldersAbove(path)) knownFolders.add(folder);
  });
  const groups = new Map<Path, Path[]>();
  await paced(fresh, (path) => {
    const folders = foldersAbove(path);
    const group = folders.findLast((folder) => !knownFolders.has(folder)) ?? folders[0] ?? "";
    groups.getOrInsert(group, []).push(path);
  });
  for (const [folder, paths] of groups) if (!(await tooLarge(paths))) groups.delete(folder);
  return groups;
}

/** The small ignored files that lie outside ignored folders and look made by hand, such as `.env`. Topmost first. */
export async function listLoose(git: Git, disk: Disk): Promise<Path[]> {
  const ignored = records(await git(["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]));
  const names = ignored.filter((path) => !path.endsWith("/") && !BY_PRODUCT.test(path) && !RUNNING_STATE.test(path));
  return names
    .sort((a, b) => foldersAbove(a).length - foldersAbove(b).length)
    .slice(0, MOST_LOOSE_FILES)
    .filter((path) => {
      const stats = disk.file(path);
      return stats && stats.size <= LARGEST_LOOSE_FILE && !(stats.mode & 0o100);
    });
}
