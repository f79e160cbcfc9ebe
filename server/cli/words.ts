import type { Overview } from "../../registry/schemas/page.ts";
import type { Group, ReportRow } from "../../registry/schemas/report.ts";
import type { AgentView, LockEvent, Usage } from "../../registry/schemas/results.ts";
import { counted } from "../../registry/text.ts";

export { counted };

/** Wording that the terminal and the page share, so nothing here may need Bun or a browser. */

/** Control characters but tab and line ends, and the marks that reorder text. A lone CR would overwrite its line. */
const UNSAFE = /[^\P{Cc}\t\n\r]|\r(?!\n)|[\u202a-\u202e\u2066-\u2069]/gu;

/** Shows terminal escapes as text. The form is JSON's own, so JSON stays valid. */
export function escapeControls(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export type Part = string | false | 0 | undefined;

/** The parts that are not empty, on one line. */
export function dotted(...parts: Part[]): string {
  return parts.filter(Boolean).join(" · ");
}

function dollars(usd: number, { estimated, unpriced_tokens }: Usage): string {
  return `${estimated ? "~" : ""}$${usd.toFixed(usd < 0.01 ? 4 : 2)}${unpriced_tokens ? "+" : ""}`;
}

const tokens = (usage: Usage): number => usage.input_tokens + usage.output_tokens;

function roughly(count: number): string {
  if (count < 10_000) return String(count);
  return count < 999_500 ? `${Math.round(count / 1000)}k` : `${(count / 1e6).toFixed(1)}M`;
}

/** Dollars, or tokens where the price is unknown. */
export function costText(usage: Usage | undefined): string {
  if (!usage) return "";
  return usage.usd === undefined ? `${roughly(tokens(usage))} tokens` : dollars(usage.usd, usage);
}

export function usageText(usage: Usage | undefined): string {
  if (!usage) return "";
  const cached = usage.cached_tokens ? ` and ${roughly(usage.cached_tokens)} cached` : "";
  return `${counted(tokens(usage), "token")}${cached}, ${usage.usd === undefined ? "cost unknown" : dollars(usage.usd, usage)}`;
}

/** What a busy agent is doing or waiting for. */
export function nowText({ activity, stalled, waiting }: AgentView): string {
  if (activity) return stalled ? `stalled: ${activity}` : activity;
  return waiting ? `waiting: ${waiting}` : "";
}

export function fleetText({ counts, usage }: Overview): string {
  const states = Object.entries(counts).map(([state, count]) => count && `${count} ${state}`);
  return dotted(...states, costText(usage)) || "no agents";
}

/** How many agents an overview leaves out. */
export function unlisted({ counts, agents }: Overview): number {
  return Object.values(counts).reduce((sum, count) => sum + count) - agents.length;
}

export type Tone = "busy" | "waiting" | "good" | "bad" | "quiet";

export function toneOf({ state, outcome, stalled }: Partial<AgentView>): Tone {
  if (state === "queued" || stalled || outcome === "blocked") return "waiting";
  if (state === "running") return "busy";
  if (state === "dead") return "bad";
  if (!outcome || outcome === "aborted") return "quiet";
  return outcome === "completed" ? "good" : "bad";
}

export const RESTART_TEXT = "The provider began its reply again, so what it had sent of it is void.";

export function lockText({ phase, pattern, holder }: LockEvent): string {
  if (phase === "waiting") return `waits for ${pattern}, which ${holder} holds`;
  return `${phase === "held" ? "holds" : "lets go of"} ${pattern}`;
}

export const GROUP_TITLES: Record<Group, string> = {
  question: "Needs an answer",
  doubt: "Doubted",
  rejected: "Rejected",
  failed: "Failed",
  held: "Held",
  unmerged: "Unmerged",
  unchanged: "Changed nothing",
  working: "Still working",
  landed: "Landed",
  undone: "Undone",
  stopped: "Stopped or not started",
};

/** How much these agents changed, together. Several may have changed the same file. */
export function sizeText(rows: Pick<ReportRow, "changed" | "lines">[]): string {
  const files = rows.reduce((sum, { changed }) => sum + changed, 0);
  if (files === 0) return "no changes";
  const isOne = rows.length === 1;
  if (rows.some(({ lines }) => !lines)) return counted(files, isOne ? "file" : "file change");
  const total = (side: "added" | "removed"): number => rows.reduce((sum, { lines }) => sum + (lines?.[side] ?? 0), 0);
  return `+${total("added")} −${total("removed")}${isOne ? ` in ${counted(files, "file")}` : ""}`;
}

export function verdictText({ verdict, rounds = 1 }: ReportRow): string {
  if (!verdict) return "";
  const word = { approve: "approved", request_changes: "rejected", incomplete: "no verdict" }[verdict];
  return rounds > 1 ? `${word} in round ${rounds}` : word;
}
