import type { Agent } from "../agents/agent.ts";
import { toUsage } from "../agents/usage.ts";
import type { AgentInput, ListInput } from "../schemas/inputs.ts";
import type { State } from "../schemas/options.ts";
import type { AgentList, AgentView } from "../schemas/results.ts";
import type { Call } from "./call.ts";
import { adoptable } from "./catalogues.ts";
import { markTold } from "./notices.ts";
import { agentView, compact, presentView } from "./views.ts";

const PAGE = 200;
const BUSY_FIRST: State[] = ["running", "queued", "dead", "idle"];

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
    pid: agent.seat?.conversation.pid,
    outcome,
    usage: toUsage(spent),
  });
}

export async function list(call: Call, input: ListInput): Promise<AgentList> {
  const { fleet } = call;
  const { agents: rows, spending } = fleet.store;
  const agents: AgentView[] = [];
  let total = 0;
  for (const state of BUSY_FIRST.filter((each) => input.states?.includes(each) ?? true)) {
    const records = rows.inState(fleet.root, state, PAGE - agents.length, Math.max(input.skip - total, 0));
    agents.push(...records.map((record) => row(fleet.agent(record))));
    total += rows.count(fleet.root, state);
  }
  const extras = {
    more: Math.max(total - input.skip - agents.length, 0) || undefined,
    usage: toUsage(rows.spent(fleet.root)),
    usage_today: fleet.config.daily_budget && toUsage(spending.today(fleet.root)),
    ...(input.adoptable ? await adoptable(call) : {}),
  };
  return { agents, ...compact(extras) };
}
