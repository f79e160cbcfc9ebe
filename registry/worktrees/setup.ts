import { constants } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { foldersAbove, toText } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import type { Env } from "../schemas/home.ts";
import { secretsOf } from "../secrets.ts";
import { breakAllLinks, findDependencies, shareDependencies } from "./dependencies.ts";
import { readListing } from "./listing.ts";
import { redirectedVariables } from "./redirect.ts";
import { openWork, saveRecord } from "./work.ts";
import type { Worktree } from "./worktree.ts";

/** The files that say which dependencies are to be installed. */
const MANIFEST =
  /(^|\/)(package\.json|package-lock\.json|pnpm-lock\.yaml|bun\.lockb|requirements[\w.-]*\.txt|pyproject\.toml|go\.mod|[\w.]+\.lock)$/;

export interface SetUp {
  /** Gitignore patterns of ignored files to copy. */
  copy: string[];
  setup?: string;
  /** The gate calls `breakLink` before each change to a file in this turn, so dependencies can be hard links. */
  breaksLinks?: boolean;
}

async function share(worktree: Worktree, mayLink: boolean): Promise<void> {
  const { checkout, store } = worktree;
  const [record, paths] = await Promise.all([worktree.record(), findDependencies(checkout.root, worktree.env)]);
  if (paths.length === 0) return;
  const others = record.linked.filter((path) => !paths.includes(path));
  // A crash must not leave links that the record knows nothing of.
  if (mayLink) saveRecord(store, { ...record, linked: [...others, ...paths] });
  saveRecord(store, { ...record, linked: [...others, ...(await shareDependencies(paths, worktree.roots, mayLink))] });
}

/**
 * Takes the user's dependencies again if newer code has changed what is to be installed, unless an agent here has too.
 * Leaves no hard link unless `breaksLinks`.
 */
export async function renewDependencies(worktree: Worktree, newer: Edit[], breaksLinks: boolean): Promise<void> {
  const hasManifest = (edits: Edit[]): boolean => edits.some(({ path }) => MANIFEST.test(path));
  if (hasManifest(newer) && !hasManifest((await worktree.record()).edits)) await share(worktree, breaksLinks);
  const record = await worktree.record();
  if (breaksLinks || record.linked.length === 0) return;
  await breakAllLinks(record.linked, worktree.root);
  saveRecord(worktree.store, { ...record, linked: [] });
}

/** Copies the user's files that match these gitignore patterns and that the worktree lacks. */
async function copyIgnored(checkout: Tree, worktree: Tree, patterns: string[]): Promise<void> {
  if (patterns.length === 0) return;
  const matching = patterns.map((pattern) => `--exclude=${pattern.replace(/^\.\//, "/")}`);
  for (const name of records(await checkout.git(["ls-files", "-z", "--others", "--ignored", ...matching]))) {
    // A symlink on the way would lead the copy out of the worktree.
    if (worktree.look(name) || foldersAbove(name).some((folder) => worktree.look(folder)?.isDirectory() === false))
      continue;
    const path = toText(name);
    const options = { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE };
    await cp(join(checkout.root, path), join(worktree.root, path), options);
  }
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
export async function setUp(
  worktree: Worktree,
  { copy, setup, breaksLinks }: SetUp,
  signal: AbortSignal,
): Promise<void> {
  const { checkout, key, root, env } = worktree;
  // Nothing breaks links for the set-up command, which runs outside the sandbox.
  await share(worktree, !!breaksLinks && !setup);
  await copyIgnored(checkout, worktree.tree, copy);
  if (setup) await runSetup(setup, worktree, { ...env, ...redirectedVariables(env, worktree.roots) }, signal);
  const record = await worktree.record();
  const listing = setup || copy.length > 0 ? await readListing(checkout.kept, record.base.listing) : undefined;
  const made = listing ? await openWork(worktree.journal(), record, listing, "stays") : [];
  const edits = [...record.edits, ...made.map((edit) => ({ ...edit, author: key, pieces: [] }))];
  saveRecord(worktree.store, { ...record, edits, stage: "ready" });
}
