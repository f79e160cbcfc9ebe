import { inWords, toText } from "../git/paths.ts";
import { serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import { type Edit, pathsOf } from "./edits.ts";
import { mergedLayers } from "./ledger.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

// The user's checkout, as the worktrees that start from it and merge into it see it.

/** Runs `task` with no merge under way, so that the user's files and the list of merged layers agree. */
export function betweenMerges<T>(vault: Vault, task: (merged: string[]) => Promise<T>): Promise<T> {
  return serially(`${vault.folder}/merged`, async () => task(await mergedLayers(vault)));
}

export function usersFiles(shared: Tree, key: string): Promise<{ base: Snapshot; included: string[] }> {
  return betweenMerges(shared.vault, async (included) => ({ included, base: await shared.snapshot(key) }));
}

export async function usersBranch(vault: Vault): Promise<string> {
  return toText(await vault.projectGit(["branch", "--show-current"])).trim();
}

export async function requireBranch(vault: Vault, branch: string, edits: Edit[]): Promise<void> {
  const now = await usersBranch(vault);
  if (now === branch) return;
  const [was, is] = [branch, now].map((name) => (name ? `branch ${name}` : "a detached HEAD"));
  throw new Refusal(
    `Nothing was changed: the agent started from ${was}, and the checkout is now on ${is}. ` +
      `Switch back and try again. The files concerned: ${inWords(pathsOf(edits))}.`,
  );
}
