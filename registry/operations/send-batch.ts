import type { Agent } from "../agents/agent.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { SendInput } from "../schemas/inputs.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { AgentView } from "../schemas/results.ts";
import { unseal } from "../secrets.ts";
import type { BatchRecord } from "../store/batches.ts";
import { overBatchBudget } from "../turns/budget.ts";
import { tryAgain } from "../turns/prompts.ts";
import { labelOf } from "../turns/turn.ts";
import { answerForBatch, callFor } from "./batch-view.ts";
import type { Call } from "./call.ts";
import { changesAgent, checkMessage, deliver, type Message, refuseIfUnfit } from "./delivery.ts";
import { inCommand, inGlob, inText } from "./items.ts";
import { earlierTurn } from "./messages.ts";

/**
 * Those that did not complete, or with a message all if there are none such. A question needs an answer, so only a
 * message goes to an agent that asked one.
 */
function recipients(agents: Agent[], input: SendInput): Agent[] {
  if (input.all || (!input.message && changesAgent(input))) return agents;
  const unfinished = agents.filter(({ record: { state, outcome } }) => {
    if (isBusy(state) || !outcome || outcome === "completed") return false;
    return outcome !== "blocked" || input.message;
  });
  return unfinished.length === 0 && input.message ? agents : unfinished;
}

/** The arguments as they are for one of the batch's agents. */
function forItem({ record: { item = "" } }: Agent, input: SendInput): SendInput {
  return {
    ...input,
    budget: undefined,
    message: input.message && inText(input.message, item),
    own: input.own?.map((glob) => inGlob(glob, item)),
    verify: input.verify && inCommand(input.verify, item),
  };
}

/** An agent whose model never answered may not have the brief, so it gets that again. */
function promptFor(call: Call, agent: Agent, brief: Prompt | undefined, given: Prompt | undefined): Prompt {
  const { heard, item = "" } = agent.record;
  if (heard || !brief) return given ?? tryAgain(call.fleet.shownTurn(agent)?.result);
  const text = [inText(unseal(brief.text, call.caller.env), item), given?.text].filter(Boolean).join("\n\n");
  return { text, images: [...brief.images, ...(given?.images ?? [])] };
}

export async function sendToBatch(call: Call, batch: BatchRecord, input: SendInput): Promise<AgentView> {
  const { fleet } = call;
  const { store, root } = fleet;
  const { name } = batch;
  const members = fleet.expand([name]);
  // A call that is tried again goes to the same agents, though they may have completed since.
  const earlier = store.receipts.get<string[]>(call.id);
  const chosen = new Set(earlier ?? recipients(members, input).map(({ record }) => record.name));
  const budget = input.budget ?? batch.budget;
  const over = !earlier && overBatchBudget({ ...batch, budget });
  if (over) throw new Refusal(`budget: ${over}`);
  if (chosen.size * JSON.stringify(input).length > limits.batchSize.most)
    throw new Refusal(`message: that is ${pastLimit("batchSize")}. Put the text in a file, and name the file.`);

  // New rules are for those that wait as well, since a mistake in them may be why the first ones failed.
  const waiting = members.filter(({ queue }) => queue.waiting.some(({ record }) => record.batched));
  const checked = new Map<string, Message>();
  const shared = await checkMessage(call, members[0] as Agent, { ...forItem(members[0] as Agent, input), budget });
  for (const agent of [...members.filter(({ record }) => chosen.has(record.name)), ...waiting]) {
    const message = await Promise.try(() => checkMessage(call, agent, forItem(agent, input), shared.images)).catch(
      (error) => Promise.reject(rephrased(error, (why) => `Nothing was sent, because of ${agent.record.name}. ${why}`)),
    );
    checked.set(agent.record.name, message);
  }

  // From here to the end of the round nothing is awaited.
  call.cancelled.throwIfAborted();
  const agents = fleet.expand([name]).filter(({ record }) => checked.has(record.name));
  const failed = ({ record }: Agent): boolean => !!record.outcome && !["completed", "blocked"].includes(record.outcome);
  const getsTurn = (agent: Agent): boolean => chosen.has(agent.record.name) && (!!input.message || failed(agent));
  for (const agent of agents.filter(getsTurn)) refuseIfUnfit(agent, { ...forItem(agent, input), message: "…" });
  const brief = store.batches.brief(root, name);
  const sent = agents.filter(getsTurn).length;
  store.atomically(() => {
    store.receipts.put(call.id, [...chosen]);
    store.notices.deleteAbout(root, name);
    fleet.batches.save({ ...(fleet.batches.get(name) ?? batch), budget, alike: { error: "", count: 0 } });
  });
  const delivered: Promise<unknown>[] = [];
  fleet.inOneRound(() => {
    for (const agent of agents) {
      const own = callFor(call, agent.record.key);
      const message = checked.get(agent.record.name) as Message;
      // The mend may have been a key in the sender's environment.
      for (const turn of agent.queue.waiting.filter(({ record }) => record.batched)) {
        turn.launch = message.launch;
        turn.record.label = labelOf(message.launch);
        agent.unsaved.push(turn.record);
      }
      if (agent.unsaved.length) agent.commit([]);
      if (earlierTurn(own, agent)) continue;
      const { message: text } = forItem(agent, input);
      const given = text === undefined ? undefined : { text, images: message.images };
      const hasBriefQueued = !agent.record.heard && isBusy(agent.record.state);
      if (getsTurn(agent)) {
        const prompt = promptFor(call, agent, hasBriefQueued ? undefined : brief, given);
        delivered.push(deliver(own, agent, message, prompt, input, { batched: true }));
      } else {
        if (message.change) agent.amend(message.change);
        agent.changed();
      }
    }
  });
  await Promise.all(delivered);
  const note = `Sent to ${earlier?.length ?? sent} of ${members.length}.`;
  return answerForBatch(call, batch, [...checked.keys()], input.background, [note]);
}
