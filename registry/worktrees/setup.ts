import { constants } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { pathsOf } from "../changes/versions.ts";
import { foldersAbove, type Path, toText } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { isWithin } from "../paths.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import { secretsOf } from "../secrets.ts";
import { committersBetween } from "./branches.ts";
import { copyBuiltCrates } from "./cargo.ts";
import { breakAllLinks, type Dependency, findDependencies, lastOfEachPath } from "./dependencies.ts";
import { hasManifest, installsToShare, usersDependencies } from "./installs.ts";
import { ignoredFiles } from "./leftovers.ts";
import { readListing } from "./listing.ts";
import { redirectedVariables } from "./redirect.ts";
import { copyFor } from "./spares.ts";
import { openWork, saveRecord } from "./work.ts";
import type { Worktree } from "./worktree.ts";

export interface SetUp {
  /** Gitignore patterns of ignored files to copy. */
  copy: string[];
  setup?: string;
}

/** Copies to a worktree the dependencies that go with its code, but for the folders that hold one of the `written` files. */
async function takeDependencies(worktree: Worktree, written: string[]): Promise<void> {
  const { checkout, env, root, key } = worktree;
  const { base, edits, fromBranch } = await worktree.record();
  const authors = new Set(edits.map(({ author }) => author).filter((author) => author !== key));
  const committers = fromBranch
    ? await committersBetween(checkout, fromBranch.branch, base.commit, fromBranch.tip)
    : [];
  const found = [
    ...(await usersDependencies(checkout, env, base)),
    ...(await installsToShare(checkout, env, [...authors, ...committers])),
  ];
  const isWanted = ({ path, tree }: Dependency): boolean =>
    tree !== root && !written.some((file) => isWithin(file, path));
  await copyFor(worktree, lastOfEachPath(found).filter(isWanted));
}

/** Takes the dependencies again if newer code has changed what is to be installed, and the agent has not. */
export async function renewDependencies(worktree: Worktree, newer: Edit[]): Promise<void> {
  const record = await worktree.record();
  const own = record.edits.filter(({ author }) => author === record.key);
  if (!hasManifest(pathsOf(newer)) || hasManifest(pathsOf(own))) return;
  // A name such as `vendor` or `deps` does not prove that all in the folder can be installed again.
  const { written } = await ignoredFiles(worktree.journal(), record);
  await takeDependencies(worktree, written.map(toText));
}

/** Copies those of these files that the other tree lacks. */
export async function copyMissing(from: Tree, to: Tree, paths: Path[]): Promise<void> {
  for (const path of paths) {
    // A symlink on the way would lead the copy out of the tree.
    const isBlocked = foldersAbove(path).some((folder) => to.lstat(folder)?.isDirectory() === false);
    if (isBlocked || to.lstat(path) || !from.lstat(path.replace(/\/$/, ""))) continue;
    const options = { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE };
    await cp(join(from.root, toText(path)), join(to.root, toText(path)), options);
  }
}

/** Copies the user's files that match these gitignore patterns and that the worktree lacks. */
export async function copyIgnored(checkout: Tree, worktree: Tree, patterns: string[]): Promise<void> {
  if (patterns.length === 0) return;
  const matching = patterns.map((pattern) => `--exclude=${pattern.replace(/^\.\//, "/")}`);
  const paths = records(await checkout.git(["ls-files", "-z", "--others", "--ignored", ...matching]));
  await copyMissing(checkout, worktree, paths);
}

async function runSetup(command: string, { root, checkout }: Worktree, env: Env, signal: AbortSignal): Promise<void> {
  const secrets = secretsOf(checkout.root).learnEnv(env);
  const { exit_code, output } = await runShell({ command, cwd: root, env, signal, secrets });
  if (exit_code === 0) return;
  throw new Refusal(
    "setup_failed",
    `The worktree's set-up command \`${command}\` exited with code ${exit_code}. Fix worktree_setup in the config, ` +
      `then try again. Its last output:\n${output}`,
    command,
  );
}

/** Gives a worktree what git ignores and the agent needs. None of it is the agent's work. */
export async function setUp(worktree: Worktree, { copy, setup }: SetUp, signal: AbortSignal): Promise<void> {
  const { checkout, key, root, env } = worktree;
  await takeDependencies(worktree, []);
  await copyIgnored(checkout, worktree.tree, copy);
  await copyBuiltCrates(worktree);
  if (setup) {
    await runSetup(setup, worktree, { ...env, ...redirectedVariables(env, worktree.roots) }, signal);
    // pnpm, Bun and uv install by hard links to a store, which the user's checkout links to as well.
    await breakAllLinks(await findDependencies(root, env), root);
  }
  const record = await worktree.record();
  const listing = setup || copy.length > 0 ? await readListing(checkout.kept, record.base.listing) : undefined;
  const made = listing ? await openWork(worktree.journal(), record, listing, "stays") : [];
  const edits = [...record.edits, ...made.map((edit) => ({ ...edit, author: key, pieces: [] }))];
  saveRecord(worktree.store, { ...record, edits, stage: "ready", readyAt: Date.now() + 1 });
}
