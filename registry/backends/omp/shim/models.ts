import type { AgentSession, ExtensionAPI, ModelRegistry } from "@oh-my-pi/pi-coding-agent";
import type { Choice, Model } from "../../contract.ts";
import type { Chosen } from "../protocol.ts";

export type OmpModel = NonNullable<AgentSession["model"]>;

const PREFERRED = "deepseek/deepseek-v4-pro";

export const NO_CURSOR = "deleg8 cannot use Cursor's models, since omp lets them delete files with no tool call";

export function actsOutsideTools({ api }: OmpModel): boolean {
  return api === "cursor-agent";
}

/** omp prices a model that it knows nothing about at zero. */
export function isPriced(model: OmpModel | undefined): boolean {
  return model !== undefined && model.cost.input + model.cost.output > 0;
}

function idOf({ provider, id }: OmpModel): string {
  return `${provider}/${id}`;
}

/**
 * Loads the user's own extensions, and takes only their providers: their tools and hooks join no session.
 * Each new session drops the providers of extensions that it lacks, so the result registers them again, as nobody's.
 */
export async function loadUserProviders(omp: ExtensionAPI): Promise<(registry: ModelRegistry) => void> {
  const { runtime } = await omp.pi.loadSessionExtensions({}, process.cwd(), omp.pi.Settings.instance, omp.events);
  const providers = runtime.pendingProviderRegistrations;
  // omp exits if its own session finds no model.
  for (const { name, config } of providers) omp.registerProvider(name, config);
  return (registry) => {
    for (const { name } of providers) registry.unregisterProvider(name);
    for (const { name, config } of providers) registry.registerProvider(name, config);
  };
}

/** The user may have logged in since the process started. From 18.3 on, omp keeps logins in `credentials`. */
function reloadLogins({ modelRegistry: { authStorage } }: AgentSession): Promise<void> {
  return (Object(authStorage).credentials ?? authStorage).reload();
}

export async function listModels(session: AgentSession): Promise<Model[]> {
  await reloadLogins(session);
  return session
    .getAvailableModels()
    .filter((model) => !actsOutsideTools(model))
    .map((model) => ({
      id: idOf(model),
      efforts: model.reasoning && model.thinking ? ["off", ...model.thinking.efforts] : [],
      priced: isPriced(model),
    }));
}

/** With no name, the model that deleg8 prefers to omp's default. */
export function findModel(session: AgentSession, name: string = PREFERRED): OmpModel | undefined {
  const models = session.getAvailableModels();
  return models.find((model) => idOf(model) === name) ?? models.find(({ id }) => id === name);
}

export async function choose(session: AgentSession, { model: name, effort }: Choice): Promise<Chosen> {
  let model = session.model;
  if (name && name !== (model && idOf(model))) {
    // Local servers' models are found in the background.
    if (!findModel(session, name)) {
      await Promise.all([reloadLogins(session), session.modelRegistry.awaitBackgroundRefresh()]);
    }
    model = findModel(session, name);
  }
  if (!model || actsOutsideTools(model)) {
    const missing = name ? `omp does not know ${name}, or has no key for its provider` : "omp has no model to use";
    const wayOut = "`models` lists those that it can use; log in with `omp` and `/login`.";
    return { unavailable: `${model ? NO_CURSOR : missing}. ${wayOut}` };
  }
  if (model !== session.model) await session.setModel(model);
  if (effort) session.setThinkingLevel(effort as AgentSession["thinkingLevel"]);
  return { model: idOf(model) };
}
