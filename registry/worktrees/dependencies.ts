import { existsSync, readFileSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { copyFile, mkdir, rename, utimes } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { basename, dirname, join, relative, resolve } from "node:path";
import { lstat, namesIn } from "../files.ts";
import { foldersAbove } from "../git/byte-paths.ts";
import { gitIn, textRecords } from "../git/git.ts";
import { submodulesOf } from "../git/repository.ts";
import { inParallel, paced } from "../pace.ts";
import { isWithin, realPath } from "../paths.ts";
import type { Env } from "../schemas/home.ts";
import type { DependencyCopy } from "../store/worktrees.ts";
import { copyInto, runFileTool } from "./folders.ts";
import { inWorktree, type Roots, redirectText } from "./redirect.ts";

/** Dependencies whether or not git ignores them. A link of such a name is too, though `node_modules/` does not match it. */
export const NEVER_WORK: string[] = ["node_modules", ".venv"];
/** What package managers install into a project, and what an editable install builds beside the source. */
const INSTALLED =
  /(^|\/)(node_modules|bower_components|vendor(\/bundle)?|deps|Pods|\.bundle|__pypackages__|\.yarn(\/(cache|unplugged|install-state\.gz))?|\.pnp\.[\w.]+|[^/]+\.egg-info|[^/]+\.(cpython-[\w-]+|abi3)\.so|_version\.py)$/;
/** A Python or conda environment can have any name. */
const SIGNS = ["pyvenv.cfg", "conda-meta"];
/** The files in which installers write absolute paths. */
const WITH_PATHS = [
  "*/bin/*",
  "*/.bin/*",
  "*.pth",
  "*.egg-link",
  "*/__editable__*.py",
  "*/direct_url.json",
  "*/pyvenv.cfg",
  "*/node_modules/.modules.yaml",
  "*/node_modules/.pnpm-workspace-state*",
];
/** Results computed from the user's code, which a tool might take for the worktree's. */
export const CACHES: RegExp = /(^|\/)node_modules\/\.(cache|vite|vite-temp|tmp)$/;

/** One folder or file of installed dependencies. */
export interface Dependency {
  /** From the top of a tree. */
  path: string;
  /** The top of the tree in which it was installed. */
  tree: string;
  /** A copy to read in its place. */
  spare?: string;
  /** How it came there, if it is a copy of the user's. */
  copy?: DependencyCopy;
}

function isInstalled(file: string): boolean {
  return INSTALLED.test(file) || SIGNS.some((sign) => existsSync(join(file, sign)));
}

/** The outermost of a checkout's ignored folders and files that `isWanted` accepts, also in submodules. */
export async function findIgnored(root: string, env: Env, isWanted: (file: string) => boolean): Promise<string[]> {
  const git = gitIn(root, env);
  const listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
  const [ignored, submodules] = await Promise.all([
    git([...listing, ...NEVER_WORK.map((name) => `--exclude=${name}`)]).then(textRecords),
    submodulesOf(git, root),
  ]);
  const paths = ignored.map((path) => path.replace(/\/$/, ""));
  const found = new Set(paths.filter((path) => isWanted(join(root, path))));
  for (const folder of submodules) {
    for (const path of await findIgnored(join(root, folder), env, isWanted)) found.add(join(folder, path));
  }
  return [...found].filter((path) => !foldersAbove(path).some((folder) => found.has(folder)));
}

/** The ignored folders and files of a checkout that hold installed dependencies. */
export function findDependencies(root: string, env: Env): Promise<string[]> {
  return findIgnored(root, env, (file) => NEVER_WORK.includes(basename(file)) || isInstalled(file));
}

/** `copies` says how they came to this tree. */
export async function dependenciesIn(
  tree: string,
  env: Env,
  copies: Record<string, DependencyCopy> = {},
): Promise<Dependency[]> {
  return (await findDependencies(tree, env)).map((path) => ({ path, tree, copy: copies[path] }));
}

export function lastOfEachPath(dependencies: Dependency[]): Dependency[] {
  return [...new Map(dependencies.map((dependency) => [dependency.path, dependency])).values()];
}

/** Where the files lie. A link to dependencies outside the tree is followed, or every copy would share them. */
export function placeOf({ path, tree }: Dependency): string {
  const real = realPath(path, tree);
  return !isWithin(real, tree) && isInstalled(real) && lstat(real) ? real : join(tree, path);
}

/** Copies without the caches, on all cores: most of the time goes into making small files. */
export async function copyDependency(from: string, to: string, path: string): Promise<void> {
  if (!lstat(from)?.isDirectory()) return copyInto([from], to);
  await mkdir(to);
  const files = namesIn(from).flatMap((name) => (CACHES.test(join(path, name)) ? [] : join(from, name)));
  const shares = Map.groupBy(files, (_, index) => index % availableParallelism());
  await inParallel([...shares.values()], (share) => copyInto(share, to));
}

/** Points the links and scripts in a copy, which came from `place`, at the tree that it is in now. */
export async function redirect(copy: string, place: string, roots: Roots): Promise<void> {
  const moves = isWithin(place, roots.project) ? [roots] : [roots, { project: place, worktree: copy }];
  const named = WITH_PATHS.flatMap((pattern) => ["-o", "-path", pattern]).slice(1);
  const tests = ["(", "-type", "l", "-o", "-type", "f", "-size", "-2048", "(", ...named, ")", ")"];
  await paced((await runFileTool("find", copy, ...tests, "-print0")).split("\0").slice(0, -1), (file) => {
    const stats = lstat(file);
    if (stats?.isSymbolicLink()) {
      const target = readlinkSync(file);
      const meant = moves.reduce(inWorktree, resolve(dirname(join(place, relative(copy, file))), target));
      if (meant === resolve(dirname(file), target)) return;
      rmSync(file);
      return symlinkSync(meant, file);
    }
    const bytes = readFileSync(file);
    if (!moves.some(({ project }) => bytes.includes(project)) || bytes.includes(0)) return;
    // It may be read-only.
    rmSync(file);
    writeFileSync(file, moves.reduce(redirectText, bytes.toString()), { mode: stats?.mode });
  });
}

/** Makes a file that has other names a copy of its own, so that a change to it reaches none of them. */
export async function breakLink(file: string): Promise<void> {
  const stats = lstat(file);
  if (!stats?.isFile() || stats.nlink === 1) return;
  const copy = join(dirname(file), `.${crypto.randomUUID()}`);
  await copyFile(file, copy);
  await utimes(copy, stats.atime, stats.mtime);
  await rename(copy, file);
}

/** Does so for each file at or under these paths of a worktree. */
export async function breakAllLinks(paths: string[], worktree: string): Promise<void> {
  const present = paths.map((path) => join(worktree, path)).filter(lstat);
  if (present.length === 0) return;
  const shared = await runFileTool("find", ...present, "-type", "f", "-links", "+1", "-print0");
  await inParallel(shared.split("\0").slice(0, -1), breakLink);
}
