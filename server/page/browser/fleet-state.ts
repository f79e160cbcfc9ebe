import { batch, computed, type Signal, signal } from "@preact/signals";
import type { Overview, OverviewRow, TimelineEvent } from "../../../registry/schemas/page.ts";
import { costText, dotted } from "../../cli/words.ts";
import { AgentState } from "./agent-state.ts";
import { doingText, isBusy, NEEDS, seconds, statusOf, when } from "./wording.ts";

/** The project's agents, how they are listed, and which one is chosen. */

export const overview = signal<Overview>();
export const agents = signal(new Map<string, AgentState>());
export const filter = signal("");
/** An agent's key, or what `batchId` gives. */
export const chosen = signal<string>();
/** On a narrow screen, whether the pane is shown in place of the list. */
export const inPane = signal(false);
export const showRemoved = signal(false);
export const openBatches = signal(new Set<string>());

export const batchId = (name: string): string => `batch ${name}`;

const GROUPS = ["Needs you", "Working", "Finished", "Removed"] as const;
const ORDER = [...Object.keys(NEEDS), "running", "queued", "finished", "kept", "removed"];

function rank(row: OverviewRow): number {
  if (row.removed) return ORDER.indexOf(row.branch ? "kept" : "removed");
  return ORDER.indexOf(row.needs ?? (isBusy(row) ? row.state : "finished"));
}

function groupOf(row: OverviewRow): (typeof GROUPS)[number] {
  return row.removed ? "Removed" : row.needs ? "Needs you" : isBusy(row) ? "Working" : "Finished";
}

/** The words of an agent's row, which are also what the filter searches. */
export function wordsOf(agent: AgentState): Record<"name" | "status" | "ended" | "task" | "about" | "news", string> {
  const row = agent.row.value;
  const { agent_id, task = "", machine, model, backend, usage, ended, question, error, branch, queued } = row;
  const took = agent.took.value;
  const news = branch ? `work kept on ${branch}` : (question ?? (doingText(row) || (error ?? "")));
  return {
    name: agent_id,
    status: statusOf(row).word,
    ended: isBusy(row) ? "" : dotted(took !== undefined && seconds(took), ended && when(ended)),
    task,
    about: dotted(machine && `on ${machine}`, model ?? backend, costText(usage)),
    news: dotted(news, queued && `${queued} more queued`),
  };
}

function matches(agent: AgentState): boolean {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return true;
  const row = agent.row.value;
  const { state, outcome, needs, backend, batch } = row;
  const text = [...Object.values(wordsOf(agent)), state, outcome, backend, batch, groupOf(row)].join(" ").toLowerCase();
  return words.every((word) =>
    word.startsWith("needs:") ? word === `needs:${needs}` : `${text} ${needs ?? ""}`.includes(word),
  );
}

/** A removed agent is listed unasked only if it left work on a branch. */
export const isHiddenAsRemoved = ({ removed, branch }: OverviewRow): boolean =>
  Boolean(removed) && !branch && !showRemoved.value;

/** The chosen agent stays listed when a change takes it out of the filter, so the pane never moves by itself. */
export const listed = computed(() =>
  [...agents.value.values()]
    .filter((agent) => (matches(agent) && !isHiddenAsRemoved(agent.row.value)) || agent.key === chosen.value)
    .sort(({ row: { value: a } }, { row: { value: b } }) => {
      return rank(a) - rank(b) || (isBusy(a) ? 1 : -1) * (a.since - b.since) || a.key.localeCompare(b.key);
    }),
);

/** An agent on its own, or a batch with its agents. */
export type Item = { id: string; agent: AgentState } | { id: string; batch: string; members: AgentState[] };

/** A batch stands where its most urgent agent would. */
export const groups = computed(() => {
  const byItem = Map.groupBy(listed.value, ({ key, row: { value } }) =>
    value.batch ? batchId(value.removed ? `${value.batch} removed` : value.batch) : key,
  );
  const items = [...byItem].map(([id, members]) => {
    const [agent] = members as [AgentState];
    const { batch } = agent.row.value;
    const item: Item = batch ? { id, batch, members } : { id, agent };
    return { group: groupOf(agent.row.value), item };
  });
  return GROUPS.map((name) => ({
    name,
    items: items.filter(({ group }) => group === name).map(({ item }) => item),
  })).filter(({ items }) => items.length);
});

const items = computed(() => groups.value.flatMap(({ items }) => items));
export const chosenAgent = computed(() => agents.value.get(chosen.value ?? ""));
export const chosenBatch = computed(() =>
  items.value.filter((item) => "batch" in item).find(({ id }) => id === chosen.value),
);

/** The ids of the rows on show, from the top. */
export function rowIds(): string[] {
  return items.value.flatMap((item) =>
    "batch" in item && openBatches.value.has(item.id) ? [item.id, ...item.members.map(({ key }) => key)] : item.id,
  );
}

export function toggleBatch(id: string): void {
  openBatches.value = openBatches.value.symmetricDifference(new Set([id]));
}

export function choose(id: string | undefined): void {
  batch(() => {
    chosen.value = id;
    const around = items.value.find((item) => "batch" in item && item.members.some(({ key }) => key === id));
    if (around && !openBatches.value.has(around.id)) toggleBatch(around.id);
  });
}

/** Gives whether there is such an agent or batch. */
export function chooseByName(name: string): boolean {
  const named = [...agents.value.values()].find(({ row }) => row.value.agent_id === name)?.key;
  const id = named ?? items.value.find(({ id }) => id === batchId(name))?.id;
  if (id) choose(id);
  return id !== undefined;
}

export function setFilter(text: string): void {
  batch(() => {
    const before = chosen.value;
    filter.value = text;
    chosen.value = undefined;
    const stays = [...listed.value.map(({ key }) => key), ...rowIds()].includes(before ?? "");
    const [first] = listed.value;
    choose(stays ? before : text ? first?.key : rowIds()[0]);
  });
}

/** By key. An agent's first events can arrive before its row does. */
const histories = new Map<string, Signal<TimelineEvent[]>>();

function eventsOf(key: string): Signal<TimelineEvent[]> {
  const events = histories.get(key) ?? signal([]);
  histories.set(key, events);
  return events;
}

export function applyOverview(view: Overview, events: TimelineEvent[]): void {
  batch(() => {
    const before = agents.peek();
    const after = new Map<string, AgentState>();
    for (const row of [...view.agents, ...(view.removed ?? [])]) {
      const agent = before.get(row.key) ?? new AgentState(row, eventsOf(row.key));
      agent.update(row);
      after.set(row.key, agent);
    }
    // Beyond the most that are listed, the chosen one keeps its place and its draft.
    const kept = chosenAgent.peek();
    if (kept && !after.has(kept.key)) after.set(kept.key, kept);
    for (const [key, fresh] of Map.groupBy(events, ({ key }) => key)) {
      const known = eventsOf(key);
      const unseen = fresh.filter(({ seq }) => seq > (known.peek().at(-1)?.seq ?? 0));
      if (unseen.length) known.value = [...known.peek(), ...unseen];
    }
    if (after.size !== before.size || after.keys().some((key) => !before.has(key))) agents.value = after;
    overview.value = view;
    if (!chosenAgent.value && !chosenBatch.value && !listed.value[0]?.row.value.removed) choose(rowIds()[0]);
  });
}
