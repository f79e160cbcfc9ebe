import type { Model } from "codex-protocol/v2";
import type { Choice } from "../contract.ts";
import type { AppServer } from "./app-server.ts";

// What the user's own Codex is set up with.

/** The variable that holds the provider's key, unless the login is Codex's own. */
export async function providerKey(server: AppServer, cwd: string): Promise<string | undefined> {
  const { config } = await server.request("config/read", { cwd });
  return Object(config.model_providers)[config.model_provider ?? ""]?.env_key ?? undefined;
}

export function effortsOf(model: Model | undefined): string[] {
  return model?.supportedReasoningEfforts.map((level) => level.reasoningEffort) ?? [];
}

/** To a live thread an absent field means "as before", and the old model's effort may not suit the new one. */
export async function completeChoice(server: AppServer, cwd: string, choice: Choice): Promise<Choice> {
  const [{ config }, models] = await Promise.all([
    server.request("config/read", { cwd }),
    server.list("model/list", {}),
  ]);
  const model = choice.model ?? config.model ?? models.find(({ isDefault }) => isDefault)?.model;
  const listed = models.find((entry) => entry.model === model);
  const usual = effortsOf(listed).find((effort) => effort === config.model_reasoning_effort);
  return { model, effort: choice.effort ?? usual ?? listed?.defaultReasoningEffort ?? undefined };
}
