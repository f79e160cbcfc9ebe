import type { Outcome, TimelineEvent } from "../../../registry/schemas/results.ts";

/** Work that starts after this much quiet is a new wave. */
const QUIET_MS = 5 * 60_000;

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
  for (const { type, at, phase, pattern, holder, outcome } of events) {
    // A turn's end frees its locks, also where a crash kept that from being recorded.
    const ending = type === "lock" ? open.filter((span) => span.pattern === pattern) : open;
    for (const span of ending) Object.assign(span, { to: at, outcome });
    open = open.filter(({ to }) => to === undefined);
    const kind = type === "prompt" ? "turn" : phase === "waiting" ? "wait" : phase === "held" && "held";
    if (!kind) continue;
    const span: Span = { kind, from: at, pattern, holder };
    spans.push(span);
    open.push(span);
  }
  return spans;
}

/** When the latest wave began. */
export function waveStart(spans: Span[]): number {
  let [start, end] = [0, -Infinity];
  for (const { from, to = Infinity } of spans.toSorted((a, b) => a.from - b.from)) {
    if (from > end + QUIET_MS) start = from;
    end = Math.max(end, to);
  }
  return start;
}
