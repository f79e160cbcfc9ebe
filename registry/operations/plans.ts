import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { namesOf } from "../changes/journal.ts";
import { admitToMerge } from "../checks/merging.ts";
import { Refusal } from "../refusal.ts";
import { earlierTurn } from "../requests/messages.ts";
import type { StopInput, UndoInput } from "../schemas/inputs.ts";
import type { MergeInput } from "../schemas/merge.ts";
import type { Plan } from "../schemas/plans.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import { findByKey, messageText } from "./inspect.ts";

/** Dry runs, and the check that what a caller expects still holds. */

function oneAgent({ fleet }: Call, names: string[] | string | undefined): Agent {
  const [name, ...others] = [names ?? []].flat();
  if (!name || others.length)
    throw new Refusal("invalid_input", "A dry run is for one agent. Name it in agent_id.", "agent_id");
  return fleet.find(name);
}

/** `subject` is the id of the turn or the undo that the plan is about. */
function versioned({ record }: Agent, plan: Omit<Plan, "version">, subject?: number): Plan {
  return { ...plan, version: Bun.hash(JSON.stringify([plan, subject, record.key, record.runs])).toString(36) };
}

export function planStop(call: Call, { agent_id, remove }: StopInput): Plan {
  const batch = call.fleet.batches.get(agent_id);
  // Its agents keep starting and ending, so which of them are busy is no part of the version.
  if (batch && !remove)
    return { agents: [...call.fleet.busyIn(batch.name)].map(({ record }) => record.name), version: batch.call };
  const agent = oneAgent(call, agent_id);
  const { queue } = agent;
  if (remove)
    return versioned(agent, { turn: queue.active?.turn.record.number, waiting: queue.waiting.map(messageText) });
  const turn = call.turn ? queue.waiting.find(({ record }) => record.id === call.turn) : queue.all[0];
  if (!turn) throw new Refusal("outdated", "Nothing was stopped: that turn is no longer running or waiting.");
  const { id, number } = turn.record;
  const waiting = queue.waiting.filter((other) => other !== turn).map(messageText);
  return versioned(agent, { turn: number, message: number ? undefined : messageText(turn), waiting }, id);
}

async function planBatchMerge(call: Call, batch: string): Promise<Plan> {
  const plans = new Map<string, Plan>();
  const left_out: string[] = [];
  for (const agent of call.fleet.expand([batch])) {
    const { record } = agent;
    try {
      admitToMerge(call.fleet.store, record, []);
      const files = await restingWorkspace(call, agent).planMerge();
      if (files.length === 0) continue;
      if (record.outcome === "completed") plans.set(record.name, versioned(agent, { files }));
      else left_out.push(record.name);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      left_out.push(record.name);
    }
  }
  if (plans.size === 0) throw new Refusal("nothing_to_do", "There is nothing to merge that is finished and undoubted.");
  const files = [...new Set(plans.values().flatMap(({ files = [] }) => files))];
  return { agents: [...plans.keys()], left_out, files, version: Bun.hash(JSON.stringify([...plans])).toString(36) };
}

export async function planMerge(call: Call, { agent_id, agent_ids }: MergeInput): Promise<Plan> {
  if (agent_id && call.fleet.batches.get(agent_id)) return planBatchMerge(call, agent_id);
  const agent = oneAgent(call, agent_id ?? agent_ids);
  const files = await restingWorkspace(call, agent).planMerge();
  if (files.length === 0) throw new Refusal("nothing_to_do", "There is nothing to merge.");
  return versioned(agent, { files });
}

export async function planUndo(call: Call, input: UndoInput): Promise<Plan> {
  if (input.files || input.turn)
    throw new Refusal(
      "invalid_input",
      "A dry run is for the whole of the last turn. Leave out files and turn.",
      "dry_run",
    );
  const agent = oneAgent(call, input.agent_id);
  const workspace = restingWorkspace(call, agent);
  if (input.redo) return planRedo(call, agent);
  const { turn, files, merged, left, lost } = await workspace.planUndo();
  const earlier = turn < call.fleet.store.frames.last(agent.record.key).turn;
  return versioned(agent, { turn, earlier, files, merged, left: [...left, ...lost] });
}

function planRedo({ fleet: { store, root } }: Call, agent: Agent): Plan {
  const last = store.journal.lastUndo(agent.record.key);
  if (!last) throw new Refusal("nothing_to_do", "There is nothing to redo.");
  const { id, turn, edits } = last;
  const merged = agent.record.spec.place.worktree ? namesOf(edits[root] ?? []) : [];
  return versioned(agent, { turn, files: namesOf(Object.values(edits).flat()), merged }, id);
}

function restingWorkspace(call: Call, agent: Agent): Workspace {
  const { name, state } = agent.record;
  if (isBusy(state) && !agent.held) throw new Refusal("busy", `${name} is ${state}.`, name, "stop_turn");
  return agent.workspace(call.caller.env);
}

/** A message that is sent again may itself have ended the turn, so it is not refused for that. */
export function refuseIfMovedOn(call: Call, agent_id: string, key: string | undefined): void {
  const agent = findByKey(call, { agent_id, key });
  if (call.turn && !earlierTurn(call, agent) && !agent.queue.all.some(({ record }) => record.id === call.turn))
    throw new Refusal("outdated", "Nothing was done: the turn that you meant has ended.");
}
