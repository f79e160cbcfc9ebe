import type { Agent } from "../agents/agent.ts";
import { tally } from "../agents/batches.ts";
import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import type { ListInput } from "../schemas/inputs.ts";
import type { AgentList, AgentView } from "../schemas/results.ts";
import { redactError } from "../secrets.ts";
import { rejectionOf } from "../store/needs.ts";
import type { AgentRecord } from "../store/records.ts";
import { oneLine } from "../text.ts";
import { add, NOTHING, toUsage } from "../turns/usage.ts";
import { compact } from "../views/agent.ts";
import { agentsNeedingUser, pageOf, removedRow, row } from "../views/rows.ts";
import { adoptable } from "./catalogues.ts";

const PAGE = 200;
const TASK = 80;
/** In a model's list, more of one batch's agents than this become one row. */
const UNFOLDED = 30;

/** A row is made only if it is on the page. */
interface Listed {
  record: AgentRecord;
  row(): AgentView;
}

function foldedRow(batch: string, all: Listed[]): AgentView {
  const records = all.map(({ record }) => record);
  const { state, task, needs, removed } = (all[0] as Listed).row();
  const counts = tally(
    records.map((record) => {
      const { state, outcome = null, doubts = [] } = record;
      return { state, outcome, doubts: doubts.length, rejected: rejectionOf(record) ? 1 : 0 };
    }),
  );
  const usage = toUsage(records.reduce((sum, { spent }) => add(sum, spent), NOTHING));
  return compact({ agent_id: batch, state, task, counts, needs, removed, usage });
}

function rowsOf({ caller }: Call, listed: Listed[]): (() => AgentView)[] {
  const batches = Map.groupBy(listed, ({ record }) => record.spec.batch);
  return listed.flatMap((each) => {
    const { batch } = each.record.spec;
    const all = batches.get(batch) ?? [];
    if (!batch || all.length <= UNFOLDED || caller.whole) return each.row;
    return each === all[0] ? () => foldedRow(batch, all) : [];
  });
}

/** With no batch to fold, only the agents up to the page's end are read. `unread` counts the others. */
function present(fleet: Fleet, { attention, states, skip }: ListInput): { agents: Agent[]; unread: number } {
  if (attention)
    return {
      agents: agentsNeedingUser(fleet).filter(({ record }) => states?.includes(record.state) ?? true),
      unread: 0,
    };
  const most = fleet.store.batches.names(fleet.root).length ? Number.MAX_SAFE_INTEGER : skip + PAGE;
  const { agents, total } = pageOf(fleet, most, 0, states);
  return { agents, unread: total - agents.length };
}

export async function list(call: Call, input: ListInput): Promise<AgentList> {
  const { fleet } = call;
  const { store, root } = fleet;
  const { agents: found, unread } = present(fleet, input);
  // Of a removed agent, only work that was left on a branch can need anyone.
  const removed = (input.removed ? store.removed.of(root) : []).filter(
    (each) => !input.attention || each.removed?.branch,
  );
  const rows = [
    ...rowsOf(
      call,
      found.map((agent) => ({ record: agent.record, row: () => row(fleet, agent) })),
    ),
    ...rowsOf(
      call,
      removed.map((record) => ({ record, row: () => removedRow(record) })),
    ),
  ];
  const agents = rows
    .slice(input.skip, input.skip + PAGE)
    .map((made) => made())
    .map((view) => (view.task ? { ...view, task: oneLine(view.task, TASK) } : view));
  const extras = {
    more: Math.max(rows.length + unread - input.skip - agents.length, 0) || undefined,
    usage: toUsage(store.agents.spent(root)),
    usage_today: fleet.config.daily_budget && toUsage(store.spending.lastDay(root)),
    warnings: call.configProblem ? [redactError(call.configProblem)] : [],
    ...(input.adoptable ? await adoptable(call) : {}),
  };
  return { agents, ...compact(extras) };
}
