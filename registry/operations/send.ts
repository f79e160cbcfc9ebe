import type { Agent } from "../agents/agent.ts";
import { adapterFor, launchFor } from "../backends/installed.ts";
import { checkRules } from "../gate/rules.ts";
import { Refusal } from "../refusal.ts";
import type { SendInput } from "../schemas/inputs.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { AgentView } from "../schemas/results.ts";
import { overOwnBudget, requirePriced } from "../turns/budget.ts";
import { type Call, settingOf } from "./call.ts";
import { readImages } from "./images.ts";
import { answer, earlierTurn, newTurn, refuseIfAgentWasRemoved, requireAbility } from "./messages.ts";
import { agentView } from "./views.ts";

const INTERRUPTED = { outcome: "aborted", error: "A later message interrupted it." } as const;

export async function send(call: Call, input: SendInput): Promise<AgentView> {
  const { fleet } = call;
  const { agent_id, message, mode, own, timeout_ms } = input;
  await fleet.spawned([agent_id]);
  refuseIfAgentWasRemoved(call, agent_id);
  const found = fleet.find(agent_id);
  const sent = earlierTurn(call, found);
  if (sent) return answer(call, found, sent, input.background);

  if (!message && !own && !input.budget) throw new Refusal("send: message: is required.");
  const { spec, model } = found.record;
  const launch = launchFor(spec.backend, settingOf(call));
  const images = readImages(call, input.images);
  const adapter = await adapterFor(spec.backend);
  if (images.length) requireAbility(spec.backend, adapter, "images", "images");
  if (mode === "steer") requireAbility(spec.backend, adapter, "steer", "mode steer");
  if (own) checkRules({ ...spec.rules, own });
  if (input.budget) await requirePriced(fleet.config, { ...spec, budget: input.budget }, model, launch);

  // From here to `changed` nothing is awaited, so messages keep their order and no turn ends in between.
  const agent = fleet.find(agent_id);
  call.cancelled.throwIfAborted();
  refuseIfUnfit(agent, input);
  if (message === undefined) {
    agent.amend(input);
    agent.changed();
    return agentView(call, agent, fleet.shownTurn(agent));
  }

  if (input.budget) agent.amend({ budget: input.budget });
  const prompt = { text: message, images };
  const { run, queue } = agent;
  const turn = agent.accept(
    newTurn(call, agent, prompt, {
      urgent: mode === "interrupt",
      change: { own },
      awaited: !input.background,
      timeout_ms,
    }),
    launch,
  );
  // A turn that waits out a usage limit has begun too.
  const begun = run?.turn ?? queue.waiting.find(({ record }) => record.ranMs > 0);
  if (mode === "interrupt" && begun) void queue.stop(begun, INTERRUPTED);
  if (mode === "interrupt") fleet.quotas.lift(agent.record, launch);
  const steering = mode === "steer" && queue.steer(turn, prompt);
  agent.changed();
  await steering;
  return answer(call, agent, turn, input.background);
}

function refuseIfUnfit({ record, run, queue, removal }: Agent, { message, mode, own, budget }: SendInput): void {
  if (removal) throw new Refusal(`agent_id: ${record.name} is being removed. Use spawn to start another.`);
  if (own && run && (!message || mode === "steer")) {
    throw new Refusal(
      "own: the scope of a running turn cannot change. Send it with a message, in mode queue or interrupt.",
    );
  }
  if (!message) return;
  const over = overOwnBudget(budget ?? record.spec.budget, record.spent);
  if (over) throw new Refusal(`budget: ${over}`);
  if (queue.waiting.length >= limits.agentQueue.most)
    throw new Refusal(`That is ${pastLimit("agentQueue")}. Wait for some to run.`);
}
