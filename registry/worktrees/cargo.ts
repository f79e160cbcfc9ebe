import { existsSync, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { lstat, namesIn, readText } from "../files.ts";
import { foldersAbove } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { findIgnored } from "./dependencies.ts";
import { copyInto, removeFolder } from "./folders.ts";
import type { Worktree } from "./worktree.ts";

// Cargo builds a project's dependencies into its `target` folder, beside the project's own code. A worktree gets a copy of
// the crates whose sources lie outside the project. Cargo checks their version, features, flags and compiler as always.

/** The folders of `target/debug`, in the order of copying. A crate that is being built has no valid fingerprint yet. */
const PARTS = [".fingerprint", "build", "deps"];
const NAMES_AT_ONCE = 1000;

/** Each file and folder of one compilation has the same hash in its name. */
const hashIn = (name: string): string => /-([0-9a-f]{16})(\.|$)/.exec(name)?.[1] ?? "";
const packageOf = (fingerprint: string): string => fingerprint.slice(0, fingerprint.lastIndexOf("-"));

/** The files that went into a compilation, from rustc's `.d` file, which gives each an empty rule. */
function sourcesIn(file: string): string[] {
  return [...readFileSync(file, "utf8").matchAll(/^([^#\n].*):$/gm)].map(([, path = ""]) =>
    path.replaceAll("\\ ", " "),
  );
}

/** The fingerprints of the packages for which nothing was compiled from the project's files. */
async function outsideCrates(built: string, project: string): Promise<string[]> {
  const fingerprints = namesIn(join(built, ".fingerprint"));
  const packages = new Map(fingerprints.map((name) => [hashIn(name), packageOf(name)]));
  const isOutside = (path: string): boolean => isAbsolute(path) && (!isWithin(path, project) || isWithin(path, built));
  const outside = new Map<string | undefined, boolean>();
  const folders = ["deps", ...namesIn(join(built, "build")).map((name) => join("build", name))];
  const lists = folders.flatMap((folder) =>
    namesIn(join(built, folder)).flatMap((name) => (name.endsWith(".d") ? join(built, folder, name) : [])),
  );
  await paced(lists, (list) => {
    const name = packages.get(hashIn(list.slice(list.lastIndexOf("/"))));
    outside.set(name, outside.get(name) !== false && sourcesIn(list).every(isOutside));
  });
  // A build script says in its output which files it has read.
  await paced(namesIn(join(built, "build")), (name) => {
    if (
      readText(join(built, "build", name, "output"))
        .replaceAll(built, "")
        .includes(project)
    )
      outside.set(packageOf(name), false);
  });
  return fingerprints.filter((name) => outside.get(packageOf(name)));
}

async function copyTarget(from: string, to: string, project: string): Promise<void> {
  const [built, since] = [join(from, "debug"), Date.now()];
  const crates = await outsideCrates(built, project);
  if (crates.length === 0) return;
  const hashes = new Set(crates.map(hashIn));
  await mkdir(to, { recursive: true });
  // The tag marks the folder as a tool's own, so what a build replaces there is not kept.
  await copyInto([join(from, "CACHEDIR.TAG")], to);
  for (const part of PARTS) {
    const files = namesIn(join(built, part)).flatMap((name) =>
      hashes.has(hashIn(name)) ? join(built, part, name) : [],
    );
    await mkdir(join(to, "debug", part), { recursive: true });
    while (files.length > 0) await copyInto(files.splice(0, NAMES_AT_ONCE), join(to, "debug", part));
  }
  const isUnchanged = (crate: string): boolean => {
    const folder = join(built, ".fingerprint", crate);
    return ["", ...namesIn(folder)].every((name) => (lstat(join(folder, name))?.mtimeMs ?? Infinity) < since);
  };
  // If the user has built or cleaned one of them meanwhile, a fingerprint may not be that of its files.
  if (!crates.every(isUnchanged)) await removeFolder(to);
}

/** Gives a worktree the dependencies that the user has compiled. If that fails, Cargo builds them. */
export async function copyBuiltCrates({ checkout, root, env }: Worktree): Promise<void> {
  const isTarget = (folder: string): boolean =>
    ["CACHEDIR.TAG", "debug/.fingerprint"].every((name) => existsSync(join(folder, name)));
  for (const path of await findIgnored(checkout.root, env, isTarget)) {
    const to = join(root, path);
    // A link on the way would lead the copy out of the worktree.
    if (lstat(to) || !foldersAbove(path).every((folder) => lstat(join(root, folder))?.isDirectory())) continue;
    await copyTarget(join(checkout.root, path), to, checkout.root).catch(() => removeFolder(to));
  }
}
