import { effect, signal } from "@preact/signals";
import { render, type VNode } from "preact";
import { costText, dotted } from "../../cli/words.ts";
import { AgentList } from "./agent-list.tsx";
import { AgentPane, PaneHead } from "./agent-pane.tsx";
import { BatchPane } from "./batch-pane.tsx";
import { Confirm } from "./confirm.tsx";
import { chosenAgent, chosenBatch, filter, inPane, missing, overview, setFilter } from "./fleet-state.ts";
import { KeyHelp, onKey } from "./keys.tsx";
import { followLinks } from "./links.ts";
import { now, startDaemon, startFailure, stayCurrent, trouble } from "./live.ts";
import { TimelineView } from "./timeline-view.tsx";
import { NEEDS, when } from "./wording.ts";

const theme = signal(localStorage.getItem("theme") ?? "");
const projectName = (): string => overview.value?.project.split("/").at(-1) ?? "";

function switchTheme(): void {
  const isDark = theme.value ? theme.value === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  theme.value = isDark ? "light" : "dark";
  localStorage.setItem("theme", theme.value);
}

/** What needs the user, by kind. Each count is a filter. */
function Totals(): VNode | null {
  if (!overview.value) return null;
  const { agents, counts, usage } = overview.value;
  const needing = Map.groupBy(agents, ({ needs }) => needs);
  const queued = counts.queued - agents.filter(({ state, needs }) => needs && state === "queued").length;
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  const kinds = (Object.keys(NEEDS) as (keyof typeof NEEDS)[]).filter((need) => needing.has(need));
  return (
    <p id="totals">
      {kinds.map((need) => {
        const isOn = filter.value === `needs:${need}`;
        return (
          <button
            key={need}
            type="button"
            class={`need ${NEEDS[need].tone}`}
            aria-pressed={isOn}
            onClick={() => {
              setFilter(isOn ? "" : `needs:${need}`);
              inPane.value = false;
            }}
          >
            {NEEDS[need].count(needing.get(need)?.length ?? 0)}
          </button>
        );
      })}
      <span>
        {dotted(
          total && !kinds.length && "Nothing needs you",
          counts.running && `${counts.running} running`,
          queued && `${queued} queued`,
          total && `${total} in all`,
          costText(usage),
        )}
      </span>
    </p>
  );
}

function Trouble(): VNode {
  const { text, canStart } = trouble.value ?? {};
  return (
    <div role="alert">
      {text && (
        <p id="trouble" class="callout waiting">
          <span>
            {text} {overview.value && `This is how things stood at ${when(now.value)}.`}{" "}
            {canStart && startFailure.value}
          </span>
          {canStart && (
            <button type="button" onClick={startDaemon}>
              Start it
            </button>
          )}
        </p>
      )}
    </div>
  );
}

function Pane(): VNode | null {
  const [agent, batch] = [chosenAgent.value, chosenBatch.value];
  if (missing.value)
    return (
      <section id="pane" aria-labelledby="name">
        <PaneHead name={missing.value}>
          <p role="alert">This project has no agent or batch of that name.</p>
        </PaneHead>
      </section>
    );
  if (!agent && !batch) return null;
  return (
    <section id="pane" aria-labelledby="name">
      {agent && <AgentPane key={agent.key} agent={agent} />}
      {batch && <BatchPane key={batch.id} {...batch} />}
    </section>
  );
}

function Top(): VNode {
  return (
    <header id="top">
      <h1>
        deleg8 <span>{projectName()}</span>
      </h1>
      <Totals />
      <input
        id="filter"
        type="search"
        placeholder="Filter"
        aria-label="Filter agents"
        data-key="/"
        value={filter.value}
        onInput={({ currentTarget }) => setFilter(currentTarget.value)}
      />
      <button type="button" data-key="t" onClick={switchTheme}>
        Theme
      </button>
      <button type="button" id="help" popovertarget="keys" data-key="?">
        Keys
      </button>
    </header>
  );
}

function Page(): VNode {
  return (
    <>
      <Top />
      <Trouble />
      <main class={inPane.value ? "in-pane" : ""}>
        <AgentList />
        <TimelineView />
        <Pane />
      </main>
      <Confirm />
      <KeyHelp />
    </>
  );
}

render(<Page />, document.body);
document.addEventListener("keydown", onKey);
effect(() => {
  document.documentElement.style.colorScheme = theme.value;
});
effect(() => {
  const needing = overview.value?.agents.filter(({ needs }) => needs).length;
  document.title = `${needing ? `(${needing}) ` : ""}${dotted(projectName(), "deleg8")}`;
});
const stopWaiting = overview.subscribe((view) => {
  if (!view) return;
  stopWaiting();
  followLinks();
});
stayCurrent();
