import type { Call } from "../../agents/call.ts";
import type { Fleet } from "../../agents/fleet.ts";
import { inBackground } from "../../background.ts";
import { keptIn } from "../../changes/tree.ts";
import type { Env } from "../../schemas/home.ts";
import type { AgentRecord, TurnRecord } from "../../store/records.ts";
import { checkOf, DraftChecks, type MergeCheck } from "./checks.ts";
import { sendBroken } from "./mending.ts";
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

/** Stores whether the batch of this agent, whose work has just landed, has checks that are still to be run. */
export function notePutOff(
  { fleet, caller }: Call,
  { spec }: AgentRecord,
  branch: string | undefined,
  isAny: boolean,
): void {
  const batch = fleet.batches.get(spec.batch);
  if (!batch || !(isAny || batch.putOff)) return;
  const putOff = isAny ? { branch, window: caller.window } : undefined;
  fleet.store.ifRoom(() => fleet.batches.save({ ...batch, putOff }));
}

function forget({ batches, store }: Fleet, name: string): void {
  const batch = batches.get(name);
  if (batch?.putOff) store.ifRoom(() => batches.save({ ...batch, putOff: undefined }));
}

/** The agents of a batch whose work is on this target. */
function landedOf({ store, root }: Fleet, batch: string, branch: string | undefined): AgentRecord[] {
  const committers = branch && new Set(store.worktrees.committersOn(branch).values());
  return store.batches
    .agents(root, batch)
    .filter(({ key }) => (committers ? committers.has(key) : store.worktrees.get(key)?.mergedAt));
}

/** By project and batch. */
const running = new Set<string>();

/** Runs a batch's put-off checks, if it has any and is over. They stay due until they have run, so no crash loses them. */
async function runIfDue(fleet: Fleet, name: string, env: Env): Promise<void> {
  const { putOff } = fleet.batches.get(name) ?? {};
  const id = `${fleet.root}\0${name}`;
  if (!putOff || fleet.busyIn(name).size > 0 || running.has(id)) return;
  const { branch, window } = putOff;
  running.add(id);
  try {
    const checks = landedOf(fleet, name, branch).flatMap((owner) => checkOf(owner, env));
    const broken = await runPutOff(fleet, checks, branch, new AbortController().signal);
    await sendBroken(fleet, { env, window }, branch, broken);
  } finally {
    running.delete(id);
    if (fleet.busyIn(name).size === 0) forget(fleet, name);
  }
}

/** Call once a turn's end is stored. After a `stop`, nothing more is started. */
export function turnEnded(fleet: Fleet, { spec: { batch } }: AgentRecord, { result }: TurnRecord, env?: Env): void {
  if (!batch || fleet.busyIn(batch).size > 0) return;
  if (result.outcome === "aborted") forget(fleet, batch);
  else if (env) inBackground(runIfDue(fleet, batch, env));
}

/** Call once a new daemon has the user's environment. */
export function resumePutOff(fleet: Fleet): void {
  for (const name of fleet.store.batches.names(fleet.root)) inBackground(runIfDue(fleet, name, fleet.env));
}
