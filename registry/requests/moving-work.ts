import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { Refusal } from "../refusal.ts";
import type { Files } from "../schemas/results.ts";
import { compact, roomFor } from "../views/agent.ts";
import { markTold } from "../views/notices.ts";
import type { Workspace } from "../worktrees/workspace.ts";

/** Moves an agent's work, as `merge` and `undo` do, while it does none. */
export async function whileResting<T>(
  call: Call,
  agent: Agent,
  action: string,
  move: (workspace: Workspace) => Promise<T>,
): Promise<T> {
  const { name, state } = agent.record;
  // One held by its budget stays queued until a caller acts, and its work so far can be moved.
  if (isBusy(state) && !agent.held) {
    throw new Refusal("busy", `Cannot ${action} now: ${name} is ${state}.`, name, "wait", "stop_turn");
  }
  const moved = await agent.blockTurnsDuring(() => move(agent.workspace(call.caller.env)));
  markTold(call, [name]);
  return moved;
}

export function filesView(call: Call, agent_id: string, files: string[], ...notes: string[]): Files {
  const shown = files.slice(0, roomFor(call).items);
  const note = [shown.length < files.length && `${files.length} files in all.`, ...notes].filter(Boolean).join(" ");
  return { agent_id, files: shown, ...compact({ note }) };
}
