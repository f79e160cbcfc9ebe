import type { Overview } from "../../../registry/schemas/results.ts";
import { fleetText, unlisted } from "../../cli/words.ts";
import { startActions } from "./actions.ts";
import { drawAgents, focusAgent, matching } from "./agents.ts";
import { byId, fill } from "./dom.ts";
import { startKeys } from "./keys.ts";
import { stayCurrent } from "./live.ts";
import { drawPane, refreshPane, startPane } from "./pane.ts";
import { drawTimeline } from "./timeline.ts";

const TICK_MS = 1000;

let view: Overview | undefined;
let selected = location.hash.slice(1);

function noteFor(view: Overview, shown: number): string {
  if (view.agents.length === 0) return "No agents yet. Start one with: deleg8 spawn NAME PROMPT";
  if (unlisted(view)) return `${unlisted(view)} older ones are not listed; deleg8 list has them all.`;
  return shown ? "" : "No agent matches the filter.";
}

function draw(): void {
  if (!view) return;
  const agents = matching(view.agents);
  // A half-written message must not pass to another agent when its own is removed.
  const mayMove = !selected || !byId<HTMLTextAreaElement>("message").value;
  const agent = view.agents.find(({ agent_id }) => agent_id === selected) ?? (mayMove ? agents[0] : undefined);
  selected = agent?.agent_id ?? selected;
  const project = view.project.split("/").at(-1);
  document.title = `${view.counts.running ? `(${view.counts.running}) ` : ""}${project} · deleg8`;
  fill(byId("project"), project);
  fill(byId("totals"), fleetText(view));
  fill(byId("fleet-note"), noteFor(view, agents.length));
  drawAgents(agents, selected);
  drawTimeline(agents, selected);
  drawPane(agent);
}

function select(name: string | undefined): void {
  if (!name) return;
  selected = name;
  draw();
  focusAgent(name);
  history.replaceState(null, "", `#${name}`);
}

function move(by: number): void {
  const names = matching(view?.agents ?? []).map(({ agent_id }) => agent_id);
  select(names[Math.max(0, Math.min(names.indexOf(selected) + by, names.length - 1))]);
}

function startTheme(): void {
  const root = document.documentElement;
  root.style.colorScheme = sessionStorage.theme ?? "";
  byId("theme").onclick = () => {
    const isDark = sessionStorage.theme
      ? sessionStorage.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    sessionStorage.theme = isDark ? "light" : "dark";
    root.style.colorScheme = sessionStorage.theme;
  };
}

startTheme();
startPane();
startActions(() => selected);
startKeys(move);
// A row is drawn again as its time passes, and a click whose two halves meet different cells is lost.
document.onmousedown = ({ target }) => select((target as Element).closest<HTMLElement>("[data-agent]")?.dataset.agent);
for (const id of ["filter", "earlier-waves"]) byId(id).oninput = draw;
setInterval(() => !document.hidden && byId("trouble").hidden && draw(), TICK_MS);
stayCurrent((latest, isFirst) => {
  view = latest;
  draw();
  if (isFirst) refreshPane();
});
