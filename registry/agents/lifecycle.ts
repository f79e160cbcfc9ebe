import type { State } from "../schemas/options.ts";
import type { QueueEvent } from "../turns/queue.ts";

/** `lost`: the agent's process ends unasked. */
export type LifeEvent = QueueEvent | "lost";

// biome-ignore format: a table
const NEXT: Record<State, Record<LifeEvent, State | null>> = {
  idle:    { message: "queued",  start: null,      finish: null,   cut: null,   drop: "idle",    lost: "dead" },
  dead:    { message: "queued",  start: null,      finish: null,   cut: null,   drop: "dead",    lost: "dead" },
  queued:  { message: "queued",  start: "running", finish: null,   cut: null,   drop: "idle",    lost: "queued" },
  running: { message: "running", start: null,      finish: "idle", cut: "dead", drop: "running", lost: "running" },
};

export function transition(state: State, event: LifeEvent): State {
  const next = NEXT[state][event];
  if (!next) throw new Error(`An agent that is ${state} cannot ${event}.`);
  return next;
}

export function isBusy(state: State): boolean {
  return state === "queued" || state === "running";
}
