import { oneLine, someOf } from "../text.ts";
import { report } from "../turns/prompts.ts";
import type { WaitReason } from "../turns/turn.ts";
import type { Agent } from "./agent.ts";
import type { Fleet } from "./fleet.ts";
import { isBusy } from "./lifecycle.ts";

/**
 * Collects the reports of the agents that this one comes `after`, each as soon as it completes, since it may be
 * removed later. If one has failed, this agent's waiting turns are called off.
 */
export function awaitPredecessors(
  fleet: Fleet,
  agent: Agent,
  lookUp: (name: string) => Agent | undefined,
): WaitReason | undefined {
  const { record } = agent;
  if (record.spec.after.length === 0) return undefined;
  const pending: string[] = [];
  let stuck: string | undefined;
  let collected = false;
  for (const predecessor of record.spec.after.filter(({ report }) => !report)) {
    const { place } = predecessor;
    const found = lookUp(place.agent);
    const other = found?.record.key === place.key ? found : undefined;
    if (other && (isBusy(other.record.state) || !other.record.outcome || other.record.outcome === "blocked")) {
      if (other.held || (other.record.outcome === "blocked" && !isBusy(other.record.state))) stuck ??= place.agent;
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
    const own = record.spec.place;
    const elsewhere = place.worktree && (!own.worktree || own.project.root !== place.project.root);
    const folder = elsewhere ? fleet.workspace(place, fleet.env).root : undefined;
    predecessor.report = report(place.agent, result, folder, record.spec.after.length);
    collected = true;
  }
  if (collected) agent.commit([]);
  if (pending.length === 0) return undefined;
  const why = `after ${someOf(pending)}`;
  return stuck ? { why: `${why}; ${stuck} is blocked or held`, needsCaller: true, quiet: true } : { why };
}
