import { problemOf } from "../../../registry/refusal.ts";
import type { OverviewRow } from "../../../registry/schemas/page.ts";
import { worded } from "../../../registry/schemas/problems.ts";
import type { Need } from "../../../registry/schemas/results.ts";
import { duration } from "../../../registry/text.ts";
import { counted, nowText, toneOf } from "../../cli/words.ts";

/** In the order of urgency: its colour, and how the header counts it. */
export const NEEDS: Record<Need, { tone: string; count(count: number): string }> = {
  question: { tone: "waiting", count: (count) => counted(count, "question") },
  doubt: { tone: "waiting", count: (count) => `${count} doubted` },
  rejected: { tone: "bad", count: (count) => `${count} rejected` },
  failed: { tone: "bad", count: (count) => `${count} failed` },
  held: { tone: "waiting", count: (count) => `${count} held` },
  unmerged: { tone: "held", count: (count) => `${count} unmerged` },
};

export const spaced = (word: string): string => word.replace("_", " ");
export const isBusy = ({ state, removed }: OverviewRow): boolean => !removed && ["running", "queued"].includes(state);

/** An agent's standing in a word or two. */
export function statusOf(row: OverviewRow): { word: string; tone: string } {
  const { removed, needs, outcome, state, stalled } = row;
  const ending = outcome === "aborted" ? "stopped" : spaced(outcome ?? state);
  if (removed) return { word: outcome ? `${ending}, removed` : "removed", tone: "quiet" };
  if (needs === "failed") return { word: spaced(outcome ?? needs), tone: "bad" };
  if (needs) return { word: needs === "doubt" ? "doubted" : needs, tone: NEEDS[needs].tone };
  if (isBusy(row)) return { word: stalled ? "stalled" : state, tone: toneOf(row) };
  return { word: ending, tone: toneOf({ outcome }) };
}

export const seconds = (ms: number): string => `${ms < 500 ? "<" : ""}${duration(Math.max(ms, 1000))}`;

const TIME = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const DAY = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short" });

/** Local time, with the day unless that is today. */
export function when(time: number | string, withDay = false): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return `${withDay || !isToday ? `${DAY.format(date)}, ` : ""}${TIME.format(date)}`;
}

/** Where a tool's refusal would name a tool and its arguments, the page names its button. */
const WAYS_OUT: Parameters<typeof worded>[1] = {
  send: "Press Retry, or send it a message to go on.",
  sync: "Press Sync, and then try again.",
  stop_turn: "Wait for it, or press Stop.",
  raise_budget: "Raise it below, and press Retry.",
};

export const problemText = (problem: Parameters<typeof worded>[0]): string => worded(problem, WAYS_OUT);
export const errorText = (error: unknown): string => problemText(problemOf(error));

/** What a busy agent is doing or waiting for, in local time. */
export function doingText(row: OverviewRow): string {
  const { waits_until: until } = row;
  return until ? nowText(row).replace(new Date(until).toISOString(), when(until)) : nowText(row);
}
