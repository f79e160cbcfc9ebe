import type { z } from "zod";
import type { Choice } from "../contract.ts";
import type { AppServer } from "./app-server.ts";
import { ListedModel, UserConfig } from "./protocol.ts";

// What the user's own Codex is set up with.

async function userConfig(server: AppServer, cwd: string): Promise<z.infer<typeof UserConfig>["config"]> {
  return (await server.request("config/read", { cwd }, UserConfig.parse)).config;
}

/** The variable that holds the provider's key, unless the login is Codex's own. */
export async function providerKey(server: AppServer, cwd: string): Promise<string | undefined> {
  const { model_provider, model_providers } = await userConfig(server, cwd);
  return model_providers?.[model_provider ?? ""]?.env_key ?? undefined;
}

export function listModels(server: AppServer): Promise<z.infer<typeof ListedModel>[]> {
  return server.list("model/list", {}, ListedModel);
}

/** To a live thread an absent field means "as before", and the old model's effort may not suit the new one. */
export async function completeChoice(server: AppServer, cwd: string, choice: Choice): Promise<Choice> {
  const [config, models] = await Promise.all([userConfig(server, cwd), listModels(server)]);
  const model = choice.model ?? config.model ?? models.find(({ isDefault }) => isDefault)?.model;
  const listed = models.find((entry) => entry.model === model);
  const usual = listed?.efforts.find((effort) => effort === config.model_reasoning_effort);
  return { model, effort: choice.effort ?? usual ?? listed?.defaultReasoningEffort ?? undefined };
}
