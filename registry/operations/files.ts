import { isBusy } from "../agents/lifecycle.ts";
import { Refusal } from "../refusal.ts";
import type { AgentInput } from "../schemas/inputs.ts";
import type { Files } from "../schemas/results.ts";
import type { Call } from "./call.ts";
import { markTold } from "./notices.ts";
import { compact, roomFor } from "./views.ts";

/** `merge` and `undo`: moving an agent's work, while it does none. */
async function move(action: "merge" | "undo", call: Call, { agent_id }: AgentInput): Promise<Files> {
  const agent = call.fleet.find(agent_id);
  const { state } = agent.record;
  // One held by its budget stays queued until a caller acts, and its work so far can be moved.
  if (isBusy(state) && (agent.run || !agent.hold?.stuck)) {
    throw new Refusal(
      `${agent_id} is ${state}. Wait for it, or end its turn with stop (remove: false), then ${action}.`,
    );
  }
  const files = await agent.chore(() => agent.workspace(call.caller.env)[action]());
  markTold(call, [agent_id]);
  const shown = files.slice(0, roomFor(call).items);
  const note =
    files.length === 0
      ? `There was nothing to ${action}.`
      : shown.length < files.length
        ? `${files.length} files in all.`
        : "";
  return { agent_id, files: shown, ...compact({ note }) };
}

export const merge = (call: Call, input: AgentInput): Promise<Files> => move("merge", call, input);
export const undo = (call: Call, input: AgentInput): Promise<Files> => move("undo", call, input);
