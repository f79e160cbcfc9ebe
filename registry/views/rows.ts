import type { Agent } from "../agents/agent.ts";
import type { Fleet } from "../agents/fleet.ts";
import type { State } from "../schemas/options.ts";
import type { AgentView, Attention } from "../schemas/results.ts";
import { Needs } from "../store/needs.ts";
import type { AgentRecord } from "../store/records.ts";
import { oneLine } from "../text.ts";
import { toUsage } from "../turns/usage.ts";
import { hasUnmergedWork } from "../worktrees/workspace.ts";
import { briefDoubts, briefReview, compact, presentView } from "./agent.ts";

/** Lists of agents, and the row that stands for one agent in them. */

const QUESTION = 600;
const ERROR = 200;
const BUSY_FIRST: State[] = ["running", "queued", "dead", "idle"];

interface AgentPage {
  agents: Agent[];
  counts: Record<State, number>;
  total: number;
}

const needsIn = ({ store }: Fleet): Needs => new Needs(store, hasUnmergedWork);
const iso = (time: number | undefined): string | undefined =>
  time ? new Date(time).toISOString().replace(/\.\d+/, "") : undefined;

function recordRow({ name, state, spec, model, outcome, spent, task, ended }: AgentRecord): AgentView {
  return {
    agent_id: name,
    state,
    batch: spec.batch,
    task,
    backend: spec.backend,
    machine: spec.machine,
    model: model ?? spec.choice.model,
    outcome,
    ended: outcome && iso(ended),
    usage: toUsage(spent),
  };
}

export function row(fleet: Fleet, agent: Agent): AgentView {
  const { record } = agent;
  const needs = needsIn(fleet).of(record, agent.held);
  const error = needs === "failed" ? fleet.shownTurn(agent)?.result.error : undefined;
  return compact({
    ...recordRow(record),
    ...presentView(fleet, agent),
    pid: agent.connection.conversation?.pid,
    needs,
    pr: fleet.store.pullRequests.shown(record.key),
    question: record.question && oneLine(record.question, QUESTION),
    review: needs === "rejected" && record.review ? briefReview(record.review) : undefined,
    doubts: needs === "doubt" ? briefDoubts(record.doubts) : undefined,
    error: error && oneLine(error, ERROR),
  });
}

export function removedRow(record: AgentRecord): AgentView {
  return compact({ ...recordRow(record), removed: iso(record.removed?.at), branch: record.removed?.branch });
}

export function everyAgent(fleet: Fleet): Agent[] {
  return pageOf(fleet, Number.MAX_SAFE_INTEGER).agents;
}

const heldIn = (fleet: Fleet): AgentRecord[] => fleet.busy.filter(({ held }) => held).map(({ record }) => record);

/** The agents that need the user, most urgent first. */
export function agentsNeedingUser(fleet: Fleet): Agent[] {
  return needsIn(fleet)
    .all(fleet.root, heldIn(fleet))
    .map(({ record }) => fleet.agent(record));
}

export function namesNeedingUser(fleet: Fleet): Attention {
  return needsIn(fleet).names(fleet.root, heldIn(fleet));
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
