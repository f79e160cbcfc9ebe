import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { clearNewWorktree } from "../agents/recovery.ts";
import type { AgentRecord, TurnRecord } from "../store/records.ts";
import type { Turn } from "../turns/turn.ts";
import type { BuiltSpec } from "./spec.ts";

export interface PlannedAgent {
  record: AgentRecord;
  built: BuiltSpec;
  firstTurn?: Omit<TurnRecord, "id">;
}

/**
 * Makes the worktrees of one spawn's agents, and stores all of the agents or none. `beforeStoring` runs in the same
 * transaction, so no other call can take a name or a conversation that it has found free.
 */
export async function createAgents(
  { fleet, caller, cancelled }: Call,
  planned: PlannedAgent[],
  beforeStoring: () => void,
): Promise<{ agent: Agent; turn?: Turn }[]> {
  const { store } = fleet;
  const keys = planned.map(({ record }) => record.key);
  const worktrees = planned.map(({ record }) => record.spec.place).filter(({ worktree }) => worktree);
  const { after = [], startsLike } = planned[0]?.built ?? {};
  const predecessors = after.map(({ key, agent, project, worktree }) => ({
    key,
    name: agent,
    project: project.root,
    worktree: worktree ? (1 as const) : (0 as const),
  }));
  store.atomically(() => worktrees.map((place) => store.newWorktrees.add(place)));
  try {
    for (const place of worktrees) {
      cancelled.throwIfAborted();
      await fleet.workspace(place, caller.env).create(startsLike ?? keys[0]);
    }
    const created = store.atomically(() => {
      beforeStoring();
      const agents = planned.map(({ record, built: { launch, fallback }, firstTurn }) => {
        const agent = fleet.agent(record);
        agent.fallback = fallback;
        if (!firstTurn) agent.commit([]);
        return { agent, turn: firstTurn && agent.accept(firstTurn, launch) };
      });
      store.dependencies.add(keys[0] as string, keys, predecessors);
      return agents;
    });
    // A single agent with no message is warmed up next, so it must stay in memory.
    fleet.inOneRound(() =>
      created.map(({ agent, turn }) => (turn || agent.record.spec.batch ? agent.changed() : fleet.keep(agent))),
    );
    return created;
  } finally {
    for (const place of worktrees) await clearNewWorktree(fleet, place);
  }
}
