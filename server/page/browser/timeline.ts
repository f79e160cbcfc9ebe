import type { OverviewRow, Timeline, TimelineEvent } from "../../../registry/schemas/results.ts";
import { duration } from "../../../registry/text.ts";
import { harmless, toneOf } from "../../cli/words.ts";
import { call } from "./api.ts";
import { arrange, byId, element, fill, refill } from "./dom.ts";
import { type Span, spansOf, waveStart } from "./spans.ts";

const lanes = byId("lanes");
const earlierWaves = byId<HTMLInputElement>("earlier-waves");
/** By the agent's key. */
const histories = new Map<string, { events: TimelineEvent[]; spans: Span[]; lane: HTMLElement }>();
let newest = 0;

export async function loadTimeline(): Promise<void> {
  const { moments: events } = await call<Timeline>("timeline", { since: newest });
  newest = events.at(-1)?.at ?? newest;
  for (const [key, fresh] of Map.groupBy(events, ({ key }) => key)) {
    const { events: known = [], lane = element("li", "") } = histories.get(key) ?? {};
    const all = [...known, ...fresh.filter(({ seq }) => seq > (known.at(-1)?.seq ?? 0))];
    histories.set(key, { events: all, spans: spansOf(all), lane });
  }
}

const lasted = ({ from, to = Date.now() }: Span): number => to - from;

export function lastTurnMs({ key }: OverviewRow): number | undefined {
  const turn = histories.get(key)?.spans.findLast(({ kind }) => kind === "turn");
  return turn && lasted(turn);
}

function spanText(span: Span): string {
  const { kind, to, pattern, holder, outcome } = span;
  const time = duration(lasted(span));
  if (kind === "wait") return `${to ? `waited ${time}` : "waits"} for ${pattern}, behind ${holder}`;
  if (kind === "held") return to ? `held ${pattern} for ${time}` : `holds ${pattern}`;
  return to ? `${outcome ?? "paused"} after ${time}` : "running";
}

/** The style sheet places it against the lanes' `--length`, so time can pass without drawing it again. */
function bar(span: Span, start: number): HTMLElement {
  const tone = toneOf({ state: span.to ? "idle" : "running", outcome: span.outcome });
  const bar = element("i", span.kind === "turn" ? tone : span.kind);
  bar.title = harmless(spanText(span));
  bar.style.setProperty("--from", String(span.from - start));
  if (span.to) bar.style.setProperty("--to", String(span.to - start));
  return bar;
}

/** The lock that matters most: the present one, else the longest wait, else the longest hold. */
function lockNote(spans: Span[]): string {
  const locks = spans.filter(({ kind }) => kind !== "turn").sort((a, b) => lasted(b) - lasted(a));
  const lock = locks.findLast(({ to }) => !to) ?? locks.find(({ kind }) => kind === "wait") ?? locks[0];
  return lock ? `${spanText(lock)}${locks.length > 2 ? ", and more" : ""}` : "";
}

export function drawTimeline(agents: OverviewRow[], selected: string | undefined): void {
  const known = agents.flatMap((agent) => {
    const history = histories.get(agent.key);
    return history ? [{ name: agent.agent_id, ...history }] : [];
  });
  const cut = earlierWaves.checked ? 0 : waveStart(known.flatMap(({ spans }) => spans));
  const shown = known
    .map((each) => ({ ...each, spans: each.spans.filter(({ from }) => from >= cut) }))
    .filter(({ spans }) => spans.length)
    .sort((a, b) => Number(a.spans[0]?.from) - Number(b.spans[0]?.from));
  const start = shown[0]?.spans[0]?.from ?? 0;
  const end = shown.flatMap(({ spans }) => spans).reduce((last, { to = Date.now() }) => Math.max(last, to), start);

  for (const { name, spans, lane } of shown) {
    lane.dataset.agent = name;
    lane.ariaCurrent = String(name === selected);
    refill(lane, [spans, start], () => [
      element("span", "", name),
      element("div", "track", ...spans.map((span) => bar(span, start))),
      element("span", "", lockNote(spans)),
    ]);
  }
  arrange(
    lanes,
    shown.map(({ lane }) => lane),
  );
  lanes.style.setProperty("--length", String(Math.max(end - start, 1)));
  const ticks = [new Date(start).toLocaleTimeString(), `+${duration((end - start) / 2)}`, `+${duration(end - start)}`];
  fill(byId("axis"), shown.length && element("div", "", ...ticks.map((tick) => element("span", "", tick))));
}
