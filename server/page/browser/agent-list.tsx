import { useComputed } from "@preact/signals";
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { counted, unlisted } from "../../cli/words.ts";
import type { AgentState } from "./agent-state.ts";
import {
  type Batch,
  choose,
  chosen,
  groups,
  inPane,
  isHiddenAsRemoved,
  openBatches,
  overview,
  showRemoved,
  toggleBatch,
  wordsOf,
} from "./fleet-state.ts";
import { Elapsed, Status } from "./parts.tsx";
import { isBusy, statusOf } from "./wording.ts";

interface RowProps {
  id: string;
  name: string;
  expanded?: boolean;
  onClick(): void;
  children: ComponentChildren;
}

function Row({ id, name, expanded, onClick, children }: RowProps): VNode {
  const row = useRef<HTMLButtonElement>(null);
  const isChosen = useComputed(() => chosen.value === id).value;
  const isCovered = useComputed(() => chosen.value === id && inPane.value).value;
  // Only once the page is drawn does the list have its height. On a narrow screen it has none behind the pane.
  useEffect(() => {
    if (isChosen) row.current?.scrollIntoView({ block: "nearest" });
  }, [isChosen, isCovered]);
  return (
    // The list is one stop for the Tab key.
    <button
      ref={row}
      type="button"
      class="row"
      data-name={name}
      aria-current={isChosen}
      aria-expanded={expanded}
      tabIndex={isChosen ? 0 : -1}
      onClick={onClick}
    >
      {children}
    </button>
  );
}

function AgentRow({ agent }: { agent: AgentState }): VNode {
  const row = agent.row.value;
  const { name, ended, task, about, news } = wordsOf(agent);
  const { word, tone } = statusOf(row);
  const open = (): void => {
    choose(agent.key);
    inPane.value = true;
  };
  return (
    <li>
      <Row id={agent.key} name={name} onClick={open}>
        <span class="name">{name}</span>
        <Status word={word} tone={tone} />
        <span class="time">{isBusy(row) ? <Elapsed since={row.since} /> : ended}</span>
        <span class="second">
          <span class="task">{task}</span>
          <span class="about">{about}</span>
        </span>
        {news && <span class={`news ${tone}`}>{news}</span>}
      </Row>
    </li>
  );
}

/** How many of these agents stand how. */
export function Tally({ members }: { members: AgentState[] }): VNode {
  const statuses = Map.groupBy(
    members.map(({ row }) => statusOf(row.value)),
    ({ word }) => word,
  );
  return (
    <span class="tally">
      {[...statuses].map(([word, members]) => (
        <Status
          key={word}
          word={word === "question" ? counted(members.length, word) : `${members.length} ${word}`}
          tone={members[0]?.tone ?? ""}
        />
      ))}
    </span>
  );
}

function BatchRow({ id, subject, members, shown }: Batch): VNode {
  const batch = subject.address.agent_id;
  const isOpen = openBatches.value.has(id);
  const toggle = (): void => {
    choose(id);
    toggleBatch(id);
  };
  return (
    <li>
      <Row id={id} name={batch} expanded={isOpen} onClick={toggle}>
        <span class="name">{batch}</span>
        <span class="time">batch of {members.length}</span>
        <Tally members={members} />
      </Row>
      {isOpen && (
        <ul class="members">
          <li class="whole">
            <button
              type="button"
              onClick={() => {
                choose(id);
                inPane.value = true;
              }}
            >
              The whole batch
            </button>
          </li>
          {shown.map((agent) => (
            <AgentRow key={agent.key} agent={agent} />
          ))}
        </ul>
      )}
    </li>
  );
}

function Note(): VNode | null {
  const view = overview.value;
  if (!view) return null;
  if (view.agents.length === 0)
    return (
      <p class="note">
        No agents yet. Ask Claude to delegate, or run <code>deleg8 spawn NAME PROMPT</code>
      </p>
    );
  if (groups.value.length === 0) return <p class="note">No agent matches the filter.</p>;
  const more = unlisted(view);
  return more > 0 ? (
    <p class="note">
      {more} more, which do not need you, are not listed. <code>deleg8 list</code> has all.
    </p>
  ) : null;
}

function PutAway(): VNode | null {
  const count = overview.value?.removed?.filter(isHiddenAsRemoved).length;
  if (!count) return null;
  return (
    <button
      type="button"
      class="gap"
      onClick={() => {
        showRemoved.value = true;
      }}
    >
      Show {counted(count, "removed agent")}
    </button>
  );
}

export function AgentList(): VNode {
  return (
    <section id="fleet" aria-label="Agents">
      {/* One list, so that a row which passes to another group keeps the focus. */}
      <ul>
        {groups.value.flatMap(({ name, items }) => [
          <li key={name} class="group">
            <h2>{name}</h2>
          </li>,
          ...items.map((item) =>
            "members" in item ? <BatchRow key={item.id} {...item} /> : <AgentRow key={item.id} agent={item.agent} />,
          ),
        ])}
      </ul>
      <Note />
      <PutAway />
    </section>
  );
}
