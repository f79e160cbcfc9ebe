import type { Window } from "../schemas/caller.ts";
import type { BatchRecord, Member } from "../store/batches.ts";
import type { AgentRecord, Spent, TurnRecord, TurnResult } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { oneLine } from "../text.ts";
import { overBatchBudget } from "../turns/budget.ts";
import type { WaitReason } from "../turns/turn.ts";
import { add } from "../turns/usage.ts";
import { isBusy } from "./lifecycle.ts";

/** When this many turns are the first to end, and all fail alike, the fault is hardly in the items. */
const FAILURES_THAT_HOLD = 3;
const OUTPUT_END = 200;

/** Counts a batch's agents: the busy ones by their state, the others by how their last turn ended. */
export function tally(members: Pick<Member, "state" | "outcome">[]): Record<string, number> {
  const groups = Map.groupBy(members, ({ state, outcome }) => (isBusy(state) ? state : (outcome ?? state)));
  return Object.fromEntries([...groups].map(([name, { length }]) => [name, length]));
}

/** Why a turn failed. A check's error names only the command, so the end of its output goes with it. */
export function causeOf({ error = "", checks }: TurnResult): string {
  const output = checks.findLast(({ exit_code }) => exit_code !== 0)?.output?.trim();
  return output ? `${error} Output: ${output.slice(-OUTPUT_END)}` : error;
}

/** A cause without what differs from one item to the next: names, keys, request ids and times. */
function gist(result: TurnResult, { name, item = name }: AgentRecord): string {
  const own = new RegExp(`(?<!\\w)(${[name, item].map(RegExp.escape).join("|")})(?!\\w)`, "g");
  const general = (text = ""): string =>
    text.replace(own, "…").replace(/[\w.-]+/g, (word) => (/\d/.test(word) && !/^\d{1,3}\.?$/.test(word) ? "…" : word));
  const checks = result.checks.map((check) => ({ ...check, output: general(check.output) }));
  return oneLine(causeOf({ ...result, error: general(result.error), checks }), 600);
}

/** One project's batches: their shared budget, the hold after early failures, and the one notice at their end. */
export class Batches {
  /** The scheduler asks about each waiting agent at each change, which is too often for the store. */
  readonly #known = new Map<string, BatchRecord>();

  constructor(private readonly fleet: { readonly root: string; readonly store: Store }) {}

  get(name: string | undefined): BatchRecord | undefined {
    if (name === undefined) return undefined;
    const batch = this.#known.get(name) ?? this.fleet.store.batches.get(this.fleet.root, name);
    if (batch) this.#known.set(name, batch);
    return batch;
  }

  save(batch: BatchRecord): void {
    this.fleet.store.batches.save(this.fleet.root, batch);
    this.#known.set(batch.name, batch);
  }

  /** A turn that was sent to one agent by name is not held by failures, so that a mend can be tried on it. */
  whyWait({ spec }: AgentRecord, turn: TurnRecord): WaitReason | undefined {
    const batch = this.get(spec.batch);
    if (!batch) return undefined;
    const over = overBatchBudget(batch);
    if (over) return { why: over, needsCaller: true };
    const { name, alike } = batch;
    if (!turn.batched || !alike || alike.count < FAILURES_THAT_HOLD) return undefined;
    const why = `The first ${alike.count} of ${name} failed alike (${alike.error}). Mend that, then send to ${name}.`;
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
    const [{ alike }, { outcome }] = [batch, result];
    if (alike && (outcome === "failed" || outcome === "timed_out")) {
      const way = gist(result, record);
      if (alike.count === 0 || way === alike.error) batch.alike = { error: way, count: alike.count + 1 };
      else if (alike.count < FAILURES_THAT_HOLD) batch.alike = undefined;
    }
    if (outcome === "completed") batch.alike = undefined;
    if (alike !== batch.alike) this.save(batch);
    const { root, store } = this.fleet;
    if (batched) store.notices.deleteAbout(root, record.name, ["finished", "failed"]);
    if (alike && !batch.alike) store.notices.deleteAbout(root, batch.name, ["held"]);
    const isOver = (): boolean =>
      !(["queued", "running"] as const).some((state) => store.batches.hasAny(root, batch.name, state));
    if (batched && isOver()) this.#tellEnd(batch.name, window);
  }

  /** Called while an agent is deleted from the store. A batch goes with its last agent. */
  left({ spec: { batch } }: AgentRecord): void {
    const { root, store } = this.fleet;
    if (!batch || !store.batches.deleteIfEmpty(root, batch)) return;
    this.#known.delete(batch);
    store.notices.deleteAbout(root, batch);
  }

  #tellEnd(name: string, window: Window): void {
    const { root, store } = this.fleet;
    const counts = Object.entries(tally(store.batches.members(root, name)));
    const well = counts.every(([outcome]) => outcome === "completed" || outcome === "aborted");
    const text = `${name} has ended: ${counts.map(([outcome, count]) => `${count} ${outcome}`).join(", ")}`;
    store.notices.deleteAbout(root, name);
    store.notices.add(root, { agent: name, window, kind: well ? "finished" : "failed", text });
  }
}
