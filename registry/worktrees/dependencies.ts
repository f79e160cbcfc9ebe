import { constants, existsSync, readFileSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { copyFile, link, mkdir, rename, rm } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { look } from "../files.ts";
import { foldersAbove } from "../git/byte-paths.ts";
import { gitIn, textRecords } from "../git/git.ts";
import { submodulesOf } from "../git/repository.ts";
import { inParallel, paced } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { succeeds } from "../waiting.ts";
import { removeFolder, runFileTool } from "./folders.ts";
import { inWorktree, type Roots, redirectText } from "./redirect.ts";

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
const CACHES = [".cache", ".vite", ".vite-temp", ".tmp"];

/** The ignored folders and files of a checkout that hold installed dependencies. */
export async function findDependencies(root: string, env: Env): Promise<string[]> {
  const git = gitIn(root, env);
  const listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
  const [ignored, submodules] = await Promise.all([
    git([...listing, "--exclude=node_modules", "--exclude=.venv"]).then(textRecords),
    submodulesOf(git, root),
  ]);
  const isInstalled = (path: string): boolean =>
    INSTALLED.test(path) || SIGNS.some((sign) => existsSync(join(root, path, sign)));
  const found = new Set(ignored.map((path) => path.replace(/\/$/, "")).filter(isInstalled));
  for (const folder of submodules) {
    for (const path of await findDependencies(join(root, folder), env)) found.add(join(folder, path));
  }
  return [...found].filter((path) => !foldersAbove(path).some((folder) => found.has(folder)));
}

/** A link leads to the same thing from its new place, unless that thing is in the checkout. */
function retarget(from: string, to: string, roots: Roots): void {
  const target = readlinkSync(from);
  const meant = resolve(dirname(from), target);
  if (!isAbsolute(target) && isWithin(meant, roots.project)) return;
  if (inWorktree(meant, roots) === target) return;
  rmSync(to);
  symlinkSync(inWorktree(meant, roots), to);
}

/** Points what was copied at the worktree. A file is replaced and never written, since it may be the user's too. */
async function redirect(sources: string[], roots: Roots): Promise<void> {
  const named = WITH_PATHS.flatMap((pattern) => ["-o", "-path", pattern]).slice(1);
  const tests = ["(", "-type", "l", "-o", "-type", "f", "-size", "-2048", "(", ...named, ")", ")"];
  await paced((await runFileTool("find", ...sources, ...tests, "-print0")).split("\0").slice(0, -1), (from) => {
    const to = inWorktree(from, roots);
    const stats = look(to);
    if (!stats) return;
    if (stats.isSymbolicLink()) return retarget(from, to, roots);
    const bytes = readFileSync(to);
    if (!bytes.includes(roots.project) || bytes.includes(0)) return;
    rmSync(to);
    writeFileSync(to, redirectText(bytes.toString(), roots), { mode: stats.mode });
  });
}

/** Tries the cheapest way first. Gives whether the copy is made of hard links. */
async function copyCheaply(from: string, to: string, mayLink: boolean): Promise<boolean> {
  if (process.platform === "darwin") return runFileTool("cp", "-Rpc", from, to).then(() => false);
  const copy = (): Promise<boolean> => runFileTool("cp", "-a", "--reflink=auto", from, to).then(() => false);
  if (!mayLink) return copy();
  // Linux refuses a link to another user's file.
  return runFileTool("cp", "-al", from, to).then(
    () => true,
    () => removeFolder(to).then(copy),
  );
}

/** Whether hard links are possible between the two places, and clones are not. */
async function onlyLinks(sources: string[], worktree: string): Promise<boolean> {
  const sample = (await runFileTool("find", ...sources, "-type", "f", "-print0", "-quit")).slice(0, -1);
  const trial = join(worktree, `.${crypto.randomUUID()}`);
  try {
    return (
      !(await succeeds(copyFile(sample, trial, constants.COPYFILE_FICLONE_FORCE))) &&
      (await succeeds(link(sample, trial)))
    );
  } finally {
    await rm(trial, { force: true });
  }
}

/**
 * Gives a worktree the user's dependencies, in place of any that it has. `mayLink` promises that `breakLink` comes
 * before every change there. Gives the paths whose files are hard links to the user's.
 */
export async function shareDependencies(paths: string[], roots: Roots, mayLink: boolean): Promise<string[]> {
  // A file or link on the way would lead the copy out of the worktree.
  const isClear = (folder: string): boolean => look(join(roots.worktree, folder))?.isDirectory() ?? true;
  const wanted = paths.filter((path) => foldersAbove(path).every(isClear));
  if (wanted.length === 0) return [];
  const sources = wanted.map((path) => join(roots.project, path));
  const linked: string[] = [];
  try {
    const links = mayLink && (await onlyLinks(sources, roots.worktree));
    await inParallel(wanted, async (path) => {
      const to = join(roots.worktree, path);
      await removeFolder(to);
      await mkdir(dirname(to), { recursive: true });
      if (await copyCheaply(join(roots.project, path), to, links)) linked.push(path);
      if (basename(path) !== "node_modules" || !look(to)?.isDirectory()) return;
      for (const cache of CACHES) await removeFolder(join(to, cache));
    });
    await redirect(sources, roots);
  } catch (error) {
    throw new Refusal("setup_failed", `Could not give the worktree your installed dependencies: ${messageOf(error)}`);
  }
  return linked;
}

/** Makes a file that has other names a copy of its own, so that a change to it reaches none of them. */
export async function breakLink(file: string): Promise<void> {
  const stats = look(file);
  if (!stats?.isFile() || stats.nlink === 1) return;
  const copy = join(dirname(file), `.${crypto.randomUUID()}`);
  await copyFile(file, copy);
  await rename(copy, file);
}

/** For when nothing will call `breakLink` any more. */
export async function breakAllLinks(paths: string[], worktree: string): Promise<void> {
  const present = paths.map((path) => join(worktree, path)).filter(look);
  if (present.length === 0) return;
  const shared = await runFileTool("find", ...present, "-type", "f", "-links", "+1", "-print0");
  await inParallel(shared.split("\0").slice(0, -1), breakLink);
}
