import type { Agent } from "../agents/agent.ts";
import { type Call, settingOf } from "../agents/call.ts";
import type { Launch } from "../backends/contract.ts";
import { adapterFor } from "../backends/installed.ts";
import { inBackground } from "../background.ts";
import { checkAllow } from "../gate/allow.ts";
import { checkRules } from "../gate/rules.ts";
import { Refusal } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { SendInput } from "../schemas/inputs.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { Allowed } from "../schemas/rules.ts";
import type { Amendment, TurnRecord } from "../store/records.ts";
import { overOwnBudget, requirePriced } from "../turns/budget.ts";
import { runnerOf } from "../turns/runner.ts";
import type { Turn } from "../turns/turn.ts";
import { checkModel } from "./choice.ts";
import { readImages } from "./images.ts";
import { newTurn, requireAbility } from "./messages.ts";
import { denylistOf, networkOf, newInConfig, sandboxOf } from "./rules.ts";

/** Checks what `send` gives one agent, and hands it over. */

const INTERRUPTED = { outcome: "aborted", error: "A later message interrupted it." } as const;
const REPLACED = ["own", "verify", "model", "sandbox", "denylist", "network"] as const;
const FOR_ONE_TURN = ["allow", "sync"] as const;

/** All of a `send` but its text, once it has been checked. */
export interface CheckedMessage {
  launch: Launch;
  images: Prompt["images"];
  change?: Amendment;
  allow?: Allowed;
}

export function changesAgent(input: SendInput): boolean {
  return REPLACED.some((field) => input[field] !== undefined);
}

export async function checkMessage(
  call: Call,
  agent: Agent,
  input: SendInput,
  images: Prompt["images"] = readImages(call, input.images),
): Promise<CheckedMessage> {
  const { spec, model } = agent.record;
  const setting = settingOf(call);
  const { config, env, home } = setting;
  const runner = runnerOf(spec);
  const launch = runner.launch(spec.backend, setting);
  const budget = input.budget ?? spec.budget ?? call.fleet.batches.get(spec.batch)?.budget;
  const target = input.model ? await checkModel("model", input.model, { ...spec, budget }, setting) : undefined;
  if (input.budget && !target) await requirePriced(config, { ...spec, budget }, model, launch);
  const { backend } = target ?? spec;
  const adapter = await adapterFor(backend);
  if (images.length) requireAbility(backend, adapter, "images", "images");
  if (input.mode === "steer") requireAbility(backend, adapter, "steer", "mode steer");

  // A running turn keeps its rules.
  const isNewTurn = input.message !== undefined && input.mode !== "steer";
  const fromConfig = isNewTurn ? newInConfig(spec.rules, setting) : {};
  const replaced = {
    ...fromConfig,
    ...(input.own && { own: input.own }),
    ...(input.sandbox && { sandbox: sandboxOf(input, config) }),
    ...(input.denylist && { denylist: denylistOf(input, config) }),
    ...(input.network && { network: networkOf(input, config) }),
  };
  const rules = { ...spec.rules, ...replaced };
  if (changesAgent(input)) checkRules(rules);
  const { cwd, root } = agent.workspace(env);
  const bounds = { cwd, root, projectRoot: spec.place.project.root, rules, home, env };
  const change = {
    ...replaced,
    ...target,
    verify: input.verify && call.fleet.secrets.seal(input.verify, env),
  };
  const allow = input.allow && checkAllow(input.allow, bounds, config);
  await runner.checkCommands?.({ ...spec, verify: change.verify ?? spec.verify }, allow, setting);
  return {
    launch,
    images,
    change: changesAgent(input) || Object.keys(fromConfig).length > 0 ? change : undefined,
    allow,
  };
}

/** What depends on the agent's state. Await nothing between this and `deliver`. */
export function refuseIfUnfit({ record, run, queue, removal }: Agent, input: SendInput, isTurn: boolean): void {
  const { mode, budget, sync } = input;
  if (removal)
    throw new Refusal("removed", `agent_id: ${record.name} is being removed. Use spawn to start another.`, record.name);
  if (sync && !record.spec.place.worktree)
    throw new Refusal(
      "invalid_input",
      `sync: ${record.name} has no worktree, so it sees your present files already. Leave sync out.`,
      "sync",
    );
  if (!isTurn || mode === "steer") {
    const way = "Send it with a message, in mode queue or interrupt.";
    const forTurn = FOR_ONE_TURN.find((field) => input[field]);
    if (forTurn) throw new Refusal("invalid_input", `${forTurn}: it is for a new turn. ${way}`, forTurn);
    const replaced = run && REPLACED.find((field) => input[field] !== undefined);
    if (replaced)
      throw new Refusal("invalid_input", `${replaced}: that of a running turn cannot change. ${way}`, replaced);
  }
  if (!isTurn) return;
  const over = overOwnBudget(budget ?? record.spec.budget, record.spent);
  if (over) throw new Refusal("over_budget", `budget: ${over}`, record.name, "raise_budget");
  if (queue.waiting.length >= limits.agentQueue.most)
    throw new Refusal("past_limit", `That is ${pastLimit("agentQueue")}. Wait for some to run.`);
}

/** The turn is stored before anything is awaited, so messages keep their order and no turn ends in between. */
export async function deliver(
  call: Call,
  agent: Agent,
  { launch, change, allow }: CheckedMessage,
  prompt: Prompt,
  { mode, sync, timeout_ms }: SendInput,
  options: Pick<TurnRecord, "awaited" | "batched">,
): Promise<Turn> {
  const { queue } = agent;
  const fields = { urgent: mode === "interrupt", change, allow, sync, timeout_ms, ...options };
  const turn = agent.accept(newTurn(call, agent, prompt, fields), launch);
  // A turn that waits out a usage limit, or to go on after a crash, has begun too.
  const begun = queue.all.find(({ record }) => record.number !== undefined);
  if (mode === "interrupt" && begun) inBackground(queue.stop(begun, INTERRUPTED));
  if (mode === "interrupt") call.fleet.quotas.lift(agent.record, launch);
  const steering = mode === "steer" && queue.steer(turn, prompt);
  agent.changed();
  await steering;
  return turn;
}
