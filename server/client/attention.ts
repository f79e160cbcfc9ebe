import { findProject } from "../../registry/git/project.ts";
import type { Attention } from "../../registry/schemas/results.ts";
import { Needs } from "../../registry/store/needs.ts";
import { Client, ifNoDaemon } from "./client.ts";
import { fromStore } from "./stored.ts";

/** Asks the daemon or, with none running, the store. Never starts the daemon, and uses up no notice. */
export async function whatNeedsUser(folder: string): Promise<Attention["agents"]> {
  const client = new Client({ folder, passive: true });
  const answer = await client.call("attention", {}).catch(ifNoDaemon);
  if (answer) return answer.agents;
  const { hasUnmergedWork } = await import("../../registry/worktrees/workspace.ts");
  const { root } = findProject(folder);
  return (await fromStore(client.home, (store) => new Needs(store, hasUnmergedWork).names(root).agents)) ?? [];
}
