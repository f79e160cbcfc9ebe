import type { Env } from "../schemas/home.ts";
import type { StoppedAgent } from "../schemas/results.ts";
import type { Agent } from "./agent.ts";
import type { Ending } from "./turn.ts";
import { dropTurns, stopTurn } from "./turns.ts";

export const STOPPED: Ending = { outcome: "aborted" };

export function stoppedView({ record }: Agent): StoppedAgent {
  return { agent_id: record.name, outcome: record.outcome, backend: record.spec.backend, session_id: record.session };
}

/** Ends an agent's turns and processes, and forgets it. If its unmerged work cannot be kept, the agent stays. */
export function removeAgent(agent: Agent, env: Env): Promise<StoppedAgent> {
  agent.stopWarmingUp();
  agent.leaving ??= agent
    .chore(() => remove(agent, env))
    .catch((error) => {
      agent.leaving = undefined;
      throw error;
    });
  return agent.leaving;
}

async function remove(agent: Agent, env: Env): Promise<StoppedAgent> {
  const { record, fleet, run } = agent;
  const { store } = fleet;
  let dropped = 0;
  const dropWaiting = (): void => {
    dropped += agent.queue.length;
    dropTurns(agent, [...agent.queue], STOPPED);
  };
  dropWaiting();
  if (run) await stopTurn(agent, run.turn, STOPPED);
  // A message that was being steered in may have come back.
  dropWaiting();
  await agent.release();
  const branch = await agent.workspace(env).dispose();
  await store.frames.clear(record.key);
  store.atomically(() => {
    store.receipts.outlive(record.key);
    store.agents.delete(record.key);
    store.notices.deleteAbout(fleet.root, record.name);
  });
  agent.removed = true;
  return { ...stoppedView(agent), branch, dropped: dropped || undefined };
}
