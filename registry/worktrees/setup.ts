import { constants } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { foldersAbove, toText } from "../git/paths.ts";
import { records } from "../git/run.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";

/** Copies the user's files that match these gitignore patterns and that the worktree lacks. */
export async function copyIgnored(checkout: Tree, worktree: Tree, patterns: string[]): Promise<void> {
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

export async function runSetup(command: string, root: string, env: Env, signal: AbortSignal): Promise<void> {
  const { exit_code, output } = await runShell({ command, cwd: root, env, signal });
  if (exit_code === 0) return;
  throw new Refusal(
    `The worktree's set-up command \`${command}\` exited with code ${exit_code}. Fix worktree_setup in the config, ` +
      `then try again. Its last output:\n${output}`,
  );
}
