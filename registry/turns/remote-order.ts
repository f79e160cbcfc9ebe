import { readFileSync } from "node:fs";
import type { Setting } from "../backends/installed.ts";
import { userHome } from "../config/settings-files.ts";
import { hiddenPaths } from "../gate/credentials.ts";
import { learnSecretFiles } from "../gate/secret-files.ts";
import type { Machines } from "../machines/machines.ts";
import type { Address, Order } from "../machines/protocol.ts";
import type { Sending } from "../machines/send-files.ts";
import { holdsUnsentSecret } from "../machines/unsent-files.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env } from "../schemas/home.ts";
import type { Machine } from "../schemas/machines.ts";
import type { Budget } from "../schemas/options.ts";
import type { Allowed } from "../schemas/rules.ts";
import { unseal } from "../secrets.ts";
import type { BatchRecord } from "../store/batches.ts";
import type { Spec, Spent, TurnRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { paragraphs } from "../text.ts";
import type { Worktree } from "../worktrees/worktree.ts";
import type { Run } from "./run.ts";

// All that leaves this machine for a turn is chosen here.

export interface RemoteServices {
  readonly root: string;
  readonly store: Store;
  readonly machines: Machines;
  readonly batches: { get(name: string | undefined): BatchRecord | undefined };
}

function machineOf({ machine = "" }: Spec, { machines }: Config): Machine {
  return machines?.[machine] ?? {};
}

export function sentVariables({ send_env = [] }: Machine, env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => send_env.includes(name)));
}

export function sendingFor({ agent, launch }: Run, worktree: string): Sending {
  const { spec } = agent.record;
  const machine = machineOf(spec, agent.config);
  const workplace = { cwd: worktree, root: worktree, projectRoot: spec.place.project.root, ...launch };
  // Opening a login file to agents here does not send it away.
  const { credentials } = hiddenPaths({ ...workplace, rules: { ...spec.rules, readable: [] } });
  return { named: machine.send_files ?? [], variables: sentVariables(machine, launch.env), never: credentials };
}

/** With a secret taken out, a command would do something else, and a check might pass wrongly. */
export async function refuseSecretCommands(
  spec: Spec,
  allow: Allowed | undefined,
  { config, env }: Pick<Setting, "config" | "env">,
): Promise<void> {
  const { root } = spec.place.project;
  await learnSecretFiles(root, env);
  const sent = sentVariables(machineOf(spec, config), env);
  const commands = { verify: spec.verify, worktree_setup: spec.setup, allow: allow?.commands.join("\n") };
  for (const [field, command = ""] of Object.entries(commands))
    if (holdsUnsentSecret(root, unseal(command, env), sent))
      throw new Refusal(
        "secret",
        `${field}: it holds a secret that may not go to ${spec.machine}. Take that out, or name its variable in that machine's send_env.`,
        field,
      );
}

/**
 * What the agent may have spent by its turn's end. A host cannot ask while it is cut off, so what is left of the day's
 * budget and of a batch's is split between the running turns. This machine counts as one more.
 */
export function budgetFor({ agent }: Run, { store, root, machines, batches }: RemoteServices): Budget {
  const { spec, spent } = agent.record;
  const { daily_budget } = agent.config;
  const batch = batches.get(spec.batch);
  const shared = [
    ...(daily_budget ? [{ budget: daily_budget, used: store.spending.lastDay(root) }] : []),
    ...(batch?.budget ? [{ budget: batch.budget, used: batch.spent }] : []),
  ];
  const least = (unit: keyof Budget, amountOf: (spent: Spent) => number): number | undefined => {
    const shares = shared.map(({ budget, used }) => {
      const left = Math.max((budget[unit] ?? Infinity) - amountOf(used), 1e-9);
      return amountOf(spent) + left / (machines.runningTurns + 1);
    });
    return [Math.min(spec.budget?.[unit] ?? Infinity, ...shares)].find(Number.isFinite);
  };
  const tokens = least("tokens", ({ input, output }) => input + output);
  return { usd: least("usd", ({ usd }) => usd), tokens: tokens && Math.ceil(tokens) };
}

/** It stays the same through cuts and restarts, so the turn runs once however often it is asked for. Each return from the pipeline is a new turn there. */
export function idThere({ agent, id, returns }: TurnRecord): string {
  return returns ? `${agent} ${id} ${returns}` : `${agent} ${id}`;
}

export function orderFor(run: Run, services: RemoteServices, address: Address, worktree: Worktree): Order {
  const { spec, spent, remote, savedConversation } = run.agent.record;
  const from = savedConversation ? { session: savedConversation.session, fork: false } : spec.from;
  const source =
    !remote?.seen && from && (savedConversation ?? services.store.agents.bySession(from.session)?.savedConversation);
  const { prompt, allow, timeout_ms, handedOver } = run.turn.record;
  const { env } = run.launch;
  const { config } = run.agent;
  const preamble = paragraphs(spec.preamble, ...run.agent.reports());
  const { stall_ms, silence_ms, release_ms, resume } = config;
  return {
    ...address,
    limits: { stall_ms, silence_ms, release_ms, resume },
    id: idThere(run.turn.record),
    // Secrets stay sealed, so only those that `send_env` names can be put back there.
    prompt: { ...prompt, text: paragraphs(handedOver?.opening, prompt.text) },
    spec: { ...spec, preamble, from, budget: budgetFor(run, services) },
    saveConversation: !!remote?.job,
    conversation: source ? readFileSync(worktree.checkout.kept.file(source.version), "base64") : undefined,
    spent,
    allow,
    timeout_ms,
    env: sentVariables(machineOf(spec, config), env),
    origin: { home: userHome(env), worktree: worktree.root },
    since: remote?.seen ?? 0,
    fetched: remote?.fetched,
  };
}
