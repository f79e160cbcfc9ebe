import type { Launch, Model } from "../backends/contract.ts";
import { ModelUnavailable } from "../backends/failures.ts";
import { adapterFor } from "../backends/installed.ts";
import { resolveModel } from "../backends/model-names.ts";
import { Refusal } from "../refusal.ts";
import type { Choice } from "../schemas/conversation.ts";
import { isRemote } from "../schemas/machines.ts";
import { redactError } from "../secrets.ts";
import type { Spec } from "../store/records.ts";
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
export async function choose(spec: Spec, launch: Launch, name?: string, effort?: string): Promise<Choice> {
  if (!name && !effort) return {};
  const models = await modelsOf(spec, launch);
  if (!models) return { model: name, effort };
  const choice = resolveModel(name, effort, models);
  const levels = models.find(({ id }) => id === choice.model)?.efforts;
  return { ...choice, effort: choice.effort ?? levels?.find((level) => level === spec.choice.effort?.toLowerCase()) };
}

/** The change that makes the fallback an agent's model for good, and the sentence that says so. */
export async function fallBack(
  spec: Spec,
  launch: Launch,
  failed: string | undefined,
  why: string,
  signal: AbortSignal,
): Promise<{ change: Pick<Spec, "choice" | "fallback">; notice: string }> {
  const choice = await unlessAborted(choose(spec, launch, spec.fallback), signal);
  const notice = `${choice.model} took over from ${failed ?? "the default model"}: ${oneLine(redactError(why), 300)}`;
  return { change: { choice, fallback: undefined }, notice };
}

export function mayFallBack(spec: Spec, error: unknown): error is ModelUnavailable {
  return error instanceof ModelUnavailable && spec.fallback !== undefined;
}
