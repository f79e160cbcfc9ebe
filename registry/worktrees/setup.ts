import { constants } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { foldersAbove, toText } from "../git/paths.ts";
import { records } from "../git/run.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { Disk } from "./disk.ts";
import type { Vault } from "./vault.ts";

/** Copies the user's files that match these gitignore patterns and that the worktree lacks. */
export async function copyIgnored(vault: Vault, root: string, patterns: string[]): Promise<void> {
  if (patterns.length === 0) return;
  const matching = patterns.map((pattern) => `--exclude=${pattern.replace(/^\.\//, "/")}`);
  const found = await vault.projectGit(["ls-files", "-z", "--others", "--ignored", ...matching]);
  const disk = new Disk(root);
  for (const name of records(found)) {
    // A symlink on the way would lead the copy out of the worktree.
    if ([name, ...foldersAbove(name)].some((step) => disk.file(step))) continue;
    const path = toText(name);
    const options = { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE };
    await cp(join(vault.project.root, path), join(root, path), options);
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
