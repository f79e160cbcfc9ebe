import { constants, existsSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { startProcess } from "../processes/start.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { records } from "./git.ts";
import { toText } from "./paths.ts";
import type { Vault } from "./vault.ts";

const KEPT_OUTPUT = 2000;

/** Copies the user's files that match these gitignore patterns and that the worktree lacks. */
export async function copyIgnored(vault: Vault, root: string, patterns: string[]): Promise<void> {
  if (patterns.length === 0) return;
  const matching = patterns.map((pattern) => `--exclude=${pattern.replace(/^\.\//, "/")}`);
  const found = await vault.projectGit(["ls-files", "-z", "--others", "--ignored", ...matching]);
  for (const path of records(found).map(toText)) {
    if (existsSync(join(root, path))) continue;
    const options = { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE };
    await cp(join(vault.project.root, path), join(root, path), options);
  }
}

export async function runSetup(command: string, root: string, env: Env, signal: AbortSignal): Promise<void> {
  signal.throwIfAborted();
  // The outer shell reports success on stderr, which the command itself cannot reach.
  const script = '/bin/sh -c "$1" </dev/null 2>&1; echo "status $?" >&2';
  const child = startProcess(["/bin/sh", "-c", script, "setup", command], root, env);
  signal.addEventListener("abort", child.end);
  let output = "";
  try {
    const decoder = new TextDecoder();
    for await (const chunk of child.stdout) {
      output = (output + decoder.decode(chunk, { stream: true })).slice(-KEPT_OUTPUT);
    }
    const status = /status (\d+)$/.exec(await child.exited)?.[1];
    signal.throwIfAborted();
    if (status === "0") return;
    throw new Refusal(
      `The worktree's set-up command \`${command}\` ${status ? `exited with code ${status}` : "was killed"}. ` +
        `Fix it in the config, then send again. Its last output:\n${output.trimEnd()}`,
    );
  } finally {
    signal.removeEventListener("abort", child.end);
    await child.end();
  }
}
