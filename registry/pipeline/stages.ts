import type { Stage } from "../store/records.ts";

/**
 * - `pass`: the stage has nothing against the work.
 * - `retry`: the work goes back to its author.
 * - `exhaust`: it has gone back as often as it may.
 * - `halt`: anything else that ends the turn, such as a question or a budget.
 */
export type StageEvent = "pass" | "retry" | "exhaust" | "halt";

/** `author` is the course of the turn itself: the model, `verify` and the doubts. */
export type Position = Stage | "author";

// biome-ignore format: a table
export const NEXT: Record<Position, Record<StageEvent, Position | "end" | null>> = {
  author:     { pass: "review",  retry: null,     exhaust: "escalation", halt: "end" },
  review:     { pass: "landing", retry: "author", exhaust: "escalation", halt: "end" },
  landing:    { pass: "end",     retry: "author", exhaust: "end",        halt: "end" },
  escalation: { pass: null,      retry: "author", exhaust: "end",        halt: "end" },
};

/** Where a turn goes. A stage that the agent has not asked for hands the event on unchanged. */
export function nextPosition(from: Position, event: StageEvent, isWanted: (stage: Stage) => boolean): Position | "end" {
  const next = NEXT[from][event];
  if (!next) throw new Error(`The stage ${from} cannot ${event}.`);
  return next === "end" || next === "author" || isWanted(next) ? next : nextPosition(next, event, isWanted);
}
