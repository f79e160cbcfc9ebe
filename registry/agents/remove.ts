import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { StoppedAgent } from "../schemas/results.ts";
import { clip } from "../text.ts";
import { runnerOf } from "../turns/runner.ts";
import type { Ending } from "../turns/turn.ts";
import type { Agent } from "./agent.ts";
import { keepMs } from "./expiry.ts";
import type { Fleet } from "./fleet.ts";
import { freePort } from "./ports.ts";

const KEPT_REPLY = 4000;

export const STOPPED: Ending = { outcome: "aborted" };

export function stoppedView({ record }: Agent): StoppedAgent {
  return { agent_id: record.name, outcome: record.outcome, backend: record.spec.backend, session_id: record.session };
}

/** Ends an agent's turns and processes, and forgets it. If its unmerged work cannot be kept, the agent stays. */
export function removeAgent(fleet: Fleet, agent: Agent, env: Env): Promise<StoppedAgent> {
  agent.stopWarmingUp();
  agent.removal ??= agent
    .blockTurnsDuring(() => remove(fleet, agent, env))
    .catch((error) => {
      agent.removal = undefined;
      throw error;
    });
  return agent.removal;
}

/** Removes the reviewers that the pipeline started for this author's turns, as far as those have ended. */
export async function dismissReviewers(fleet: Fleet, author: string): Promise<void> {
  const { agents, turns } = fleet.store;
  const done = agents
    .ownedBy(author)
    .filter(({ spec }) => (turns.byId(spec.owner?.turn ?? 0)?.phase ?? "ended") === "ended");
  await Promise.all(done.map((record) => removeAgent(fleet, fleet.agent(record), fleet.env)));
}

async function remove(fleet: Fleet, agent: Agent, env: Env): Promise<StoppedAgent> {
  const { record, queue } = agent;
  const { store } = fleet;
  let dropped = 0;
  const dropWaiting = (): void => {
    dropped += queue.waiting.length;
    queue.drop(STOPPED);
  };
  dropWaiting();
  if (queue.active) await queue.stop(queue.active.turn, STOPPED);
  // A message that was being steered in may have come back.
  dropWaiting();
  await Promise.all([agent.connection.close(), dismissReviewers(fleet, record.key)]);
  await runnerOf(record.spec).fetchLateWork?.(agent, env, fleet);
  // Files that were open until now are read while they are as the agent left them.
  await Promise.try(() => agent.workspace(env).journal.settle()).catch((error) => log(messageOf(error)));
  const remains = await agent.workspace(env).dispose();
  const last = fleet.shownTurn(agent)?.result;
  const result = last && { ...last, text: clip(last.text, KEPT_REPLY) };
  await store.frames.clear(record.key);
  store.atomically(() => {
    store.receipts.keepCallsOf(record.key);
    store.agents.delete(record.key);
    store.removed.add(
      { ...record, removed: { at: Date.now(), ...remains, result } },
      record.spec.owner ? 0 : Date.now() + keepMs(fleet.config),
    );
    fleet.batches.left(record);
    store.snapshots.leave(record.key);
    store.notices.deleteAbout(fleet.root, record.name);
  });
  agent.removed = true;
  freePort(record);
  await runnerOf(record.spec).cleanUp?.(agent, env, fleet);
  return { ...stoppedView(agent), ...remains, dropped: dropped || undefined };
}
