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
  const { fleet, record } = agent;
  return agent.chore(async () => {
    if (agent.removed) return stoppedView(agent);
    let dropped = 0;
    const dropWaiting = (): void => {
      dropped += agent.queue.length;
      dropTurns(agent, [...agent.queue], STOPPED);
    };
    dropWaiting();
    if (agent.run) await stopTurn(agent, agent.run.turn, STOPPED);
    await agent.release();
    const branch = await agent.workspace(env).dispose();
    dropWaiting();
    fleet.store.atomically(() => {
      fleet.store.agents.delete(record.key);
      fleet.store.notices.deleteAbout(fleet.root, record.name);
    });
    agent.removed = true;
    return { ...stoppedView(agent), branch, dropped: dropped || undefined };
  });
}
