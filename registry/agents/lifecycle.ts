import type { State } from "../schemas/options.ts";

/**
 * - `message`: a turn is waiting to run.
 * - `start`: the first waiting turn begins.
 * - `finish`: the running turn ends, or goes back to the queue.
 * - `cut`: a crash ends the running turn.
 * - `drop`: the waiting turns are taken away.
 * - `lost`: the agent's process ends unasked.
 */
export type LifeEvent = "message" | "start" | "finish" | "cut" | "drop" | "lost";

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
