import type { Agent } from "../agents/agent.ts";
import type { Fleet } from "../agents/fleet.ts";
import { messageOf } from "../refusal.ts";
import type { AgentInput, ListInput } from "../schemas/inputs.ts";
import type { State } from "../schemas/options.ts";
import type { AgentList, AgentView } from "../schemas/results.ts";
import { redact } from "../secrets.ts";
import { toUsage } from "../turns/usage.ts";
import type { Call } from "./call.ts";
import { adoptable } from "./catalogues.ts";
import { markTold } from "./notices.ts";
import { agentView, compact, presentView } from "./views.ts";

const PAGE = 200;
const BUSY_FIRST: State[] = ["running", "queued", "dead", "idle"];

interface AgentPage {
  agents: Agent[];
  counts: Record<State, number>;
  total: number;
}

export function status(call: Call, { agent_id }: AgentInput): AgentView {
  const agent = call.fleet.find(agent_id);
  markTold(call, [agent_id]);
  return agentView(call, agent, call.fleet.shownTurn(agent));
}

export function row(agent: Agent): AgentView {
  const { spec, model, outcome, spent } = agent.record;
  return compact({
    ...presentView(agent),
    backend: spec.backend,
    model: model ?? spec.choice.model,
    pid: agent.connection.conversation?.pid,
    outcome,
    usage: toUsage(spent),
  });
}

/** A page of the project's agents, busy ones first, and how many there are in each state. */
export function pageOf(fleet: Fleet, most: number, skip = 0, states: State[] = BUSY_FIRST): AgentPage {
  const { agents: rows } = fleet.store;
  const page: AgentPage = { agents: [], counts: { running: 0, queued: 0, dead: 0, idle: 0 }, total: 0 };
  for (const state of BUSY_FIRST.filter((each) => states.includes(each))) {
    const records = rows.inState(fleet.root, state, most - page.agents.length, Math.max(skip - page.total, 0));
    page.agents.push(...records.map((record) => fleet.agent(record)));
    page.counts[state] = rows.count(fleet.root, state);
    page.total += page.counts[state];
  }
  return page;
}

export async function list(call: Call, input: ListInput): Promise<AgentList> {
  const { fleet } = call;
  const { agents: rows, spending } = fleet.store;
  const { agents: found, total } = pageOf(fleet, PAGE, input.skip, input.states);
  const agents = found.map(row);
  const extras = {
    more: Math.max(total - input.skip - agents.length, 0) || undefined,
    usage: toUsage(rows.spent(fleet.root)),
    usage_today: fleet.config.daily_budget && toUsage(spending.lastDay(fleet.root)),
    warnings: call.configProblem ? [redact(messageOf(call.configProblem))] : [],
    ...(input.adoptable ? await adoptable(call) : {}),
  };
  return { agents, ...compact(extras) };
}
