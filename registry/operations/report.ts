import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import type { Report, ReportInput } from "../schemas/report.ts";
import type { Usage } from "../schemas/results.ts";
import type { AgentRecord, Spent } from "../store/records.ts";
import { add, NOTHING, toUsage } from "../turns/usage.ts";
import { reportRows } from "../views/report.ts";
import { agentsNeedingUser, everyAgent } from "../views/rows.ts";

/** All that was done since a time, and all that needs the user however old it is. */
function recent({ fleet }: Call, since: number): AgentRecord[] {
  const needing = new Set(since ? agentsNeedingUser(fleet).map(({ record }) => record.key) : []);
  return [...everyAgent(fleet).map(({ record }) => record), ...fleet.store.removed.of(fleet.root)].filter(
    ({ key, state, removed, ended, since: entered }) =>
      needing.has(key) || (!removed && isBusy(state)) || (ended ?? entered) >= since,
  );
}

function ofBatch({ fleet }: Call, name: string): AgentRecord[] {
  const removed = fleet.store.removed.ofBatch(fleet.root, name);
  const call = fleet.batches.get(name)?.call;
  if (!call && removed.length > 0) return removed;
  // Those that were removed may belong to an earlier batch of this name.
  const own = removed.filter((record) => call && record.call.startsWith(call));
  return [...fleet.expand([name], "batch").map(({ record }) => record), ...own];
}

const total = (spent: Spent[]): Usage | undefined => toUsage(spent.reduce(add, NOTHING));

export async function report(call: Call, { since = 0, batch }: ReportInput): Promise<Report> {
  const { store, root: project } = call.fleet;
  const records = batch ? ofBatch(call, batch) : recent(call, since);
  const agents = await reportRows(call, records);
  if (batch) return { project, agents, usage: total(records.map(({ spent }) => spent)) };
  const byModel = store.spending.byModel(project, since);
  return {
    project,
    since: since ? new Date(since).toISOString() : undefined,
    agents,
    usage: total(byModel),
    usage_by_model: byModel.map(({ backend, model, ...spent }) => ({ backend, model, usage: toUsage(spent) })),
    usage_by_day: store.spending.byDay(project, since).map(({ day, ...spent }) => ({ day, usage: toUsage(spent) })),
  };
}
