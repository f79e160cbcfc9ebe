import type { Call } from "../agents/call.ts";
import type { ReportInput } from "../schemas/inputs.ts";
import type { Report, ReportRow } from "../schemas/results.ts";
import { MOST_URGENT_FIRST } from "../store/needs.ts";
import type { AgentRecord, TurnResult } from "../store/records.ts";
import { oneLine } from "../text.ts";
import { add, NOTHING, toUsage } from "../turns/usage.ts";
import { compact } from "../views/agent.ts";
import { everyAgent, removedRow, row } from "../views/rows.ts";

const REPLY = 300;
const FILES = 20;

function ending(result: TurnResult | undefined): Partial<ReportRow> {
  if (!result) return {};
  const { text, error, question, changed, checks, doubts, resumed } = result;
  const failed = checks.filter(({ exit_code }) => exit_code !== 0);
  return compact({
    text: oneLine(text, REPLY),
    error,
    question,
    changed_files: changed.slice(0, FILES),
    changed: changed.length,
    checks: failed.map((check) => ({ ...check, output: check.output?.slice(-2 * REPLY) })),
    doubts,
    resumed,
  });
}

/** All that was done since a time, and all that needs the user however old it is, which comes first. */
export function report({ fleet }: Call, { since = 0 }: ReportInput): Report {
  const { store, root } = fleet;
  const isRecent = ({ ended, since: entered, state }: AgentRecord): boolean =>
    state === "running" || state === "queued" || (ended ?? entered) >= since;
  const present = everyAgent(fleet).flatMap((agent) => {
    const view = row(fleet, agent);
    if (!view.needs && !isRecent(agent.record)) return [];
    return [{ record: agent.record, view: { ...view, ...ending(fleet.shownTurn(agent)?.result) } }];
  });
  const removed = store.removed
    .of(root)
    .filter(isRecent)
    .map((record) => ({ record, view: { ...removedRow(record), ...ending(record.removed?.result) } }));
  const rank = ({ needs }: ReportRow): number => (needs ? MOST_URGENT_FIRST.indexOf(needs) : MOST_URGENT_FIRST.length);
  const all = [...present, ...removed].sort(
    (a, b) => rank(a.view) - rank(b.view) || (a.record.created ?? 0) - (b.record.created ?? 0),
  );
  return {
    project: root,
    since: since ? new Date(since).toISOString() : undefined,
    agents: all.map(({ view }) => view),
    usage: toUsage(all.reduce((sum, { record }) => add(sum, record.spent), NOTHING)),
  };
}
