import type { Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Version } from "../schemas/edits.ts";
import { cacheFolderOf } from "./ignores.ts";
import { type Tree, walk } from "./tree.ts";
import { isAnyFolder, unread } from "./versions.ts";

// With no watcher, an install is told from a patch by what it leaves: whole packages, and then its own record of them.

/** What a package manager writes when it has finished. */
const RECORD =
  /node_modules\/\.(package-lock\.json|modules\.yaml|pnpm-workspace-state[^/]*|yarn-integrity|yarn-state\.yml)$|\.dist-info\/RECORD$|(^|\/)vendor\/(autoload\.php|composer\/[^/]+\.(php|json))$/;
/** A Node package's folder, which an install replaces whole. */
const PACKAGE = /^(.*\/)?node_modules\/(@[^/]+\/)?[^./@][^/]*/s;

interface Installed {
  /** The `node_modules` or environment that it is in. */
  folder: Path;
  version: Version;
  /** When a file last changed, or a folder was made. No program can set this. */
  changedAt: number;
  isLinked: boolean;
}

export type DependencyScan = Map<Path, Installed>;

/** Looks at each file of a tree's installed dependencies, and reads none. */
export async function scanDependencies(tree: Tree): Promise<DependencyScan> {
  const scan: DependencyScan = new Map();
  await walk(tree.root, "", async (folder, stats) => {
    if (!stats.isDirectory()) return false;
    if ((await tree.kindOf(folder, true)) !== "generated") return true;
    if (!(await tree.dependencyFolder(`${folder}/any`))) return false;
    await walk(tree.root, folder, (path, stats) => {
      if (cacheFolderOf(path) && !RECORD.test(path)) return false;
      const changedAt = stats.isDirectory() ? stats.birthtimeMs : stats.ctimeMs;
      scan.set(path, { folder, version: unread(stats), changedAt, isLinked: stats.isFile() && stats.nlink > 1 });
      return true;
    });
    return false;
  });
  return scan;
}

/** The paths that differ between two scans, and that no install accounts for. */
export async function patchedBetween(from: DependencyScan, to: DependencyScan): Promise<Path[]> {
  const changed = new Set<Path>();
  const foldersLeft = new Set<Path>();
  /** By folder, when its newest record was written. */
  const recordedAt = new Map<Path, number>();
  await paced(from.keys(), (path) => to.has(path) || changed.add(path));
  await paced(to, ([path, { folder, version, changedAt }]) => {
    const earlier = from.get(path);
    // A new folder often gets the inode of the one that it replaces.
    if (earlier?.version !== version || (isAnyFolder(version) && earlier.changedAt !== changedAt)) changed.add(path);
    if (RECORD.test(path)) recordedAt.set(folder, Math.max(changedAt, recordedAt.get(folder) ?? 0));
    foldersLeft.add(folder);
  });
  const isNewOrGone = (path: Path): boolean => changed.has(path) && PACKAGE.exec(path)?.[0] === path;
  const hasInstalled = changed.values().some((path) => RECORD.test(path) || isNewOrGone(path));
  const foldersBefore = new Set(from.values().map(({ folder }) => folder));
  return [...changed].filter((path) => {
    const { folder } = (to.get(path) ?? from.get(path)) as Installed;
    if (RECORD.test(path) || !foldersLeft.has(folder)) return false;
    // Bun keeps no record, and neither does a new environment with nothing in it yet.
    if ((to.get(path)?.changedAt ?? 0) > (recordedAt.get(folder) ?? Infinity)) return true;
    const around = PACKAGE.exec(path)?.[0];
    if (around) return !changed.has(around) || (to.has(path) && around !== path && !to.has(`${around}/package.json`));
    return !hasInstalled && (foldersBefore.has(folder) || folder.endsWith("node_modules"));
  });
}
