import { batch, computed, type Signal, signal } from "@preact/signals";
import { gravest } from "../../../registry/schemas/findings.ts";
import type { Overview, OverviewRow, TimelineEvent } from "../../../registry/schemas/page.ts";
import { costText, dotted } from "../../cli/words.ts";
import { AgentState } from "./agent-state.ts";
import { Subject } from "./subject.ts";
import { doingText, isBusy, NEEDS, seconds, statusOf, when } from "./wording.ts";

/** The project's agents, how they are listed, and which one is chosen. */

export const overview = signal<Overview>();
export const agents = signal(new Map<string, AgentState>());
export const filter = signal("");
/** An agent's key, or what `batchId` gives. */
export const chosen = signal<string>();
/** On a narrow screen, whether the pane is shown in place of the list. */
export const inPane = signal(false);
/** The name in a link that leads nowhere. */
export const missing = signal("");
/** The one thing that stays from agent to agent, so that `j` goes from one diff to the next. */
export const tab = signal<"Transcript" | "Evidence" | "Diff">("Transcript");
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
  const objection = row.review ? gravest(row.review) : row.doubts?.[0]?.text;
  const news = branch ? `work kept on ${branch}` : (question ?? (doingText(row) || (error ?? objection)));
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

const sorted = computed(() =>
  [...agents.value.values()].sort(({ row: { value: a } }, { row: { value: b } }) => {
    return rank(a) - rank(b) || (isBusy(a) ? 1 : -1) * (a.since - b.since) || a.key.localeCompare(b.key);
  }),
);

/** The chosen agent stays listed when a change takes it out of the filter, so the pane never moves by itself. */
export const listed = computed(() =>
  sorted.value.filter((agent) => (matches(agent) && !isHiddenAsRemoved(agent.row.value)) || agent.key === chosen.value),
);

/** `members` are all its agents, whatever the filter, and `shown` those that the list has. */
export interface Batch {
  id: string;
  subject: Subject;
  members: AgentState[];
  shown: AgentState[];
}
export type Item = { id: string; agent: AgentState } | Batch;

const batchSubjects = new Map<string, Subject>();

function itemId({ key, row: { value: row } }: AgentState): string {
  return row.batch ? batchId(row.removed ? `${row.batch} removed` : row.batch) : key;
}

/** A batch stands where its most urgent agent would. */
export const groups = computed(() => {
  const shownIn = Map.groupBy(listed.value, itemId);
  const items = [...Map.groupBy(sorted.value, itemId)].flatMap(([id, members]) => {
    const [agent] = members as [AgentState];
    const [row, shown] = [agent.row.value, shownIn.get(id) ?? []];
    if (shown.length === 0 && id !== chosen.value) return [];
    if (row.batch && !batchSubjects.has(id)) batchSubjects.set(id, new Subject({ agent_id: row.batch }));
    const subject = batchSubjects.get(id);
    const item: Item = subject ? { id, subject, members, shown } : { id, agent };
    return { group: groupOf(row), item };
  });
  return GROUPS.map((name) => ({
    name,
    items: items.filter(({ group }) => group === name).map(({ item }) => item),
  })).filter(({ items }) => items.length);
});

const items = computed(() => groups.value.flatMap(({ items }) => items));
export const chosenAgent = computed(() => agents.value.get(chosen.value ?? ""));
export const chosenBatch = computed(() =>
  items.value.filter((item) => "members" in item).find(({ id }) => id === chosen.value),
);

/** The ids of the rows on show, from the top. */
export function rowIds(): string[] {
  return items.value.flatMap((item) =>
    "members" in item && openBatches.value.has(item.id) ? [item.id, ...item.shown.map(({ key }) => key)] : item.id,
  );
}

export function toggleBatch(id: string): void {
  openBatches.value = openBatches.value.symmetricDifference(new Set([id]));
}

/** What a pane said of its buttons goes when the user leaves it. */
export function choose(id: string | undefined): void {
  batch(() => {
    const left = chosenAgent.peek() ?? chosenBatch.peek()?.subject;
    if (left && id !== chosen.peek()) left.said.value = undefined;
    chosen.value = id;
    missing.value = "";
    const agent = chosenAgent.peek();
    if (agent?.row.peek().batch && !openBatches.peek().has(itemId(agent))) toggleBatch(itemId(agent));
  });
}

/** What `choose` takes for the agent or batch of this name. One that was removed may have had the name too. */
export function idOf(name: string): string | undefined {
  const agent = sorted.value.find(({ row: { value } }) => value.agent_id === name || value.batch === name);
  return agent?.address.agent_id === name ? agent.key : agent && itemId(agent);
}

export function setFilter(text: string): void {
  batch(() => {
    const before = chosen.value;
    filter.value = text;
    const found = sorted.value.filter((agent) => matches(agent) && !isHiddenAsRemoved(agent.row.value));
    const stays = found.some((agent) => agent.key === before || itemId(agent) === before);
    const [first] = found;
    choose(idOf(text.trim()) ?? (stays ? before : first && (text ? first.key : itemId(first))));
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
    // A count that has gone cannot be pressed again.
    const need = /^needs:(\w+)$/.exec(filter.value)?.[1] ?? "";
    if (need in NEEDS && !view.agents.some(({ needs }) => needs === need)) filter.value = "";
    if (missing.value && idOf(missing.value)) choose(idOf(missing.value));
    if (!chosenAgent.value && !chosenBatch.value && !missing.value && !listed.value[0]?.row.value.removed)
      choose(rowIds()[0]);
  });
}
