import { existsSync } from "node:fs";
import { findProject } from "../../registry/git/project.ts";
import { storeFile } from "../../registry/schemas/home.ts";
import type { Attention } from "../../registry/schemas/results.ts";
import { Needs } from "../../registry/store/needs.ts";
import { takeLock } from "../lock.ts";
import { Client, ifNoDaemon } from "./client.ts";

/** Asks the daemon or, with none running, the store. Never starts the daemon, and uses up no notice. */
export async function whatNeedsUser(folder: string): Promise<Attention["agents"]> {
  const client = new Client({ folder, passive: true });
  const answer = await client.call("attention", {}).catch(ifNoDaemon);
  if (answer) return answer.agents;
  const file = storeFile(client.home);
  if (!existsSync(file)) return [];
  const { Store } = await import("../../registry/store/store.ts");
  const { hasUnmergedWork } = await import("../../registry/worktrees/workspace.ts");
  using lock = takeLock(client.home);
  if (!lock) return [];
  const store = new Store(file);
  try {
    return new Needs(store, hasUnmergedWork).names(findProject(folder).root).agents;
  } finally {
    store.close();
  }
}
