import type { Choice, Launch } from "../backends/contract.ts";
import { ModelUnavailable } from "../backends/failures.ts";
import { adapterFor } from "../backends/installed.ts";
import { resolveModel } from "../backends/model-names.ts";
import { redact } from "../secrets.ts";
import type { Spec } from "../store/records.ts";
import { oneLine } from "../text.ts";

/** Resolves a loose name. The backend is asked for its list only when there is something to check. */
export async function choose(spec: Spec, launch: Launch, name?: string, effort?: string): Promise<Choice> {
  if (!name && !effort) return {};
  return resolveModel(name, effort, await (await adapterFor(spec.backend)).models(launch, spec.place.cwd));
}

/** Makes the fallback the agent's model for good, and gives the sentence that says so. */
export async function fallBack(spec: Spec, launch: Launch, failed: string | undefined, why: string): Promise<string> {
  const { fallback } = spec;
  spec.choice = await choose(spec, launch, fallback);
  spec.fallback = undefined;
  return `${spec.choice.model} took over from ${failed ?? "the default model"}: ${oneLine(redact(why), 300)}`;
}

export function mayFallBack(spec: Spec, error: unknown): error is ModelUnavailable {
  return error instanceof ModelUnavailable && spec.fallback !== undefined;
}
