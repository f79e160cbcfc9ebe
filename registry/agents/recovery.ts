import type { Launch } from "../backends/contract.ts";
import { launchFor } from "../backends/installed.ts";
import { log } from "../log.ts";
import { newTag } from "../processes/tags.ts";
import { messageOf } from "../refusal.ts";
import type { Caller } from "../schemas/caller.ts";
import { redact } from "../secrets.ts";
import type { Place } from "../store/records.ts";
import { readChanges, type Turn } from "../turns/turn.ts";
import type { Agent } from "./agent.ts";
import type { Fleet } from "./fleet.ts";

const CUT = { outcome: "interrupted", error: "The daemon ended during this turn. Use send to go on." } as const;

/** Picks up an agent whose turns were open when the last daemon ended. */
export async function recoverAgent(fleet: Fleet, agent: Agent, turns: Turn[]): Promise<void> {
  const { record } = agent;
  const cut = turns.filter((turn) => turn.record.phase === "delivered");
  for (const turn of turns) if (turn.record.phase === "queued") agent.queue.add(turn);
  fleet.keep(agent);
  const running = record.state === "running";
  // A turn that had started but not reached the model simply waits again.
  if (cut.length === 0) return agent.commit(running ? ["finish", "message"] : []);

  const shown = cut.find((turn) => turn.record.id === record.shown);
  if (shown) {
    shown.record.result.text = fleet.store.frames.lastReply(record.key, shown.record.since_seq ?? 0);
    const readCut = async (): Promise<void> => {
      await agent.newGate(fleet.env, newTag(), "command").recover(shown.record.number ?? 0);
      await readChanges(agent.workspace(fleet.env).journal, shown.record);
    };
    await readCut().catch((error) => log(`${record.name}: ${messageOf(error)}`));
  }
  agent.queue.end([...new Set([shown ?? [], cut].flat())], CUT, running ? "cut" : "drop", shown !== undefined);
}

/** Removes the worktree of a `spawn` that a crash cut before its agent was stored. */
export async function clearNewWorktree(fleet: Fleet, place: Place): Promise<void> {
  try {
    if (!fleet.store.agents.byKey(place.key)) await fleet.workspace(place, fleet.env).dispose();
    fleet.store.newWorktrees.delete(place);
  } catch (error) {
    log(`removing the worktree of ${place.agent}: ${messageOf(error)}`);
  }
}

/** Gives a caller's environment to the waiting turns that lost theirs: to its own, or with `others` to all. */
export function bringEnvironment(fleet: Fleet, { env, window }: Caller, others: boolean, configProblem: unknown): void {
  const launches = new Map<string, Launch>();
  for (const agent of fleet.live.values()) {
    const { backend } = agent.record.spec;
    for (const turn of agent.queue.waiting) {
      if (turn.launch || !(others || turn.record.window.pid === window.pid)) continue;
      try {
        if (configProblem) throw configProblem;
        turn.launch = launches.getOrInsertComputed(backend, () => launchFor(backend, { ...fleet, env }));
      } catch (error) {
        turn.launchProblem = redact(messageOf(error));
        break;
      }
    }
  }
}
