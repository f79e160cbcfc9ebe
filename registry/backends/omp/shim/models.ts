import { type AgentSession, ModelRegistry, type Model as OmpModel } from "@oh-my-pi/pi-coding-agent";
import type { Choice, Model } from "../../contract.ts";
import type { Chosen } from "../protocol.ts";
import { patch } from "./patch.ts";

const PREFERRED = "deepseek/deepseek-v4-pro";

/** omp would build its catalogue of models twice over for each new session, at 100 ms a time. */
export function catalogueOnce(): void {
  const registry = ModelRegistry.prototype;
  patch(registry, "reapplyModelPolicies", () => async () => {});
  patch(
    registry,
    "refreshInBackground",
    (refresh) =>
      function (this: ModelRegistry): void {
        registry.refreshInBackground = () => {};
        refresh.call(this);
      },
  );
}

function idOf({ provider, id }: OmpModel): string {
  return `${provider}/${id}`;
}

/** omp prices a model that it knows nothing about at zero. */
export function isPriced(model: OmpModel | undefined): boolean {
  return model !== undefined && model.cost.input + model.cost.output > 0;
}

/** The user may have logged in since the process started. From 18.3 on, omp keeps logins in `credentials`. */
function reloadLogins({ modelRegistry: { authStorage } }: AgentSession): Promise<void> {
  return (authStorage.credentials ?? authStorage).reload();
}

/** Local servers' models are found in the background. */
async function lookAgain(session: AgentSession): Promise<void> {
  await Promise.all([reloadLogins(session), session.modelRegistry.awaitBackgroundRefresh()]);
}

export async function listModels(session: AgentSession): Promise<Model[]> {
  await reloadLogins(session);
  return session.getAvailableModels().map((model) => ({
    id: idOf(model),
    efforts: model.reasoning && model.thinking ? ["off", ...model.thinking.efforts] : [],
    priced: isPriced(model),
  }));
}

/** The model for a new conversation that names none. */
export function defaultModel(session: AgentSession, configured: OmpModel | undefined): string | undefined {
  return find(session, PREFERRED) ? PREFERRED : configured && idOf(configured);
}

function find(session: AgentSession, name: string): OmpModel | undefined {
  const models = session.getAvailableModels();
  return models.find((model) => idOf(model) === name) ?? models.find(({ id }) => id === name);
}

export async function choose(session: AgentSession, { model: name, effort }: Choice): Promise<Chosen> {
  if (name && !find(session, name)) await lookAgain(session);
  const model = name ? find(session, name) : session.model;
  if (!model) {
    const problem = name ? `omp does not know ${name}, or has no key for its provider` : "omp has no model to use";
    return { unavailable: `${problem}. \`models\` lists those that it can use; log in with \`omp\` and \`/login\`.` };
  }
  if (!session.model || idOf(session.model) !== idOf(model)) await session.setModel(model);
  if (effort) session.setThinkingLevel(effort);
  return { model: idOf(model) };
}
