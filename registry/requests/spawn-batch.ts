import { type Call, settingOf } from "../agents/call.ts";
import type { Setting } from "../backends/installed.ts";
import { checkRules } from "../gate/rules.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { AgentView } from "../schemas/results.ts";
import type { BatchRecord } from "../store/batches.ts";
import type { Spec } from "../store/records.ts";
import { NOTHING } from "../turns/usage.ts";
import { unlessAborted } from "../waiting.ts";
import { answerForBatch, callFor } from "./batch-calls.ts";
import { aboutItem, ITEM, inCommand, inGlob, inPath, inText, named } from "./items.ts";
import { briefOf, newTurn, refuseIfAgentWasRemoved } from "./messages.ts";
import { holdingName, refuseIfNameTaken } from "./names.ts";
import { createAgents } from "./new-agents.ts";
import { type BuiltSpec, buildSpec, newKey, newRecord, placeOf } from "./spec.ts";

interface Planned {
  item: string;
  spec: Spec;
  built: BuiltSpec;
}

export async function spawnBatch(call: Call, input: SpawnInput, items: string[]): Promise<AgentView> {
  const { fleet } = call;
  const name = input.agent_id;
  const isRetry = fleet.batches.get(name)?.call === call.id;
  if (!isRetry) refuseIfAgentWasRemoved(call, name);
  const notes = isRetry ? [] : await holdingName(fleet, input, () => create(call, input, items));
  const background = input.background ?? fleet.config.background;
  return answerForBatch(call, fleet.batches.get(name) as BatchRecord, background, notes);
}

/** By item, the spec that it starts from. They all share one, unless `{item}` stands in the model's name. */
async function buildSpecs(
  call: Call,
  input: SpawnInput,
  items: string[],
  setting: Setting,
): Promise<Map<string, BuiltSpec>> {
  const { model } = input;
  const cwd = input.cwd?.includes(ITEM) ? undefined : input.cwd;
  if (typeof model !== "string" || !model.includes(ITEM)) {
    const built = await buildSpec(call, { ...input, cwd }, setting);
    return new Map(items.map((item) => [item, built]));
  }
  const specs = new Map<string, BuiltSpec>();
  for (const item of new Set(items)) {
    const built = await buildSpec(call, { ...input, cwd, model: inText(model, item) }, setting).catch((error) => {
      throw rephrased(error, (why) => aboutItem(item, why));
    });
    specs.set(item, built);
  }
  return specs;
}

/** A spec of its own for each item. */
function plan(
  call: Call,
  input: SpawnInput,
  items: string[],
  specs: Map<string, BuiltSpec>,
  { config, env }: Setting,
): Planned[] {
  const { own, verify } = { ...config, ...input };
  return named(input.agent_id, items).map(({ name, item }) => {
    try {
      const built = specs.get(item) as BuiltSpec;
      // The call's budget is the batch's. The config's is for each agent, as ever.
      const shared = { ...built.spec, batch: input.agent_id, budget: config.budget };
      const cwd = input.cwd?.includes(ITEM) && inPath(input.cwd, item);
      const place = cwd ? placeOf(call, { ...input, cwd }) : shared.place;
      const spec = {
        ...shared,
        place: { ...place, key: newKey(), agent: name, worktree: shared.place.worktree },
        rules: { ...shared.rules, own: own?.map((glob) => inGlob(glob, item)) },
        verify: verify && call.fleet.secrets.seal(inCommand(verify, item), env),
      };
      checkRules({ ...spec.rules, denylist: [], exclusive: [] });
      return { item, spec, built };
    } catch (error) {
      throw rephrased(error, (why) => aboutItem(item, why));
    }
  });
}

function refuseIfTooLarge(items: string[], brief: Prompt | undefined, shared: Spec): void {
  const places = (brief?.text.split(ITEM).length ?? 1) - 1;
  const each = JSON.stringify([brief, shared]).length;
  const size = items.reduce((sum, item) => sum + each + places * item.length, 0);
  if (size <= limits.batchSize.most) return;
  throw new Refusal(
    "past_limit",
    `each: that is ${pastLimit("batchSize")}. Put what they share in a file, and name the file.`,
    "each",
  );
}

/** Stores all of the agents or none. Gives what the caller should know of them. */
async function create(call: Call, input: SpawnInput, items: string[]): Promise<string[]> {
  const { fleet } = call;
  const { store, root } = fleet;
  const setting = settingOf(call);
  const { agent_id: name, budget } = input;
  if (input.session_id)
    throw new Refusal(
      "invalid_input",
      "session_id: only one agent can adopt a conversation. Leave each out.",
      "session_id",
    );
  const brief = briefOf(call, input);
  const specs = await unlessAborted(buildSpecs(call, input, items, setting), call.cancelled);
  const first = specs.get(items[0] as string) as BuiltSpec;
  refuseIfTooLarge(items, brief, first.spec);
  const planned = plan(call, input, items, specs, setting);
  const refuseTakenNames = (): void => {
    for (const { spec } of planned) refuseIfNameTaken(fleet, spec.place.agent);
  };
  // Worktrees take time to make, so a taken name is refused before that as well.
  if (first.spec.place.worktree) refuseTakenNames();
  const agents = planned.map(({ item, spec, built }) => {
    const own = callFor(call, spec.place.key);
    const record = { ...newRecord(own, spec), item: fleet.secrets.redact(item) };
    const prompt = brief && { ...brief, text: inText(brief.text, item) };
    return { record, built, firstTurn: prompt && newTurn(own, { record }, prompt, { batched: true }) };
  });
  await createAgents(call, agents, () => {
    refuseTakenNames();
    const batch = { name, call: call.id, budget, spent: NOTHING, firstFailures: [] };
    store.batches.add(root, batch, brief && { ...brief, text: fleet.secrets.seal(brief.text, setting.env) });
    store.receipts.put(call.id, true);
  });
  return [...first.notes, ...sharedScopes(planned)];
}

function sharedScopes(planned: Planned[]): string[] {
  const scopes = planned.flatMap(({ spec: { rules, place } }) =>
    rules.own && !place.worktree && rules.sandbox !== "read-only" ? [JSON.stringify([place.cwd, rules.own])] : [],
  );
  return new Set(scopes).size < scopes.length ? [`Its agents share a scope. Put ${ITEM} in own, or use worktree.`] : [];
}
