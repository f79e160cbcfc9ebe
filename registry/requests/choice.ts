import { amendedSpec } from "../agents/amendments.ts";
import type { Launch, Model } from "../backends/contract.ts";
import { adapterFor, defaultBackend, installedBackends, type Setting } from "../backends/installed.ts";
import { impliedBackend, matchModels } from "../backends/model-names.ts";
import { BUILT_IN } from "../config/programs.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { BackendChoice } from "../schemas/conversation.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import { isRemote } from "../schemas/machines.ts";
import type { ModelName } from "../schemas/options.ts";
import type { DraftSpec, Spec } from "../store/records.ts";
import { requirePriced } from "../turns/budget.ts";
import { choose, fallBack, mayFallBack, modelsOf, unlessOverdue } from "../turns/models.ts";
import { runnerOf } from "../turns/runner.ts";

/** Which backend, model and effort a new agent gets, and which it may move to. */

/** What applies where `spawn` says nothing: the config's settings, or those of the agent that is forked. */
interface ModelDefaults {
  default_model?: ModelName;
  effort?: string;
  fallback_model?: ModelName | ModelName[];
}

function nameOf(model: ModelName | undefined): string | undefined {
  return typeof model === "object" ? `${model.provider}/${model.modelId}` : model;
}

/** A name is a backend's, a model's, or both, as in `codex:sol 6`. */
export function splitModel(name: string | undefined, config: Config): { backend?: string; model?: string } {
  const [first = "", model] = name?.split(/:(.*)/s) ?? [];
  const backend = first.trim().toLowerCase();
  const isBackend = [...BUILT_IN, ...Object.keys(config.acp_agents ?? {})].includes(backend);
  return isBackend ? { backend, model: model?.trim() || undefined } : { model: name };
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

/** Fills in the spec's model, effort and fallbacks. If a fallback takes over at once, gives the sentence that says so. */
export async function pickModel(
  spec: DraftSpec,
  setting: Setting,
  input: SpawnInput,
  usual: ModelDefaults,
  cancelled: AbortSignal,
): Promise<string | undefined> {
  const launch = runnerOf(spec).launch(spec.backend, setting);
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
  const fallbacks: BackendChoice[] = [];
  for (const name of [input.fallback_model ?? usual.fallback_model ?? []].flat())
    fallbacks.push(await checkModel("fallback_model", name, spec, setting));
  spec.fallback = fallbacks.length > 0 ? fallbacks : undefined;
  try {
    spec.choice = await choose(spec, launch, model, effort);
  } catch (error) {
    // Another backend could not open the conversation that the agent is to start from.
    if (mayFallBack(spec, error) && !(spec.from && fallbacks[0]?.backend !== spec.backend)) {
      const { change, notice } = await fallBack(spec, setting, model, error.message, cancelled);
      Object.assign(spec, amendedSpec(spec, change));
      return notice;
    }
    if (input.model || input.effort || spec.from?.fork) throw error;
    throw rephrased(error, (why) => `In .claude/deleg8.local.md: ${why}`);
  }
  await requirePriced(setting.config, spec, spec.choice.model, launch);
  return undefined;
}

/**
 * Resolves the name of a model that an agent is to move to, now or in the night, and refuses one that cannot work.
 * `field` is the option that gave it.
 */
export async function checkModel(
  field: string,
  given: ModelName,
  spec: Spec,
  setting: Setting,
): Promise<BackendChoice> {
  try {
    const { backend, name } = await whereToRun(given, spec, setting);
    const there = { ...spec, backend };
    if (backend !== spec.backend) await checkHandOver(there, setting);
    const launch = runnerOf(spec).launch(backend, setting);
    const [model, effort] = (await nameForBackend(there, launch, name))?.split(/#(.*)/s) ?? [];
    const choice = await choose(there, launch, model, effort?.trim() || undefined, refuseIfUnlisted);
    await requirePriced(setting.config, there, choice.model, launch);
    return { backend, choice };
  } catch (error) {
    throw rephrased(error, (why) => `${field}: ${why}`);
  }
}

/** A model's name alone means the agent's own backend, unless that lacks the model and its maker's is installed. */
async function whereToRun(
  given: ModelName,
  spec: Spec,
  setting: Setting,
): Promise<{ backend: string; name?: ModelName }> {
  const own = { backend: spec.backend, name: given };
  if (typeof given !== "string") return own;
  const { backend, model } = splitModel(given, setting.config);
  // On Codex, `codex` alone can only mean a model of that name.
  if (backend) return backend === spec.backend && !model ? own : { backend, name: model };
  const [name = ""] = given.split("#");
  const maker = impliedBackend(name);
  if (!maker || maker === spec.backend || !installedBackends(setting).includes(maker)) return own;
  const models = await modelsOf(spec, runnerOf(spec).launch(spec.backend, setting));
  return !models || matchModels(name, models).length > 0 ? own : { ...own, backend: maker };
}

/** `there` is the agent on its new backend. The daemon of another machine checks its own logins. */
async function checkHandOver(there: Spec, setting: Setting): Promise<void> {
  const { backend, place } = there;
  if (isRemote(there)) return;
  const launch = runnerOf(there).launch(backend, setting);
  const problem = await unlessOverdue(there, (await adapterFor(backend)).loginProblem(launch, place.cwd));
  if (problem) throw new Refusal("no_model", problem, backend);
}

/** A backend with several providers lists all that it can use. Others take names that their lists lack. */
function refuseIfUnlisted(model: string, models: Model[]): void {
  if (models.length > 0 && models.every(({ id }) => id.includes("/") && id !== model))
    throw new Refusal("no_model", `The backend does not know ${model}, or has no key for its provider.`, model);
}
