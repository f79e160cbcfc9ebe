import type { OverviewRow } from "../../../registry/schemas/page.ts";
import type { Need } from "../../../registry/schemas/results.ts";
import { duration } from "../../../registry/text.ts";
import { counted, toneOf } from "../../cli/words.ts";

/** In the order of urgency: its colour, and how the header counts it. */
export const NEEDS: Record<Need, { tone: string; count(count: number): string }> = {
  question: { tone: "waiting", count: (count) => counted(count, "question") },
  failed: { tone: "bad", count: (count) => `${count} failed` },
  held: { tone: "waiting", count: (count) => `${count} held` },
  unmerged: { tone: "held", count: (count) => `${count} unmerged` },
};

export const spaced = (word: string): string => word.replace("_", " ");
export const isBusy = ({ state, removed }: OverviewRow): boolean => !removed && ["running", "queued"].includes(state);

/** An agent's standing in a word or two. */
export function statusOf(row: OverviewRow): { word: string; tone: string } {
  const { removed, needs, outcome, state, stalled } = row;
  if (removed) return { word: "removed", tone: "quiet" };
  if (needs === "failed") return { word: spaced(outcome ?? needs), tone: "bad" };
  if (needs) return { word: needs, tone: NEEDS[needs].tone };
  if (isBusy(row)) return { word: stalled ? "stalled" : state, tone: toneOf(row) };
  return { word: outcome === "aborted" ? "stopped" : spaced(outcome ?? state), tone: toneOf({ outcome }) };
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

/** The daemon's advice names tools and their arguments. Here there are buttons for the same things. */
const ADVICE: [RegExp, string][] = [
  [/^(agent_id|budget|allow|sync|branch|message|mode steer): /, ""],
  [/stop \(remove: false\)/g, "Stop"],
  [/Send (?:it|the agent) a message with sync: true/g, "Press Sync"],
  [/a send with sync: true/g, "pressing Sync"],
  [/Use send to go on/g, "Send it a message to go on"],
  [/use send to go on/g, "press Retry"],
  [/; use send/g, ""],
  [/with send's budget/g, "with the budget below"],
  [/,? or name the other files in files/g, ""],
  [/ send with allow\b.*$/, ""],
];

export function pageWords(text: string): string {
  const local = text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => (Date.parse(time) ? when(time) : time));
  return ADVICE.reduce((said, [advice, instead]) => said.replace(advice, instead), local);
}

/** The command, host, tool or path that a refusal names, as `allow` takes it. The user sees it before it is sent. */
export function refusedSubject(refusal: string): string | undefined {
  const [, path] = /^Refused a write: (.+?) is /.exec(refusal) ?? [];
  const [, quoted] = /^Refused (?:a connection to |the tool )?`(.+?)`:/s.exec(refusal) ?? [];
  return path ?? quoted;
}
