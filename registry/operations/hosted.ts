import { mkdir } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import type { Agent } from "../agents/agent.ts";
import { type Call, settingOf } from "../agents/call.ts";
import { removeAgent } from "../agents/remove.ts";
import { launchFor } from "../backends/installed.ts";
import { loadConfig } from "../config/load.ts";
import { userHome } from "../config/settings-files.ts";
import { readText, writeWhole } from "../files.ts";
import type { Address, Limits, Order, Requests, Steer, Stop } from "../machines/protocol.ts";
import { serially } from "../pace.ts";
import { isWithin, realPath } from "../paths.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import { pickModel } from "../requests/choice.ts";
import { earlierTurn, newTurn } from "../requests/messages.ts";
import { newRecord } from "../requests/spec.ts";
import type { Env } from "../schemas/home.ts";
import { secretsOf, unseal, unsealCommand } from "../secrets.ts";
import type { Spec } from "../store/records.ts";
import { requirePriced } from "../turns/budget.ts";
import { choose } from "../turns/models.ts";
import { doctor } from "./doctor.ts";
import { type Following, nextUpdate, written } from "./hosted-updates.ts";

// What this daemon does for the daemon of another machine, whose relay is the caller. Each action may be repeated.

type Start = Order & { tree: string };

const NOT_TAKEN = "The model had finished.";
const CENTURY_MS = 100 * 365 * 24 * 3_600_000;
/** The other daemon decides when its agents go. */
const NO_TTL = { idle_ttl: CENTURY_MS, dead_ttl: CENTURY_MS };

/** The agents that are being set up, by key. */
const settingUp = new Map<string, AbortController>();

function agentOf({ fleet }: Call, { key }: Address): Agent | undefined {
  const record = fleet.store.agents.byKey(key);
  return record && fleet.agent(record);
}

function withVariables(call: Call, env: Env): Call {
  call.fleet.secrets.learnEnv(env);
  return { ...call, caller: { ...call.caller, env: { ...call.caller.env, ...env } } };
}

/** The limits go into the project's config, so they hold while the other machine is away, and through a crash here. */
async function limit(call: Call, { config, share, budget, ...address }: Address & Limits): Promise<void> {
  const { fleet, caller } = call;
  const agent = agentOf(call, address);
  if (agent && !Bun.deepEquals(budget, agent.record.spec.budget)) agent.amend({ budget });
  const used = share && fleet.store.spending.lastDay(fleet.root);
  const daily_budget = used && {
    usd: share.usd && used.usd + share.usd,
    tokens: share.tokens && used.input + used.output + share.tokens,
  };
  const file = join(fleet.root, ".claude", "deleg8.local.md");
  const text = `---\n${JSON.stringify({ ...config, daily_budget })}\n---\n`;
  await serially(file, async () => {
    if (readText(file) === text) return;
    await mkdir(dirname(file), { recursive: true });
    await writeWhole(file, text);
    fleet.config = await loadConfig(fleet.root, caller.env);
  });
}

/** Gives the function that turns paths of the other machine into their likes here. */
function mover({ here, spec, tree }: Start, env: Env): (paths?: string[]) => string[] {
  const moves = [
    [here.worktree, tree],
    [spec.place.project.root, tree],
    [here.home, userHome(env)],
  ] as const;
  return (paths = []) =>
    paths.map((path) => {
      const [from, to] = moves.find(([folder]) => isWithin(path, folder)) ?? ["", ""];
      return to + path.slice(from.length);
    });
}

async function create(call: Call, order: Start, signal: AbortSignal): Promise<void> {
  const { fleet, caller } = call;
  const { tree, spec: sent } = order;
  const { place, rules, choice } = sent;
  const move = mover(order, caller.env);
  const cwd = join(tree, relative(place.project.root, place.cwd));
  const spec: Spec = {
    ...sent,
    ...NO_TTL,
    machine: undefined,
    batch: undefined,
    budget: order.budget,
    place: { ...place, project: { root: tree, git: true }, cwd, worktree: false },
    rules: {
      ...rules,
      ownRepository: true,
      writable: move(rules.writable),
      hidden: move(rules.hidden),
      readable: move(rules.readable),
    },
  };
  const launch = launchFor(spec.backend, settingOf(call));
  const asked = { agent_id: place.agent, ...choice, fallback_model: sent.fallback };
  const fallback = await pickModel(spec, launch, asked, {}, signal);
  await requirePriced(fleet.config, spec, spec.choice.model, launch);
  await mkdir(cwd, { recursive: true });
  const command = spec.setup && unsealCommand(spec.setup, caller.env);
  const { exit_code = 0, output = "" } = command
    ? await runShell({ command, cwd: tree, env: caller.env, signal, secrets: secretsOf(tree).learnEnv(caller.env) })
    : {};
  if (exit_code !== 0)
    throw new Refusal(
      "setup_failed",
      `worktree_setup exited with code ${exit_code}. Fix it, then try again. Its last output:\n${output}`,
    );
  const namesake = fleet.lookUp(place.agent);
  if (namesake) await removeAgent(fleet, namesake, caller.env);
  const agent = fleet.agent({ ...newRecord(call, spec), spent: order.spent });
  agent.fallback = fallback;
  agent.commit([]);
  fleet.keep(agent);
}

async function start(call: Call, order: Start): Promise<void> {
  const { fleet, caller } = call;
  const { key, id, spec, prompt, allow, timeout_ms } = order;
  const refuseIfStopped = (): void => {
    if (fleet.store.receipts.get(`stop ${id}`)) throw new Refusal("cancelled", "The turn was stopped before it began.");
  };
  await limit(call, order);
  if (!agentOf(call, order)) {
    refuseIfStopped();
    const { signal } = settingUp.getOrInsert(key, new AbortController());
    await create(call, order, signal).finally(() => settingUp.delete(key));
  }
  const launch = launchFor(spec.backend, settingOf(call));
  const present = (agentOf(call, order) as Agent).record.spec;
  const isNew = !fleet.store.turns.byCall(id);
  const switches = isNew && order.since > 0 && !Bun.deepEquals(spec.choice, present.choice);
  const choice = switches ? await choose(present, launch, spec.choice.model, spec.choice.effort) : undefined;

  const agent = agentOf(call, order) as Agent;
  if (isNew) {
    refuseIfStopped();
    const { own, sandbox, denylist, network } = spec.rules;
    const change = { own, sandbox, denylist, network, choice, verify: spec.verify ?? (present.verify && "") };
    const allowed = allow && { ...allow, paths: mover(order, caller.env)(allow.paths).map((path) => realPath(path)) };
    const turn = newTurn({ ...call, id }, agent, prompt, { change, allow: allowed, timeout_ms });
    agent.accept(turn, launch);
  }
  // After a restart here, only the other machine can bring the variables that it sends.
  for (const turn of agent.queue.waiting) turn.launch = launch;
  agent.changed();
}

async function stop(call: Call, { id, ending, ...address }: Stop): Promise<void> {
  call.fleet.store.receipts.put(`stop ${id}`, true);
  settingUp.get(address.key)?.abort(new Refusal("cancelled", "The turn was stopped before it began."));
  const agent = agentOf(call, address);
  const turn = agent && earlierTurn({ ...call, id }, agent);
  if (turn) await agent.queue.stop(turn, ending);
}

async function steer(call: Call, { id, prompt, ...address }: Steer): Promise<{ taken: boolean }> {
  const agent = agentOf(call, address);
  const earlier = call.fleet.store.turns.byCall(id);
  if (earlier) return { taken: earlier.result.error !== NOT_TAKEN };
  if (!agent?.run) return { taken: false };
  const { launch } = agent.run;
  // It must not start as a turn of its own: the other machine keeps the queue.
  return agent.blockTurnsDuring(async () => {
    const turn = agent.accept(newTurn({ ...call, id }, agent, prompt, {}), launch);
    await agent.queue.steer(turn, { ...prompt, text: unseal(prompt.text, launch.env) });
    const taken = !agent.queue.waiting.includes(turn);
    if (!taken) agent.queue.drop({ outcome: "aborted", error: NOT_TAKEN }, [turn]);
    return { taken };
  });
}

const ACTIONS = {
  async start(call: Call, order: Start) {
    const real = { ...order, tree: realPath(order.tree) };
    await serially(`hosting ${order.key}`, () => start(withVariables(call, order.env), real));
    return nextUpdate(call, order);
  },
  follow: (call: Call, following: Following) => nextUpdate(call, following),
  async late(call: Call, request: Requests["late"]) {
    const agent = agentOf(call, request);
    return agent && written(call, agent, request);
  },
  steer,
  stop,
  limit,
  async remove(call: Call, address: Address) {
    settingUp.get(address.key)?.abort(new Refusal("removed", "The agent was removed."));
    await serially(`hosting ${address.key}`, async () => {
      const agent = agentOf(call, address);
      if (agent) await removeAgent(call.fleet, agent, call.caller.env);
    });
  },
  doctor: (call: Call, { env }: { env: Env }) => doctor(withVariables(call, env)),
};

export async function hosted(call: Call, input: { action: keyof typeof ACTIONS }): Promise<Record<string, unknown>> {
  return { ...(await ACTIONS[input.action](call, input as never)) };
}
