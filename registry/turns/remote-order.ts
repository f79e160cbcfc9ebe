import { readFileSync } from "node:fs";
import { userHome } from "../config/settings-files.ts";
import { hiddenPaths } from "../gate/credentials.ts";
import type { Machines } from "../machines/machines.ts";
import type { Address, Limits, Order } from "../machines/protocol.ts";
import type { Sending } from "../machines/send-files.ts";
import type { Env } from "../schemas/home.ts";
import type { Machine } from "../schemas/machines.ts";
import type { Budget } from "../schemas/options.ts";
import type { BatchRecord } from "../store/batches.ts";
import type { AgentRecord, Spent, TurnRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { clip, describeCall } from "../text.ts";
import type { Worktree } from "../worktrees/worktree.ts";
import { afterMove } from "./prompts.ts";
import type { Run } from "./run.ts";
import { NOTHING } from "./usage.ts";

// All that leaves this machine for a turn is chosen here.

/** The queue is here, so no turn is to wait for room there. */
const NO_LIMIT = 1_000_000;
const RECAP = 100_000;
const RECAP_ITEM = 10_000;

export interface RemoteServices {
  readonly root: string;
  readonly store: Store;
  readonly machines: Machines;
  readonly batches: { get(name: string | undefined): BatchRecord | undefined };
}

function machineOf({ agent }: Run): Machine {
  return agent.config.machines?.[agent.record.spec.machine ?? ""] ?? {};
}

export function sentVariables({ send_env = [] }: Machine, env: Env): Env {
  return Object.fromEntries(Object.entries(env).filter(([name]) => send_env.includes(name)));
}

export function sendingFor(run: Run, worktree: string): Sending {
  const { rules, place } = run.agent.record.spec;
  const workplace = { cwd: worktree, root: worktree, projectRoot: place.project.root, ...run.launch };
  // Opening a login file to agents here does not send it away.
  const { credentials } = hiddenPaths({ ...workplace, rules: { ...rules, readable: [] } });
  return { ignored: machineOf(run).send_files ?? [], never: credentials };
}

/** One of `parts` equal parts of what is left of a budget, on top of what has been `spent` under another. */
function share(budget: Budget, used: Spent, parts: number, spent: Spent = NOTHING): Budget {
  const part = (most: number, gone: number): number => Math.max(most - gone, 1e-9) / parts;
  return {
    usd: budget.usd && spent.usd + part(budget.usd, used.usd),
    tokens: budget.tokens && spent.input + spent.output + Math.ceil(part(budget.tokens, used.input + used.output)),
  };
}

function lesser(a: Budget | undefined, b: Budget): Budget {
  const least = (unit: keyof Budget): number | undefined =>
    a?.[unit] && b[unit] ? Math.min(a[unit], b[unit]) : (a?.[unit] ?? b[unit]);
  return { usd: least("usd"), tokens: least("tokens") };
}

/**
 * A host cannot ask while it is cut off. So what is left of the day's budget is split between the busy hosts, and what is
 * left of a batch's between the running turns. This machine counts as one more.
 */
export function limitsFor({ agent }: Run, { store, root, machines, batches }: RemoteServices): Limits {
  const { daily_budget, stall_ms, silence_ms, release_ms, resume } = agent.config;
  const { spec, spent } = agent.record;
  const batch = batches.get(spec.batch);
  const turns = (): number => machines.busy.reduce((sum, { running }) => sum + running.size, 1);
  return {
    config: { stall_ms, silence_ms, release_ms, resume, max_running: NO_LIMIT, keep_days: 0 },
    share: daily_budget && share(daily_budget, store.spending.lastDay(root), machines.busy.length + 1),
    budget: batch?.budget ? lesser(spec.budget, share(batch.budget, batch.spent, turns(), spent)) : spec.budget,
  };
}

/** It stays the same through cuts and restarts, so the turn runs once however often it is asked for. */
export function idThere({ agent, id }: TurnRecord): string {
  return `${agent} ${id}`;
}

export function orderFor(run: Run, services: RemoteServices, address: Address, worktree: Worktree): Order {
  const { spec, spent, remote, carried } = run.agent.record;
  const from = carried ? { session: carried.session, fork: false } : spec.from;
  const source = !remote?.seen && from && (carried ?? services.store.agents.bySession(from.session)?.carried);
  const { prompt, allow, timeout_ms, handedOver } = run.turn.record;
  const { env } = run.launch;
  return {
    ...address,
    ...limitsFor(run, services),
    id: idThere(run.turn.record),
    // Secrets stay sealed, so only those that `send_env` names can be put back there.
    prompt: { ...prompt, text: [handedOver?.opening, prompt.text].filter(Boolean).join("\n\n") },
    spec: { ...spec, preamble: [spec.preamble, ...run.agent.reports()].filter(Boolean).join("\n\n"), from },
    carries: !!remote?.job,
    conversation: source ? readFileSync(worktree.checkout.kept.file(source.version), "base64") : undefined,
    spent,
    allow,
    timeout_ms,
    env: sentVariables(machineOf(run), env),
    here: { home: userHome(env), worktree: worktree.root },
    since: remote?.seen ?? 0,
    fetched: remote?.fetched,
  };
}

/** For an agent whose conversation could not be taken out of its pod: what its transcript says of it. Empty for a new agent. */
export async function recap(store: Store, { key }: AgentRecord): Promise<string> {
  let text = "";
  for await (const { frame } of store.frames.after(key, 0, ["tool_result"])) {
    if (frame.type === "text") text += frame.text;
    else if (frame.type === "tool_call") text += `\n[you called ${describeCall(frame.name, frame.input)}]\n`;
    else if (frame.type === "prompt" || frame.type === "steer")
      text += `\n[message] ${clip(frame.text.replace(/^.*<\/earlier>\n/s, ""), RECAP_ITEM)}\n[you] `;
    if (text.length > 2 * RECAP) text = clip(text, RECAP);
  }
  return text && afterMove(clip(text, RECAP));
}
