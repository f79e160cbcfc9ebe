import type { Window } from "../schemas/caller.ts";
import type { BatchRecord, Failure, Member } from "../store/batches.ts";
import type { AgentRecord, Spent, TurnRecord, TurnResult } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { oneLine } from "../text.ts";
import { overBatchBudget } from "../turns/budget.ts";
import type { WaitReason } from "../turns/turn.ts";
import { add } from "../turns/usage.ts";
import { isBusy } from "./lifecycle.ts";

/** When this many turns are the first to end, and all fail in the same way, the fault is not in the items. */
const FAILURES_THAT_HOLD = 3;
const OUTPUT_END = 200;

/** Counts a batch's agents: the busy ones by their state, the others by how their last turn ended. `doubted` and `rejected` are some of the completed. */
export function tally(members: Pick<Member, "state" | "outcome" | "doubts" | "rejected">[]): Record<string, number> {
  const groups = Map.groupBy(members, ({ state, outcome }): string => (isBusy(state) ? state : (outcome ?? state)));
  const doubted = groups.get("completed")?.filter(({ doubts }) => doubts) ?? [];
  if (doubted.length > 0) groups.set("doubted", doubted);
  const rejected = groups.get("completed")?.filter(({ rejected }) => rejected) ?? [];
  if (rejected.length > 0) groups.set("rejected", rejected);
  return Object.fromEntries([...groups].map(([name, { length }]) => [name, length]));
}

export function failureOf({ name, item = name }: AgentRecord, { error = "", checks }: TurnResult): Failure {
  return { names: [name, item], error, output: checks.findLast(({ exit_code }) => exit_code !== 0)?.output?.trim() };
}

/** A check's error names only the command, so the end of its output goes with it. */
export function describeFailure({ error, output }: Omit<Failure, "names">): string {
  return output ? `${error} Output: ${output.slice(-OUTPUT_END)}` : error;
}

/**
 * Whether they differ only in their agents' names and items, ids and times. Each item is masked in all of them, since
 * one such as `core` or `1` may also be a word of the error that they share.
 */
function areTheSame(failures: Failure[]): boolean {
  const names = failures.flatMap(({ names }) => names).sort((a, b) => b.length - a.length);
  const anyName = new RegExp(`(?<![a-zA-Z\\d])(${names.map(RegExp.escape).join("|")})(?![a-zA-Z\\d])`, "g");
  const isId = (word: string): boolean => /\d/.test(word) && !/^\d{1,3}\.?$/.test(word);
  const masked = (text = ""): string =>
    text.replace(anyName, "0000").replace(/[\w.-]+/g, (word) => (isId(word) ? "…" : word));
  const causes = failures.map(({ error, output }) => describeFailure({ error: masked(error), output: masked(output) }));
  return new Set(causes.map((cause) => oneLine(cause, 600))).size === 1;
}

/** One project's batches: their shared budget, the hold after early failures, and the one notice at their end. */
export class Batches {
  constructor(private readonly fleet: { readonly root: string; readonly store: Store }) {}

  get(name: string | undefined): BatchRecord | undefined {
    return name === undefined ? undefined : this.fleet.store.batches.get(this.fleet.root, name);
  }

  save(batch: BatchRecord): void {
    this.fleet.store.batches.save(this.fleet.root, batch);
  }

  /** A turn that was sent to one agent by name is not held by failures, so that a fix can be tried on it. */
  whyWait({ spec }: AgentRecord, turn: TurnRecord): WaitReason | undefined {
    const batch = this.get(spec.batch);
    if (!batch) return undefined;
    const over = overBatchBudget(batch);
    if (over) return { why: over, needsCaller: true };
    const { name, firstFailures = [] } = batch;
    const last = turn.batched && firstFailures[FAILURES_THAT_HOLD - 1];
    if (!last) return undefined;
    const cause = oneLine(describeFailure(last), 600);
    const why = `The first ${FAILURES_THAT_HOLD} of ${name} failed alike (${cause}). Mend that, then send to ${name}.`;
    return { why, needsCaller: true };
  }

  /** Gives the error with which the batch's running turns must end, if this used up its budget. */
  spend({ spec }: AgentRecord, spent: Spent): string | undefined {
    const batch = this.get(spec.batch);
    if (!batch) return undefined;
    batch.spent = add(batch.spent, spent);
    this.save(batch);
    return overBatchBudget(batch);
  }

  /** Called while the end of an agent's turn is stored, after its record. */
  ended(record: AgentRecord, { result, window, batched }: TurnRecord): void {
    const batch = this.get(record.spec.batch);
    if (!batch) return;
    const { root, store } = this.fleet;
    if (batch.firstFailures) this.#countFailure(batch, batch.firstFailures, record, result);
    if (batched) store.notices.deleteAbout(root, record.name, ["finished", "failed"]);
    const isOver = (): boolean =>
      !(["queued", "running"] as const).some((state) => store.batches.hasAny(root, batch.name, state));
    if (batched && isOver()) this.#tellEnd(batch.name, window);
  }

  /** Called while an agent is deleted from the store. A batch goes with its last agent. */
  left({ spec: { batch } }: AgentRecord): void {
    const { root, store } = this.fleet;
    if (batch && store.batches.deleteIfEmpty(root, batch)) store.notices.deleteAbout(root, batch);
  }

  #countFailure(batch: BatchRecord, earlier: Failure[], record: AgentRecord, result: TurnResult): void {
    if (result.outcome === "completed") {
      this.save({ ...batch, firstFailures: undefined });
      this.fleet.store.notices.deleteAbout(this.fleet.root, batch.name, ["held"]);
    } else if ((result.outcome === "failed" || result.outcome === "timed_out") && earlier.length < FAILURES_THAT_HOLD) {
      const failures = [...earlier, failureOf(record, result)];
      this.save({ ...batch, firstFailures: areTheSame(failures) ? failures : undefined });
    }
  }

  #tellEnd(name: string, window: Window): void {
    const { root, store } = this.fleet;
    const counts = Object.entries(tally(store.batches.members(root, name)));
    const well = counts.every(([outcome]) => ["completed", "doubted", "aborted"].includes(outcome));
    const text = `${name} has ended: ${counts.map(([outcome, count]) => `${count} ${outcome}`).join(", ")}`;
    store.notices.deleteAbout(root, name);
    store.notices.add(root, { agent: name, window, kind: well ? "finished" : "failed", text });
  }
}
