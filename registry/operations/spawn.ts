import type { Agent } from "../agents/agent.ts";
import { type Call, settingOf } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { removeAgent } from "../agents/remove.ts";
import type { Launch } from "../backends/contract.ts";
import { withExpert } from "../config/experts.ts";
import { scopesOverlap } from "../gate/overlap.ts";
import { Refusal, rephrased } from "../refusal.ts";
import { answer, briefOf, earlierTurn, follow, newTurn, refuseIfAgentWasRemoved } from "../requests/messages.ts";
import { holdingName } from "../requests/names.ts";
import { createAgents } from "../requests/new-agents.ts";
import { spawnBatch } from "../requests/spawn-batch.ts";
import { buildSpec, newRecord } from "../requests/spec.ts";
import { enforcementFor } from "../sandbox/probe.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import type { AgentView } from "../schemas/results.ts";
import type { AgentRecord, Spec } from "../store/records.ts";
import type { Turn } from "../turns/turn.ts";
import { agentView } from "../views/agent.ts";
import { unlessAborted } from "../waiting.ts";

const COMPARED_SCOPES = 200;
const NAMED_OVERLAPS = 10;

interface NewAgent {
  agent: Agent;
  turn?: Turn;
  /** Absent when the call is a retry, and the agent was there already. */
  launch?: Launch;
  notes: string[];
}

export async function spawn(call: Call, given: SpawnInput): Promise<AgentView> {
  const input = withExpert(given, { root: call.fleet.root, config: call.fleet.config, env: call.caller.env });
  if (input.each) return spawnBatch(call, input, input.each);
  const { agent, turn, launch, notes } = await reserve(call, input);
  try {
    if (turn) {
      // A turn that can start at once does so before the answer, so that a backend that cannot start is a refusal.
      await follow(call, agent, turn, () => turn.record.phase === "delivered" || !agent.run);
      if (turn.startError) throw turn.startError;
    } else if (launch && !agent.record.spec.machine) {
      await agent.warmUp(launch, call.cancelled);
    }
  } catch (error) {
    // Messages that were accepted meanwhile get their own turns and outcomes.
    if (agent.queue.all.length === 0) await removeAgent(call.fleet, agent, call.caller.env);
    if (!input.session_id || input.backend) throw error;
    throw rephrased(
      error,
      (why) => `${why} If the conversation is not ${agent.record.spec.backend}'s, name its backend.`,
    );
  }
  const warnings = [...notes, ...overlaps(call.fleet, agent.record)];
  if (turn) return answer(call, agent, turn, input.background ?? call.fleet.config.background, warnings);
  const { warning: problem } = await enforcementFor(agent.record.spec.rules, call.fleet.home, call.caller.env);
  return agentView(call, agent, undefined, problem ? [...warnings, problem] : warnings);
}

async function reserve(call: Call, input: SpawnInput): Promise<NewAgent> {
  refuseIfAgentWasRemoved(call, input.agent_id);
  const existing = call.fleet.lookUp(input.agent_id);
  if (existing?.record.call === call.id) return { agent: existing, turn: earlierTurn(call, existing), notes: [] };
  return holdingName(call.fleet, input, () => create(call, input));
}

async function create(call: Call, input: SpawnInput): Promise<NewAgent> {
  const { fleet } = call;
  const setting = settingOf(call);
  const brief = briefOf(call, input);
  const built = await unlessAborted(buildSpec(call, input, setting), call.cancelled);
  const record = newRecord(call, built.spec);
  const awaited = !(input.background ?? fleet.config.background);
  const planned = { record, built, firstTurn: brief && newTurn(call, { record }, brief, { awaited }) };
  const [created] = await createAgents(call, [planned], () => refuseIfSessionTaken(fleet, built.spec));
  return { ...(created as NewAgent), launch: built.launch, notes: built.notes };
}

function refuseIfSessionTaken({ store }: Fleet, { from }: Spec): void {
  const holder = from && !from.fork && store.agents.bySession(from.session);
  if (!holder) return;
  throw new Refusal(
    "in_use",
    `session_id: the agent ${holder.name} has that conversation. Use send or fork_from, or stop it first.`,
    holder.name,
  );
}

function overlaps({ store, root, live }: Fleet, record: AgentRecord): string[] {
  const scopeOf = ({ spec: { place, rules } }: AgentRecord): { cwd: string; own: string[] } | undefined =>
    rules.own && !place.worktree && rules.sandbox !== "read-only" ? { cwd: place.cwd, own: rules.own } : undefined;
  const mine = scopeOf(record);
  if (!mine) return [];
  const others = [
    ...[...live.values()].map((agent) => agent.record),
    ...store.agents.inState(root, "idle", COMPARED_SCOPES).filter(({ name }) => !live.has(name)),
  ];
  const rivals = others.filter((other) => {
    const theirs = other.key !== record.key && scopeOf(other);
    return theirs && scopesOverlap(mine, theirs);
  });
  const names = rivals.map(({ name }) => name).slice(0, NAMED_OVERLAPS);
  return names.length ? [`Its scope overlaps that of ${names.join(", ")}. Narrow own, or use a worktree.`] : [];
}
