import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { removeAgent, STOPPED, stoppedView } from "../agents/remove.ts";
import { inParallel } from "../pace.ts";
import { stopTogether } from "../requests/batch-calls.ts";
import { unlessAway } from "../requests/machines.ts";
import type { PruneInput, StopInput } from "../schemas/inputs.ts";
import type { State } from "../schemas/options.ts";
import type { StoppedAgent, StoppedAgents } from "../schemas/results.ts";
import { redactError } from "../secrets.ts";
import type { AgentRecord } from "../store/records.ts";
import { compact } from "../views/agent.ts";
import { fitting } from "../views/batch.ts";
import { markTold } from "../views/notices.ts";

interface Stopped {
  view: StoppedAgent;
  batch?: string;
}

async function endTurn(call: Call, agent: Agent): Promise<StoppedAgent> {
  const { store } = call.fleet;
  // Tried again after a crash, the call must not end the next turn as well.
  const receipt = `${call.id} ${agent.record.key}`;
  const id = store.receipts.get<number>(receipt) ?? call.turn ?? agent.queue.all[0]?.record.id ?? 0;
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
    unlessAway(call, agent, remove, remove ? removeAgent(fleet, agent, caller.env) : endTurn(call, agent));
  await fleet.spawned(agent_id ? [agent_id] : undefined);
  fleet.store.ifRoom(() => fleet.store.pullRequests.stopFollowing(fleet.root, agent_id));
  const isBatch = fleet.batches.get(agent_id) !== undefined;
  if (agent_id && !isBatch) return compact(await stopOne(fleet.find(agent_id)));

  const isMeant = ({ spec }: AgentRecord): boolean => !isBatch || spec.batch === agent_id;
  const busy = [...fleet.busyIn(isBatch ? agent_id : undefined)];
  const stopped = await stopTogether(fleet, busy, (agent) => {
    if (remove)
      agent.queue.drop(
        STOPPED,
        agent.queue.waiting.filter(({ record }) => record.batched),
      );
    return catchingErrors(agent, stopOne(agent));
  });
  markTold(
    call,
    busy.flatMap(({ record }) => record.spec.batch ?? []),
  );
  const tried = new Set(busy.map(({ record }) => record.name));
  const isLeft = (record: AgentRecord): boolean => isMeant(record) && !tried.has(record.name);
  return countingBatches(call, [...stopped, ...(remove ? await removeResting(call, ["idle", "dead"], isLeft) : [])]);
}

export async function prune(call: Call, { states }: PruneInput): Promise<StoppedAgents> {
  return countingBatches(call, await removeResting(call, [...new Set(states)]));
}

/** A batch's agents are counted, and named only where something is left to do. */
function countingBatches(call: Call, stopped: Stopped[]): StoppedAgents {
  const single = stopped.filter(({ batch }) => !batch).map(({ view }) => view);
  const byBatch = Map.groupBy(
    stopped.filter(({ batch }) => batch),
    ({ batch }) => batch,
  );
  if (byBatch.size === 0) return { agents: single };
  const notable = stopped.filter(({ batch, view }) => batch && (view.branch || view.error));
  const { shown, more } = fitting(call, notable, ({ view: { agent_id, state, branch, other_branches, error } }) =>
    compact({ agent_id, state, branch, other_branches, error }),
  );
  const counts = [...byBatch].map(([name, all]) => [name, all.filter(({ view }) => !view.error).length]);
  return { agents: [...single, ...shown], batches: Object.fromEntries(counts), ...compact({ more }) };
}

async function removeResting(
  { fleet, caller }: Call,
  states: State[],
  wanted: (record: AgentRecord) => boolean = () => true,
): Promise<Stopped[]> {
  const records = states.flatMap((state) => fleet.store.agents.inState(fleet.root, state)).filter(wanted);
  const removed: Stopped[] = [];
  await inParallel(records, async ({ name }) => {
    const agent = fleet.lookUp(name);
    // It may have been sent a message in the meantime.
    if (!agent || !states.includes(agent.record.state)) return;
    removed.push(await catchingErrors(agent, removeAgent(fleet, agent, caller.env)));
  });
  return removed;
}

/** One agent that cannot be stopped does not keep the others from it. */
function catchingErrors(agent: Agent, stopping: Promise<StoppedAgent>): Promise<Stopped> {
  return stopping
    .catch((error) => ({ ...stoppedView(agent), state: agent.record.state, error: redactError(error) }))
    .then((view) => ({ view: compact(view), batch: agent.record.spec.batch }));
}
