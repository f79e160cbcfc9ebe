import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { SendInput } from "../schemas/inputs.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { AgentView } from "../schemas/results.ts";
import { unseal } from "../secrets.ts";
import type { BatchRecord } from "../store/batches.ts";
import { paragraphs } from "../text.ts";
import { overBatchBudget } from "../turns/budget.ts";
import { plain, tryAgain } from "../turns/prompts.ts";
import { labelOf, type Turn } from "../turns/turn.ts";
import { answerForBatch, callFor } from "./batch-calls.ts";
import { type CheckedMessage, changesAgent, checkMessage, deliver, refuseIfUnfit } from "./delivery.ts";
import { readImages } from "./images.ts";
import { inCommand, inGlob, inText } from "./items.ts";
import { earlierTurn } from "./messages.ts";

export const hasFailed = ({ record: { outcome } }: Agent): boolean =>
  !!outcome && outcome !== "completed" && outcome !== "blocked";

/** With `sync`, those whose merge was refused. Else those that failed. If none did,
 * a message is for those that asked a question, or else for all. */
function recipients({ fleet }: Call, agents: Agent[], input: SendInput): Agent[] {
  if (input.all || (!input.message && changesAgent(input))) return agents;
  const refused = input.sync ? agents.filter(({ record }) => fleet.store.worktrees.get(record.key)?.isRefused) : [];
  if (refused.length > 0) return refused;
  const failed = agents.filter((agent) => hasFailed(agent) && !isBusy(agent.record.state));
  // Whoever stopped one agent did not mean it to run again when the others are retried or let go.
  const unstopped = failed.filter(({ record }) => record.outcome !== "aborted");
  if (!input.message && (unstopped.length > 0 || agents.some(({ held }) => held))) return unstopped;
  if (failed.length > 0 || !input.message) return failed;
  const blocked = agents.filter(({ record }) => record.outcome === "blocked");
  return blocked.length > 0 ? blocked : agents;
}

/** The arguments as they are for one of the batch's agents. */
function forItem({ record: { item = "" } }: Agent, input: SendInput): SendInput {
  return {
    ...input,
    budget: undefined,
    message: input.message && inText(input.message, item),
    model: input.model && inText(input.model, item),
    own: input.own?.map((glob) => inGlob(glob, item)),
    verify: input.verify && inCommand(input.verify, item),
  };
}

/** A backend may drop a message that its model never answered, so a retry brings the batch's words again. */
function promptFor({ fleet, caller }: Call, agent: Agent, given: Prompt | undefined): Prompt {
  const { hasReplied, item = "", state, spec } = agent.record;
  const [project, batch = ""] = [fleet.root, spec.batch];
  const filled = (text: string | undefined): string | undefined => text && inText(unseal(text, caller.env), item);
  const followUp = given ? given.text : filled(fleet.store.batches.followUp(project, batch));
  // A busy agent has the brief already, in its open turn.
  const brief = hasReplied || isBusy(state) ? undefined : fleet.store.batches.brief(project, batch);
  if (!brief && !given && !hasFailed(agent))
    return plain("Your work could not be merged. Make it fit the newer code in your files.");
  if (!brief) return given ?? tryAgain(fleet.shownTurn(agent)?.result, followUp);
  const text = paragraphs(filled(brief.text), followUp);
  return { text, images: [...brief.images, ...(given?.images ?? [])] };
}

const waitingTurns = ({ queue }: Agent): Turn[] => queue.waiting.filter(({ record }) => record.batched);

/** Agents that have yet to start get the caller's new environment too, and the message after their brief. */
function updateWaitingTurns(
  { caller, fleet }: Call,
  agent: Agent,
  { launch }: CheckedMessage,
  text: string | undefined,
): void {
  for (const turn of waitingTurns(agent)) {
    const { prompt } = turn.record;
    turn.launch = launch;
    const longer = text && `${prompt.text}\n\n${fleet.secrets.seal(text, caller.env)}`;
    agent.updateTurn(turn.record, { label: labelOf(launch), prompt: { ...prompt, text: longer || prompt.text } });
    agent.save(turn.record);
  }
}

async function checkEach(call: Call, agents: Agent[], input: SendInput): Promise<Map<string, CheckedMessage>> {
  const images = readImages(call, input.images);
  const checked = new Map<string, CheckedMessage>();
  for (const agent of agents) {
    const message = await Promise.try(() => checkMessage(call, agent, forItem(agent, input), images)).catch((error) => {
      throw refusedFor(agent, error);
    });
    checked.set(agent.record.name, message);
  }
  const size = checked.size * JSON.stringify([input, images]).length;
  if (size <= limits.batchSize.most) return checked;
  throw new Refusal(
    "past_limit",
    `message: that is ${pastLimit("batchSize")}. Put it in a file, and name the file.`,
    "message",
  );
}

function refusedFor({ record }: Agent, error: unknown): unknown {
  return rephrased(error, (why) => `Nothing was sent, because of ${record.name}. ${why}`);
}

export async function sendToBatch(call: Call, batch: BatchRecord, input: SendInput): Promise<AgentView> {
  const { fleet } = call;
  const { store, root } = fleet;
  const { name } = batch;
  const members = fleet.expand([name]);
  // A call that is tried again goes to the same agents, though they may have completed since.
  const earlier = store.receipts.get<string[]>(call.id);
  const chosen = new Set(earlier ?? recipients(call, members, input).map(({ record }) => record.name));
  const budget = input.budget ?? batch.budget;
  const over = !earlier && overBatchBudget({ ...batch, budget });
  if (over) throw new Refusal("over_budget", `budget: ${over}`);
  const [first] = members;
  if (first && input.budget) await checkMessage(call, first, { ...forItem(first, input), budget });
  const concerned = members.filter((agent) => chosen.has(agent.record.name) || waitingTurns(agent).length > 0);
  const checked = await checkEach(call, concerned, input);

  // From here to the end of the round nothing is awaited.
  call.cancelled.throwIfAborted();
  const agents = fleet.expand([name]).filter(({ record }) => checked.has(record.name));
  const sent = new Set(
    agents.filter((agent) => chosen.has(agent.record.name) && (input.message || input.sync || hasFailed(agent))),
  );
  for (const agent of sent) {
    try {
      refuseIfUnfit(agent, forItem(agent, input), true);
    } catch (error) {
      throw refusedFor(agent, error);
    }
  }
  const messageFor = ({ record }: Agent): CheckedMessage => checked.get(record.name) as CheckedMessage;
  for (const agent of agents) {
    const { backend = agent.record.spec.backend } = messageFor(agent).change ?? {};
    const why = "model: a running turn cannot move to another backend. Send it with a message, and all.";
    if (agent.run && !sent.has(agent) && backend !== agent.record.spec.backend)
      throw refusedFor(agent, new Refusal("invalid_input", why, "model"));
  }
  const begin = (): void => {
    store.receipts.put(call.id, [...chosen]);
    store.notices.deleteAbout(root, name);
    if (input.message) store.batches.saveFollowUp(root, name, fleet.secrets.seal(input.message, call.caller.env));
    fleet.batches.save({ ...(fleet.batches.get(name) ?? batch), budget, firstFailures: [] });
    for (const agent of agents)
      updateWaitingTurns(call, agent, messageFor(agent), sent.has(agent) ? undefined : forItem(agent, input).message);
  };
  if (!earlier) store.atomically(begin);
  const delivered: Promise<unknown>[] = [];
  fleet.inOneRound(() => {
    for (const agent of agents) {
      const [own, message, text] = [callFor(call, agent.record.key), messageFor(agent), forItem(agent, input).message];
      if (earlierTurn(own, agent)) continue;
      if (sent.has(agent)) {
        const prompt = promptFor(call, agent, text ? { text, images: message.images } : undefined);
        delivered.push(deliver(own, agent, message, prompt, input, { batched: true }));
        continue;
      }
      if (message.change) agent.amend(message.change);
      agent.changed();
    }
  });
  await Promise.all(delivered);
  const note = `New turns: ${sent.size} of ${members.length} agents.`;
  return answerForBatch(call, batch, input.background, [note], [...checked.keys()]);
}
