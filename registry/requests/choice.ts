import type { Launch } from "../backends/contract.ts";
import { defaultBackend, installedBackends, type Setting } from "../backends/installed.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { Choice } from "../schemas/conversation.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import type { ModelName } from "../schemas/options.ts";
import type { DraftSpec, Spec } from "../store/records.ts";
import { choose, fallBack, mayFallBack, modelsOf } from "../turns/models.ts";

/** Which backend, model and effort a new agent gets. */

/** What applies where `spawn` says nothing: the config's settings, or those of the agent that is forked. */
interface ModelDefaults {
  default_model?: ModelName;
  effort?: string;
  fallback_model?: ModelName;
}

function nameOf(model: ModelName | undefined): string | undefined {
  return typeof model === "object" ? `${model.provider}/${model.modelId}` : model;
}

export function pickBackend(
  input: Pick<SpawnInput, "backend" | "model">,
  setting: Setting,
): { backend: string; usual: ModelDefaults } {
  const { config } = setting;
  // The named backend may be on another machine, with none installed here.
  if (input.backend && !config.default_backend && !installedBackends(setting).length)
    return { backend: input.backend.toLowerCase(), usual: config };
  const configured = config.default_backend?.toLowerCase() ?? defaultBackend(nameOf(config.default_model), setting);
  const backend =
    input.backend?.toLowerCase() ?? (input.model ? defaultBackend(nameOf(input.model), setting) : configured);
  // The config's models and effort are meant for the config's backend.
  return { backend, usual: backend === configured ? config : {} };
}

/** A backend with one provider knows its models by their ids alone. */
async function nameForBackend(spec: Spec, launch: Launch, model: ModelName | undefined): Promise<string | undefined> {
  if (typeof model !== "object") return model;
  const models = await modelsOf(spec, launch);
  return models?.length && models.every(({ id }) => !id.includes("/")) ? model.modelId : nameOf(model);
}

/** Fills in the spec's model, effort and fallback. If the fallback takes over at once, gives the sentence that says so. */
export async function pickModel(
  spec: DraftSpec,
  launch: Launch,
  input: SpawnInput,
  usual: ModelDefaults,
  cancelled: AbortSignal,
): Promise<string | undefined> {
  const [model, suffix] =
    (await nameForBackend(spec, launch, input.model ?? usual.default_model))?.split(/#(.*)/s) ?? [];
  if (input.model && suffix && input.effort && suffix.trim().toLowerCase() !== input.effort.toLowerCase()) {
    throw new Refusal(
      "invalid_input",
      `effort: ${input.effort} contradicts #${suffix} in the model's name. Give one of the two.`,
      "effort",
    );
  }
  const effort = input.effort ?? (suffix?.trim() || (input.model ? undefined : usual.effort));
  spec.choice = { effort: effort ?? usual.effort };
  spec.fallback = await nameForBackend(spec, launch, input.fallback_model ?? usual.fallback_model);
  // A mistyped fallback is better found now than when it is needed.
  await choose(spec, launch, spec.fallback).catch((error) => {
    throw rephrased(error, (why) => `fallback_model: ${why} It must be a model of the same backend, ${spec.backend}.`);
  });
  try {
    spec.choice = await choose(spec, launch, model, effort);
    return undefined;
  } catch (error) {
    if (mayFallBack(spec, error)) {
      const { change, notice } = await fallBack(spec, launch, model, error.message, cancelled);
      Object.assign(spec, change);
      return notice;
    }
    if (input.model || input.effort || spec.from?.fork) throw error;
    throw rephrased(error, (why) => `In .claude/deleg8.local.md: ${why}`);
  }
}

/** For `send`. The conversation stays with its backend, so the model must be one of that backend's. */
export function anotherModel(spec: Spec, launch: Launch, name: string): Promise<Choice> {
  const [model, effort] = name.split(/#(.*)/s);
  return choose(spec, launch, model, effort?.trim() || undefined).catch((error) => {
    throw rephrased(error, (why) => `model: ${why} It must be a model of the same backend, ${spec.backend}.`);
  });
}
