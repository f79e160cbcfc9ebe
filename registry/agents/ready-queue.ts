import type { Launch } from "../backends/contract.ts";
import { quotaKey } from "../turns/quota.ts";
import type { Turn, WaitReason } from "../turns/turn.ts";
import type { Agent } from "./agent.ts";
import { amended } from "./amendments.ts";

export interface Ready {
  agent: Agent;
  turn: Turn;
  launch: Launch;
}

/** Ready turns that are under the same limits: if the first cannot start, none can, and for the same reason. */
export interface Line {
  readonly key: string;
  /** Oldest first, and never empty. */
  readonly turns: Ready[];
  /** Those who have joined since the reason was last worked out. */
  readonly newcomers: Set<Agent>;
  reason?: WaitReason;
}

/** It runs on another machine or is in the pipeline, so it takes nothing here and only has to be followed again. */
export function isUnderWay({ record }: Turn): boolean {
  return !!(record.handedOver || record.stage);
}

/** A reviewer's turn is as old as the one that it reviews, so work is finished before more is begun. */
export function byAge(a: Ready, b: Ready): number {
  const age = ({ agent, turn }: Ready): number => agent.record.spec.owner?.turn ?? turn.record.id;
  return age(a) - age(b) || a.turn.record.id - b.turn.record.id;
}

/** All that the scheduler's shared limits depend on. */
function keyOf({ agent, turn, launch }: Ready): string {
  const record = amended(agent.record, turn.record.change);
  const { fallback, machine } = record.spec;
  return JSON.stringify([
    agent.payer.record.spec.batch,
    turn.record.batched,
    !fallback,
    quotaKey(record, launch),
    machine,
    record.remote?.job,
    isUnderWay(turn),
  ]);
}

/** Where a turn is in a line, or belongs, by binary search. */
function indexFor({ turns }: Line, ready: Ready): number {
  let [low, high] = [0, turns.length];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (byAge(turns[middle] as Ready, ready) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** One project's turns that wait only for limits which they share with others, such as `max_running`. */
export class ReadyQueue {
  readonly #lines = new Map<string, Line>();
  readonly #places = new Map<Agent, { line: Line; ready: Ready }>();

  get lines(): Line[] {
    return [...this.#lines.values()];
  }

  /** An agent has one turn here at most, so this replaces its earlier one. */
  add(ready: Ready): Line {
    this.remove(ready.agent);
    const key = keyOf(ready);
    const line = this.#lines.getOrInsert(key, { key, turns: [], newcomers: new Set() });
    line.turns.splice(indexFor(line, ready), 0, ready);
    line.newcomers.add(ready.agent);
    this.#places.set(ready.agent, { line, ready });
    return line;
  }

  remove(agent: Agent): void {
    const place = this.#places.get(agent);
    if (!place) return;
    const { line, ready } = place;
    line.turns.splice(indexFor(line, ready), 1);
    line.newcomers.delete(agent);
    this.#places.delete(agent);
    if (line.turns.length === 0) this.#lines.delete(line.key);
  }
}
