import type { Launch, Model } from "../backends/contract.ts";
import { ModelUnavailable } from "../backends/failures.ts";
import { adapterFor, launchFor, type Setting } from "../backends/installed.ts";
import { resolveModel } from "../backends/model-names.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { BackendChoice, Choice } from "../schemas/conversation.ts";
import { isRemote } from "../schemas/machines.ts";
import { redactError } from "../secrets.ts";
import type { AgentRecord, Spec } from "../store/records.ts";
import { oneLine } from "../text.ts";
import { unlessAborted } from "../waiting.ts";

const START_MS = 180_000;

export class StartOverdue extends Refusal {}

/** Gives up on a backend that never comes up, and when one of `signals` fires. */
export async function unlessOverdue<T>(spec: Spec, start: Promise<T>, ...signals: AbortSignal[]): Promise<T> {
  const overdue = new AbortController();
  const why = `${spec.backend} did not start within ${START_MS / 1000} s. See \`deleg8 daemon logs\`.`;
  using _timer = setTimeout(() => overdue.abort(new StartOverdue("backend_failed", why)), START_MS);
  return await unlessAborted(start, AbortSignal.any([overdue.signal, ...signals]));
}

/** Nothing for an agent on another machine: the daemon there knows its models, and checks what is asked of them. */
export async function modelsOf(spec: Spec, launch: Launch): Promise<Model[] | undefined> {
  if (isRemote(spec)) return undefined;
  return unlessOverdue(spec, (await adapterFor(spec.backend)).models(launch, spec.place.cwd));
}

/**
 * Resolves a loose name. The backend is asked for its list only when there is something to check.
 * With no `effort`, the one that the agent has so far stays if this model has that level.
 */
export async function choose(
  spec: Spec,
  launch: Launch,
  name?: string,
  effort?: string,
  check?: (model: string, listed: Model[]) => void,
): Promise<Choice> {
  if (!name && !effort) return {};
  const models = await modelsOf(spec, launch);
  if (!models) return { model: name, effort };
  const choice = resolveModel(name, effort, models);
  if (choice.model) check?.(choice.model, models);
  const levels = models.find(({ id }) => id === choice.model)?.efforts;
  return { ...choice, effort: choice.effort ?? levels?.find((level) => level === spec.choice.effort?.toLowerCase()) };
}

export function settingFor(
  { config, record }: { config: Config; record: AgentRecord },
  { env, home }: Launch,
): Setting {
  return { config, env, home, root: record.project };
}

/** The change that moves an agent to its next usable fallback for good, and the sentence that says so. */
export async function fallBack(
  spec: Spec,
  setting: Setting,
  failed: string | undefined,
  why: string,
  signal: AbortSignal,
): Promise<{ change: BackendChoice & Pick<Spec, "fallback">; notice: string }> {
  const [{ backend, choice: wanted }, ...fallback] = spec.fallback as [BackendChoice, ...BackendChoice[]];
  try {
    const choosing = choose({ ...spec, backend }, launchFor(backend, setting), wanted.model, wanted.effort);
    const choice = await unlessAborted(choosing, signal);
    const change = { backend, choice, fallback };
    return { change, notice: tookOver(change, spec.backend, failed, why) };
  } catch (error) {
    if (fallback.length > 0 && !signal.aborted) return fallBack({ ...spec, fallback }, setting, failed, why, signal);
    throw rephrased(error, (second) => `${why} fallback_model: ${second}`);
  }
}

/** The sentence that says so. Backends are named only if they differ. */
export function tookOver(to: BackendChoice, backend: string, failed: string | undefined, why: string): string {
  const nameOf = (on: string, model: string | undefined): string =>
    to.backend === backend ? (model ?? "the default model") : [on, model].filter(Boolean).join(":");
  return `${nameOf(to.backend, to.choice.model)} took over from ${nameOf(backend, failed)}: ${oneLine(redactError(why), 300)}`;
}

export function mayFallBack(spec: Spec, error: unknown): error is ModelUnavailable {
  return error instanceof ModelUnavailable && spec.fallback !== undefined;
}
