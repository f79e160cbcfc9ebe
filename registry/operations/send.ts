import type { Call } from "../agents/call.ts";
import { Refusal } from "../refusal.ts";
import { changesAgent, checkMessage, deliver, refuseIfUnfit } from "../requests/delivery.ts";
import { answer, earlierTurn, refuseIfAgentWasRemoved } from "../requests/messages.ts";
import { sendToBatch } from "../requests/send-batch.ts";
import type { SendInput } from "../schemas/inputs.ts";
import type { AgentView } from "../schemas/results.ts";
import { agentView } from "../views/agent.ts";

export async function send(call: Call, input: SendInput): Promise<AgentView> {
  const { fleet } = call;
  const { agent_id, message: text, budget, background } = input;
  await fleet.spawned([agent_id]);
  const batch = fleet.batches.get(agent_id);
  if (batch) return sendToBatch(call, batch, input);
  refuseIfAgentWasRemoved(call, agent_id);
  const found = fleet.find(agent_id);
  const sent = earlierTurn(call, found);
  if (sent) return answer(call, found, sent, background);
  if (!text && !budget && !changesAgent(input))
    throw new Refusal("invalid_input", "send: message: is required.", "message");
  const message = await checkMessage(call, found, input);

  const agent = fleet.find(agent_id);
  call.cancelled.throwIfAborted();
  refuseIfUnfit(agent, input, text !== undefined);
  if (text === undefined) {
    agent.amend({ ...message.change, budget });
    agent.changed();
    return agentView(call, agent, fleet.shownTurn(agent));
  }
  if (budget) agent.amend({ budget });
  const turn = await deliver(call, agent, message, { text, images: message.images }, input, { awaited: !background });
  return answer(call, agent, turn, background);
}
