import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { readOutages } from "../agents/outages.ts";
import type { Overview, OverviewInput, OverviewRow, Timeline, TimelineEvent, TimelineInput } from "../schemas/page.ts";
import { oneLine } from "../text.ts";
import { overBatchBudget, overOwnBudget } from "../turns/budget.ts";
import { toUsage } from "../turns/usage.ts";
import { agentsNeedingUser, pageOf, removedRow, row } from "../views/rows.ts";

/** For viewers: the page, `watch` and the status line. Nothing here uses up a notice. */

/** However fast agents change, a viewer gets at most one answer in this time. */
const PACE_MS = 200;
/** Where reading is slow, as with many worktrees, the pause after it is this many times as long. */
const PAUSE_FACTOR = 5;
/** What a running agent is doing can change with nothing stored, and so with no announcement. */
const UNANNOUNCED_MS = 1000;
const MOST_EVENTS = 5000;
const MOST_REMOVED = 200;
/** Characters of a removed agent's error or question. */
const WHY = 600;

async function nextChange({ fleet, gone }: Call): Promise<void> {
  const over = new AbortController();
  const running = fleet.running.size > 0;
  const signal = AbortSignal.any([gone, over.signal, ...(running ? [AbortSignal.timeout(UNANNOUNCED_MS)] : [])]);
  const announcements = [fleet.changes, fleet.frames].map((changes) => {
    let tests = 0;
    return changes.until(() => tests++ > 0, signal);
  });
  await Promise.race(announcements);
  over.abort();
}

/** What `read` gives, as soon as it differs from the version that was `seen`. */
export async function whenChanged<View extends object>(
  call: Call,
  seen: string | undefined,
  read: () => View,
): Promise<View & { version: string }> {
  for (let took = 0; ; await nextChange(call)) {
    if (seen) await Bun.sleep(Math.max(PACE_MS, took * PAUSE_FACTOR));
    const began = performance.now();
    const view = read();
    const version = Bun.hash(JSON.stringify(view)).toString(36);
    if (version !== seen || call.gone.aborted) return { ...view, version };
    took = performance.now() - began;
  }
}

/** Gives when things began, not how long they have taken, so that a row stays the same while nothing happens. */
function overviewRow(fleet: Fleet, agent: Agent): OverviewRow {
  const { record, activity, queue } = agent;
  const { activity_ms: _, ...view } = row(fleet, agent);
  const [first, ...behind] = queue.all;
  return {
    ...view,
    key: record.key,
    since: record.since,
    activity_since: activity?.since,
    turn: first?.record.id,
    waits_until: view.waiting ? agent.waitReason?.until : undefined,
    used_up: overOwnBudget(record.spec.budget, record.spent) ? record.spec.budget : undefined,
    queued: behind.length || undefined,
  };
}

function removedRows({ store, root }: Fleet): OverviewRow[] {
  return store.removed
    .of(root)
    .filter(({ removed }, index) => removed?.branch || index < MOST_REMOVED)
    .map((record) => {
      const { at: since = record.since, other_branches, ignored_files, result } = record.removed ?? {};
      const [error, question] = [result?.error, result?.question].map((text) => text && oneLine(text, WHY));
      return { ...removedRow(record), key: record.key, since, other_branches, ignored_files, error, question };
    });
}

function usedUpBudgets({ store, root, batches }: Fleet): Overview["used_up"] {
  const all = store.batches.names(root).flatMap((name) => batches.get(name) ?? []);
  return Object.fromEntries(all.filter(overBatchBudget).map(({ name, budget = {} }) => [name, budget]));
}

/** The project's agents, busy ones first. */
export function overview(call: Call, { seen, most, whole }: OverviewInput): Promise<Overview> {
  const { fleet } = call;
  return whenChanged(call, seen, () => {
    const { agents, counts, total } = pageOf(fleet, most);
    const listed = new Set(agents.map(({ record }) => record.key));
    const more = whole && total > most ? agentsNeedingUser(fleet).filter(({ record }) => !listed.has(record.key)) : [];
    return {
      project: fleet.root,
      agents: [...agents, ...more].map((agent) => overviewRow(fleet, agent)),
      removed: whole ? removedRows(fleet) : undefined,
      locks: whole ? fleet.locks.list() : undefined,
      used_up: whole ? usedUpBudgets(fleet) : undefined,
      counts,
      usage: toUsage(fleet.store.agents.spent(fleet.root)),
    };
  });
}

/** A crash is noted in the transcript at once, unless the daemon itself was down. */
function withCut({ store, home }: Fleet, event: TimelineEvent): TimelineEvent {
  const { key, seq, type, outcome } = event;
  if (type !== "prompt" && outcome !== "interrupted") return event;
  const [last, earlier] = store.frames.backwards(key, seq - 3, seq).map(({ frame }) => frame);
  const [before, noted] = last?.type === "resumed" ? [earlier, last] : [outcome && last, event];
  if (!before) return event;
  const outage = readOutages(home).find(({ to }) => to > before.at && to <= noted.at);
  return { ...event, cut: Math.max(before.at, outage?.from ?? noted.at) };
}

export function timeline({ fleet }: Call, { since }: TimelineInput): Timeline {
  return { moments: fleet.store.frames.events(fleet.root, since, MOST_EVENTS).map((event) => withCut(fleet, event)) };
}
