import type { Agent } from "../agents/agent.ts";
import { removeAgent, STOPPED, stoppedView } from "../agents/remove.ts";
import { inParallel } from "../pace.ts";
import { messageOf } from "../refusal.ts";
import type { PruneInput, StopInput } from "../schemas/inputs.ts";
import type { State } from "../schemas/options.ts";
import type { StoppedAgent, StoppedAgents } from "../schemas/results.ts";
import { redact } from "../secrets.ts";
import type { Call } from "./call.ts";
import { markTold } from "./notices.ts";
import { compact } from "./views.ts";

async function endTurn(call: Call, agent: Agent): Promise<StoppedAgent> {
  const { store } = call.fleet;
  // Tried again after a crash, the call must not end the next turn as well.
  const receipt = `${call.id} ${agent.record.key}`;
  const id = store.receipts.get<number>(receipt) ?? agent.queue.all[0]?.record.id ?? 0;
  store.ifRoom(() => store.receipts.put(receipt, id));
  const turn = agent.queue.all.find(({ record }) => record.id === id);
  if (turn) await agent.queue.stop(turn, STOPPED);
  const { outcome } = (turn?.record ?? store.turns.byId(id))?.result ?? {};
  markTold(call, [agent.record.name]);
  return { ...stoppedView(agent), outcome, state: agent.record.state };
}

export async function stop(call: Call, { agent_id, remove }: StopInput): Promise<StoppedAgent | StoppedAgents> {
  const { fleet, caller } = call;
  const stopOne = (agent: Agent): Promise<StoppedAgent> =>
    remove ? removeAgent(fleet, agent, caller.env) : endTurn(call, agent);
  await fleet.spawned(agent_id ? [agent_id] : undefined);
  if (agent_id) return compact(await stopOne(fleet.find(agent_id)));

  // The waiting ones first, so that none starts in the place of one that was running.
  const busy = fleet.busy.sort((a, b) => Number(!!a.run) - Number(!!b.run));
  const stopped = await Promise.all(busy.map((agent) => reporting(agent, stopOne(agent))));
  const tried = new Set(stopped.map((each) => each.agent_id));
  return { agents: [...stopped, ...(remove ? await removeResting(call, ["idle", "dead"], tried) : [])] };
}

export async function prune(call: Call, { states }: PruneInput): Promise<StoppedAgents> {
  return { agents: await removeResting(call, [...new Set(states)]) };
}

async function removeResting(
  { fleet, caller }: Call,
  states: State[],
  except = new Set<string>(),
): Promise<StoppedAgent[]> {
  const records = states.flatMap((state) => fleet.store.agents.inState(fleet.root, state));
  const removed: StoppedAgent[] = [];
  await inParallel(records, async ({ name }) => {
    const agent = except.has(name) ? undefined : fleet.lookUp(name);
    // It may have been sent a message in the meantime.
    if (!agent || !states.includes(agent.record.state)) return;
    removed.push(await reporting(agent, removeAgent(fleet, agent, caller.env)));
  });
  return removed;
}

/** One agent that cannot be stopped does not keep the others from it. */
function reporting(agent: Agent, stopping: Promise<StoppedAgent>): Promise<StoppedAgent> {
  return stopping
    .catch((error) => ({ ...stoppedView(agent), state: agent.record.state, error: redact(messageOf(error)) }))
    .then(compact);
}
