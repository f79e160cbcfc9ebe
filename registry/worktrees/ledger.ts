import { rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn } from "../files.ts";
import type { Path } from "../git/paths.ts";
import { serially } from "../pace.ts";
import { readJson, writeJson } from "./disk.ts";
import type { Edit } from "./edits.ts";
import type { Snapshot } from "./snapshot.ts";
import { forgetIndexes } from "./tree.ts";
import type { Vault } from "./vault.ts";

/**
 * A stretch of one agent's work, closed when it is merged or handed to an agent that comes after. Each reaches the
 * user's tree once, through whichever worktree is merged first.
 */
export interface Layer {
  id: string;
  /** The key of the agent that did it, whose refs hold its content. */
  author: string;
  edits: Edit[];
}

export interface WorktreeState {
  gitFolder: string;
  /** The user's branch at `spawn`; empty on a detached HEAD. */
  branch: string;
  /** The layers that were in the user's files when the worktree took them. */
  included: string[];
  /** What has been added since, in order. */
  layers: Layer[];
  /** The worktree after its last layer. What differs from this is the agent's open work. */
  base: Snapshot;
  /** The files that the set-up made, which the user's tree need not have. */
  generated: Path[];
  /** While `removing`, the work is safe and the files may be half gone. Only a `removed` one's records may go. */
  stage: "created" | "inherited" | "ready" | "removing" | "removed";
}

export function readState(vault: Vault, key: string): Promise<WorktreeState | undefined> {
  return readJson(join(vault.agentFolder(key), "worktree"));
}

export function writeState(vault: Vault, key: string, state: WorktreeState): Promise<void> {
  return writeJson(join(vault.agentFolder(key), "worktree"), state);
}

export async function mergedLayers(vault: Vault): Promise<string[]> {
  return (await readJson<string[]>(join(vault.folder, "merged"))) ?? [];
}

export async function markMerged(vault: Vault, layers: Layer[]): Promise<void> {
  await writeJson(join(vault.folder, "merged"), [...(await mergedLayers(vault)), ...layers.map(({ id }) => id)]);
}

/**
 * Deletes an agent's records and refs, and with the last agent the vault. A removed worktree's layers stay for as
 * long as another worktree has them, or has yet to learn whom it comes after.
 */
export function leave(vault: Vault, key: string): Promise<void> {
  return serially(vault.folder, async () => {
    const keys = namesIn(vault.agentFolder());
    const states = new Map(await Promise.all(keys.map(async (name) => [name, await readState(vault, name)] as const)));
    const live = [...states.values()].filter((state) => state && state.stage !== "removed") as WorktreeState[];
    const wanted = new Set(live.flatMap(({ layers }) => layers.map(({ author }) => author)));
    const awaited = live.some(({ stage }) => stage === "created");
    const leaving = keys.filter((name) => {
      const state = states.get(name);
      if (!state) return name === key;
      return state.stage === "removed" && !wanted.has(name) && !(awaited && state.layers.length > 0);
    });
    if (leaving.length === 0) return;
    const names = leaving.length === keys.length ? [""] : leaving.map((name) => `agents/${name}`);
    await vault.release(names);
    for (const folder of names.map((name) => join(vault.folder, name))) {
      forgetIndexes(folder);
      await rm(folder, { recursive: true, force: true });
    }
  });
}
