import type { Fleet } from "../../agents/fleet.ts";
import { inBackground } from "../../background.ts";
import { keptIn } from "../../changes/tree.ts";
import type { AgentRecord, TurnRecord } from "../../store/records.ts";
import { DraftChecks, type MergeCheck } from "./checks.ts";
import type { Landed } from "./queue.ts";

// The queue runs the checks that it has put off as the last work of a call or a batch lands. That work may never land.

/** Runs the checks on the target as it is, and gives those that fail. */
export async function runPutOff(
  fleet: Fleet,
  checks: MergeCheck[],
  branch: string | undefined,
  signal: AbortSignal,
): Promise<Landed["broken"]> {
  using _ = keptIn(fleet.home, fleet.store).protect();
  const broken: Landed["broken"] = [];
  let trials: DraftChecks | undefined;
  for (const check of new Map(checks.map((check) => [check.id, check])).values()) {
    const { owner, env } = check;
    if (!fleet.store.agents.byKey(owner.key)) continue;
    trials ??= new DraftChecks(fleet, await fleet.workspace(owner.spec.place, env).draft(branch), signal, branch);
    const failure = await trials.alone(check);
    if (failure) broken.push({ owner, failure });
  }
  return broken;
}

/** By project and batch. */
const atEnd = new Map<string, () => Promise<void>>();
const nameOf = ({ project, spec }: AgentRecord): string => `${project}\0${spec.batch}`;

/** Sets what is done when the last turn of this agent's batch has ended, in place of what was set before. */
export function whenBatchEnds(agent: AgentRecord, work: (() => Promise<void>) | undefined): void {
  if (work && agent.spec.batch) atEnd.set(nameOf(agent), work);
  else atEnd.delete(nameOf(agent));
}

/** Call once a turn's end is stored. After a `stop`, nothing more is started. */
export function turnEnded(fleet: Fleet, agent: AgentRecord, { result }: TurnRecord): void {
  const work = atEnd.get(nameOf(agent));
  if (!work || fleet.busyIn(agent.spec.batch).size > 0) return;
  whenBatchEnds(agent, undefined);
  if (result.outcome !== "aborted") inBackground(work());
}
