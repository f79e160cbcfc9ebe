import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { Refusal } from "../refusal.ts";
import { changesAgent, checkMessage, deliver, refuseIfUnfit } from "../requests/delivery.ts";
import { answer, earlierTurn, refuseIfAgentWasRemoved } from "../requests/messages.ts";
import { hasFailed, sendToBatch } from "../requests/send-batch.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { SendInput } from "../schemas/inputs.ts";
import type { AgentView } from "../schemas/results.ts";
import { unseal } from "../secrets.ts";
import { tryAgain } from "../turns/prompts.ts";
import { readCrash } from "../turns/resume.ts";
import { agentView } from "../views/agent.ts";

/** What an agent whose last turn failed goes on with. The turn still has its message if the backend may lack it. */
function retryPrompt({ fleet, caller }: Call, agent: Agent): Prompt {
  const turn = fleet.shownTurn(agent);
  if (!turn || isBusy(agent.record.state) || !hasFailed(agent))
    throw new Refusal("invalid_input", "send: message: is required, unless the last turn failed.", "message");
  const { text, images } = turn.prompt;
  const wasAnswered = turn.number && readCrash(fleet.store.frames, turn).answered;
  return text && !wasAnswered ? { text: unseal(text, caller.env), images } : tryAgain(turn.result, undefined);
}

export async function send(call: Call, given: SendInput): Promise<AgentView> {
  const { fleet } = call;
  const { agent_id, budget, background } = given;
  await fleet.spawned([agent_id]);
  const batch = fleet.batches.get(agent_id);
  if (batch) return sendToBatch(call, batch, given);
  refuseIfAgentWasRemoved(call, agent_id);
  const found = fleet.find(agent_id);
  const sent = earlierTurn(call, found);
  if (sent) return answer(call, found, sent, background);
  const retry = given.message || budget || changesAgent(given) ? undefined : retryPrompt(call, found);
  const text = retry?.text ?? given.message;
  const input = { ...given, message: text };
  const message = await checkMessage(call, found, input, given.images ? undefined : retry?.images);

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
