import { oneLine } from "../text.ts";
import { report } from "../turns/prompts.ts";
import type { WaitReason } from "../turns/turn.ts";
import type { Agent } from "./agent.ts";
import type { Fleet } from "./fleet.ts";
import { isBusy } from "./lifecycle.ts";

/**
 * Collects the reports of the agents that this one comes `after`, each as soon as it completes, since it may be
 * removed later. If one has failed, this agent's waiting turns are called off.
 */
export function awaitPredecessors(fleet: Fleet, agent: Agent): WaitReason | undefined {
  const { record } = agent;
  const pending: string[] = [];
  for (const predecessor of record.spec.after.filter(({ report }) => !report)) {
    const { place } = predecessor;
    const found = fleet.lookUp(place.agent);
    const other = found?.record.key === place.key ? found : undefined;
    if (other && (isBusy(other.record.state) || !other.record.outcome)) {
      pending.push(place.agent);
      continue;
    }
    const result = other && fleet.shownTurn(other)?.result;
    if (result?.outcome !== "completed") {
      const fate = result
        ? `ended ${result.outcome}${result.error ? `: ${oneLine(result.error, 200)}` : "."}`
        : "was removed.";
      record.spec.after = [];
      agent.queue.drop({
        outcome: "failed",
        error: `Not started, because ${place.agent} ${fate}\nTo run ${record.name} anyway, send it its prompt.`,
      });
      return { why: "called off" };
    }
    const elsewhere = place.worktree && !record.spec.place.worktree;
    predecessor.report = report(place.agent, result, elsewhere ? fleet.workspace(place, fleet.env).root : undefined);
    agent.commit([]);
  }
  return pending.length ? { why: `after ${pending.join(", ")}` } : undefined;
}
