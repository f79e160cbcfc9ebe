import type { TimelineEvent } from "../../../registry/schemas/page.ts";
import type { Outcome } from "../../../registry/schemas/results.ts";

/** A stretch in which nothing runs is folded if it is longer than this. */
const IDLE_MS = 60_000;

export interface Span {
  kind: "turn" | "wait" | "held";
  from: number;
  /** Absent while it lasts. */
  to?: number;
  outcome?: Outcome;
  pattern?: string;
  holder?: string;
}

/** One agent's events, oldest first, as the turns that it ran and the locks that it held and waited for. */
export function spansOf(events: TimelineEvent[]): Span[] {
  const spans: Span[] = [];
  let open: Span[] = [];
  for (const { type, at, cut, phase, pattern, holder, outcome } of events) {
    // A turn's end frees its locks, also where a crash kept that from being recorded.
    const ending = type === "lock" ? open.filter((span) => span.pattern === pattern) : open;
    for (const span of ending) Object.assign(span, { to: cut ?? at, outcome });
    open = open.filter(({ to }) => to === undefined);
    const kind = type === "prompt" ? "turn" : phase === "waiting" ? "wait" : phase === "held" && "held";
    if (!kind) continue;
    const span: Span = { kind, from: at, pattern, holder };
    spans.push(span);
    open.push(span);
  }
  return spans;
}

/** How long the last turn ran, over all its parts. Nothing while it runs. */
export function lastTurnMs(spans: Span[]): number | undefined {
  const turns = spans.filter(({ kind }) => kind === "turn");
  if (!turns.at(-1)?.outcome) return undefined;
  const parts = turns.slice(turns.slice(0, -1).findLastIndex(({ outcome }) => outcome) + 1);
  return parts.reduce((sum, { from, to = from }) => sum + to - from, 0);
}

export interface Wave {
  from: number;
  to: number;
}

/** The stretches of time in which something ran, oldest first. */
export function wavesOf(spans: Span[], now: number, idleMs = IDLE_MS): Wave[] {
  const waves: Wave[] = [];
  for (const { from, to = Math.max(now, from) } of spans.toSorted((a, b) => a.from - b.from)) {
    const last = waves.at(-1);
    if (last && from <= last.to + idleMs) last.to = Math.max(last.to, to);
    else waves.push({ from, to });
  }
  return waves;
}

/** The time in which anything ran. */
export function workedMs(spans: Span[], now: number): number {
  return wavesOf(spans, now, 0).reduce((sum, { from, to }) => sum + to - from, 0);
}

/** Gives a time's place from 0 to 100, with a narrow gap between waves however long nothing ran. */
export function scaleOf(waves: Wave[]): (time: number) => number {
  const gap = Math.min(3, 20 / waves.length);
  const worked = waves.reduce((sum, { from, to }) => sum + to - from, 0) || 1;
  const perMs = (100 - gap * (waves.length - 1)) / worked;
  let next = 0;
  const starts = waves.map(({ from, to }) => {
    const left = next;
    next += (to - from) * perMs + gap;
    return { from, left };
  });
  return (time) => {
    const { from, left } = starts.findLast(({ from }) => from <= time) ?? { from: time, left: 0 };
    return Math.min(left + (time - from) * perMs, 100);
  };
}
