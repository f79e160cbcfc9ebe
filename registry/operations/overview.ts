import type { Agent } from "../agents/agent.ts";
import type { Fleet } from "../agents/fleet.ts";
import type { OverviewInput, TimelineInput } from "../schemas/inputs.ts";
import type { Overview, OverviewRow, Timeline } from "../schemas/results.ts";
import { toUsage } from "../turns/usage.ts";
import type { Call } from "./call.ts";
import { pageOf, row } from "./status.ts";

/** For viewers: the page, `watch` and the status line. Nothing here uses up a notice. */

/** However fast agents change, a viewer gets at most one overview in this time. */
const PACE_MS = 200;
/** What a running agent is doing can change with nothing stored, and so with no announcement. */
const UNANNOUNCED_MS = 1000;
const MOST_EVENTS = 5000;

/** Gives when things began, not how long they have taken, so that a row stays the same while nothing happens. */
function overviewRow(fleet: Fleet, agent: Agent): OverviewRow {
  const { record, run } = agent;
  const { activity_ms: _, ...view } = row(fleet, agent);
  return {
    ...view,
    key: record.key,
    since: record.since,
    activity_since: run?.transcript.activity.since,
    seq: fleet.store.frames.last(record.key).seq,
  };
}

function look(fleet: Fleet, most: number): Overview {
  const { root, store } = fleet;
  const { agents, counts } = pageOf(fleet, most);
  const view = {
    project: root,
    agents: agents.map((agent) => overviewRow(fleet, agent)),
    counts,
    usage: toUsage(store.agents.spent(root)),
  };
  return { ...view, version: Bun.hash(JSON.stringify(view)).toString(36) };
}

async function nextChange({ fleet, gone }: Call, running: boolean): Promise<void> {
  const over = new AbortController();
  const signal = AbortSignal.any([gone, over.signal, ...(running ? [AbortSignal.timeout(UNANNOUNCED_MS)] : [])]);
  const announcements = [fleet.changes, fleet.frames].map((changes) => {
    let tests = 0;
    return changes.until(() => tests++ > 0, signal);
  });
  await Promise.race(announcements);
  over.abort();
}

/** The project's agents, busy ones first, as soon as they differ from the version that was `seen`. */
export async function overview(call: Call, { seen, most }: OverviewInput): Promise<Overview> {
  for (;;) {
    if (seen) await Bun.sleep(PACE_MS);
    const view = look(call.fleet, most);
    if (view.version !== seen || call.gone.aborted) return view;
    await nextChange(call, view.counts.running > 0);
  }
}

export function timeline({ fleet }: Call, { since }: TimelineInput): Timeline {
  return { moments: fleet.store.frames.events(fleet.root, since, MOST_EVENTS) };
}
