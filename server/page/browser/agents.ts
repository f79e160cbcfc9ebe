import type { OverviewRow } from "../../../registry/schemas/results.ts";
import { duration } from "../../../registry/text.ts";
import { costText, harmless, nowText, toneOf, usageText } from "../../cli/words.ts";
import { arrange, byId, element, refill } from "./dom.ts";
import { lastTurnMs } from "./timeline.ts";

const body = byId("agents");
const filter = byId<HTMLInputElement>("filter");
let rows = new Map<string, HTMLElement>();

const seconds = (ms: number): string => `${ms < 500 ? "<" : ""}${duration(Math.max(ms, 1000))}`;

export function matching(agents: OverviewRow[]): OverviewRow[] {
  const words = filter.value.toLowerCase().split(/\s+/);
  return agents.filter(({ agent_id, state, outcome, backend, model }) => {
    const text = [agent_id, state, outcome, backend, model].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** A busy agent's time so far, and the length of a resting one's last turn. */
function timeText(agent: OverviewRow): string {
  const ms = agent.state === "running" || agent.state === "queued" ? Date.now() - agent.since : lastTurnMs(agent);
  return ms === undefined ? "" : seconds(ms);
}

function drawRow(row: HTMLElement, agent: OverviewRow): void {
  const { agent_id, state, outcome, backend, model = backend, usage } = agent;
  const now = nowText(agent);
  const cells = [
    ["name", agent_id],
    [`state ${toneOf(agent)}`, state],
    ["model", model, `${backend} ${model}`],
    [now ? "now" : `outcome ${toneOf(agent)}`, now || outcome?.replace("_", " ")],
    ["time", timeText(agent)],
    ["cost", costText(usage), usageText(usage)],
  ];
  row.dataset.agent = agent_id;
  refill(row, cells, () =>
    cells.map(([className = "", text = "", title = text]) =>
      Object.assign(element("td", className, text), { title: harmless(title) }),
    ),
  );
}

export function drawAgents(agents: OverviewRow[], selected: string | undefined): void {
  const before = rows;
  rows = new Map();
  for (const agent of agents) {
    const row = before.get(agent.agent_id) ?? element("tr", "");
    rows.set(agent.agent_id, row);
    drawRow(row, agent);
    row.ariaCurrent = String(agent.agent_id === selected);
    // The table is one stop for the Tab key.
    row.tabIndex = agent.agent_id === selected ? 0 : -1;
  }
  arrange(body, [...rows.values()]);
}

export function focusAgent(name: string): void {
  rows.get(name)?.focus({ preventScroll: true });
  for (const rowOrLane of document.querySelectorAll("[aria-current=true]"))
    rowOrLane.scrollIntoView({ block: "nearest" });
}
