import type { Agent } from "../agents/agent.ts";
import { type Call, settingOf } from "../agents/call.ts";
import { removeAgent } from "../agents/remove.ts";
import { launchFor } from "../backends/installed.ts";
import type { Address, Following, HostedUpdate, Requests } from "../machines/protocol.ts";
import { serially } from "../pace.ts";
import { realPath } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import { createHosted, type HostedOrder, hostedTurn } from "../requests/hosted.ts";
import { earlierTurn, newTurn } from "../requests/messages.ts";
import type { Config } from "../schemas/config.ts";
import type { Env } from "../schemas/home.ts";
import { unseal } from "../secrets.ts";
import type { TurnRecord } from "../store/records.ts";
import { failure } from "../turns/turn.ts";
import { stateOf, updateOf, writtenSince } from "../views/hosted-turn.ts";
import { doctor } from "./doctor.ts";

// What this daemon does for the daemon of another machine, whose relay is the caller. Each action may be repeated.

const NOT_TAKEN = "The model had finished.";
const STOPPED_EARLY = "The turn was stopped before it began.";
/** News waits this long for more, unless the turn ends. */
const GATHER_MS = 50;
/** The other machine keeps the queue and the removed agents, so no turn waits for room here and nothing is kept. */
const ALWAYS: Config = { max_running: 1_000_000, keep_days: 0 };

/** The agents that are being set up, by key. */
const settingUp = new Map<string, AbortController>();

function agentOf({ fleet }: Call, { key }: Address): Agent | undefined {
  const record = fleet.store.agents.byKey(key);
  return record && fleet.agent(record);
}

function setBudget(call: Call, request: Requests["budget"]): void {
  const agent = agentOf(call, request);
  if (agent && !Bun.deepEquals(request.budget, agent.record.spec.budget)) agent.amend({ budget: request.budget });
}

async function start(call: Call, order: HostedOrder): Promise<void> {
  const { store } = call.fleet;
  const { key, id, spec, prompt } = order;
  const refuseIfStopped = (): void => {
    if (store.receipts.get(`stop ${id}`)) throw new Refusal("cancelled", STOPPED_EARLY);
  };
  if (!agentOf(call, order)) {
    refuseIfStopped();
    const { signal } = settingUp.getOrInsert(key, new AbortController());
    await createHosted(call, order, signal).finally(() => settingUp.delete(key));
  }
  setBudget(call, { ...order, budget: spec.budget });
  const [options] = store.turns.byCall(id)
    ? []
    : await Promise.allSettled([hostedTurn(call, agentOf(call, order) as Agent, order)]);

  const agent = agentOf(call, order) as Agent;
  const launch = launchFor(agent.record.spec.backend, settingOf(call));
  if (options) {
    refuseIfStopped();
    // Its reviewers run over there, and count against its budget.
    agent.update({ spent: order.spent });
    const isRefused = options.status === "rejected";
    const turn = agent.accept(newTurn({ ...call, id }, agent, prompt, isRefused ? {} : options.value), launch);
    // The end of a turn tells the other machine which backend and model the agent still has.
    if (isRefused) agent.queue.drop(failure(options.reason), [turn]);
  }
  // After a restart here, only the other machine can bring the variables that it sends.
  for (const turn of agent.queue.waiting) turn.launch = launch;
  agent.changed();
}

/** How a turn stands, as soon as that differs from what was `shown`. */
async function follow(call: Call, following: Following): Promise<HostedUpdate> {
  const { fleet, gone } = call;
  const { store } = fleet;
  const { key, id, since, shown } = following;
  const { name } = store.agents.byKey(key) ?? { name: "" };
  call.progress = () => "";
  const find = (): { agent: Agent; turn: TurnRecord } => {
    const agent = fleet.lookUp(name);
    const turn = agent?.queue.all.find(({ record }) => record.call === id)?.record ?? store.turns.byCall(id);
    if (!agent || !turn) throw new Refusal("removed", "The agent has been removed.");
    return { agent, turn };
  };
  await fleet.frames.until(() => {
    const { agent, turn } = find();
    return agent.held || store.frames.last(key).seq > since || !Bun.deepEquals(stateOf(agent, turn), shown);
  }, gone);
  await fleet.changes.until(() => find().turn.phase === "ended", AbortSignal.timeout(GATHER_MS));
  const { agent, turn } = find();
  // Only the other machine's caller could put that right, and the queue is there.
  if (agent.held && turn.phase !== "ended") agent.queue.drop({ outcome: "over_budget", error: agent.waitReason?.why });
  return updateOf(call, agent, turn, following);
}

async function stop(call: Call, { id, ending, ...address }: Requests["stop"]): Promise<void> {
  call.fleet.store.receipts.put(`stop ${id}`, true);
  settingUp.get(address.key)?.abort(new Refusal("cancelled", STOPPED_EARLY));
  const agent = agentOf(call, address);
  const turn = agent && earlierTurn({ ...call, id }, agent);
  if (turn) await agent.queue.stop(turn, ending);
}

async function steer(call: Call, { id, prompt, ...address }: Requests["steer"]): Promise<{ taken: boolean }> {
  const agent = agentOf(call, address);
  const earlier = call.fleet.store.turns.byCall(id);
  if (earlier) return { taken: earlier.result.error !== NOT_TAKEN };
  if (!agent?.run) return { taken: false };
  const { launch } = agent.run;
  // It must not start as a turn of its own: the other machine keeps the queue.
  return agent.blockTurnsDuring(async () => {
    const turn = agent.accept(newTurn({ ...call, id }, agent, prompt, {}), launch);
    await agent.queue.steer(turn, { ...prompt, text: unseal(prompt.text, launch.env) });
    const taken = !agent.queue.waiting.includes(turn);
    if (!taken) agent.queue.drop({ outcome: "aborted", error: NOT_TAKEN }, [turn]);
    return { taken };
  });
}

const ACTIONS = {
  async start(call: Call, order: HostedOrder) {
    await serially(`hosting ${order.key}`, () => start(call, { ...order, tree: realPath(order.tree) }));
    return follow(call, order);
  },
  follow,
  async late(call: Call, request: Requests["late"]) {
    const agent = agentOf(call, request);
    return agent && writtenSince(call, agent, request.fetched);
  },
  steer,
  stop,
  budget: setBudget,
  async remove(call: Call, address: Address) {
    settingUp.get(address.key)?.abort(new Refusal("removed", "The agent was removed."));
    await serially(`hosting ${address.key}`, async () => {
      const agent = agentOf(call, address);
      if (agent) await removeAgent(call.fleet, agent, call.caller.env);
    });
  },
  doctor,
};

export async function hosted(call: Call, input: { action: keyof typeof ACTIONS }): Promise<Record<string, unknown>> {
  const { fleet, caller } = call;
  const { env = {}, limits = fleet.limits } = input as { env?: Env; limits?: Config };
  fleet.limits = { ...limits, ...ALWAYS };
  fleet.config = { ...fleet.config, ...fleet.limits };
  fleet.secrets.learnEnv(env);
  const withVariables = { ...caller, env: { ...caller.env, ...env } };
  return { ...(await ACTIONS[input.action](Object.assign(call, { caller: withVariables }), input as never)) };
}
