import type { Call } from "../agents/call.ts";
import type { AgentInput } from "../schemas/inputs.ts";
import type { AgentView, Attention } from "../schemas/results.ts";
import { agentView } from "../views/agent.ts";
import { batchView } from "../views/batch.ts";
import { markTold } from "../views/notices.ts";
import { namesNeedingUser } from "../views/rows.ts";

export function status(call: Call, { agent_id }: AgentInput): AgentView {
  const batch = call.fleet.batches.get(agent_id);
  if (batch) return batchView(call, batch);
  const agent = call.fleet.find(agent_id);
  markTold(call, [agent_id]);
  return agentView(call, agent, call.fleet.shownTurn(agent));
}

export function attention({ fleet }: Call): Attention {
  return namesNeedingUser(fleet);
}
