import type { Backend, BackendEvent, Conversation, Model, Opening } from "./contract.ts";

type UsageEvent = Extract<BackendEvent, { type: "usage" }>;

/** The list price in dollars. `provider/id` has a price only if the list knows that provider too. */
function listPrice(model: string, { input_tokens, cached_tokens = 0, output_tokens }: UsageEvent): number | undefined {
  // Loading the list takes about 20 MB, which a daemon whose backends report their own costs never pays.
  const { calcPrice }: typeof import("@pydantic/genai-prices") = require("@pydantic/genai-prices");
  const [, providerId, id = model] = /^([^/]+)\/(.+)$/.exec(model) ?? [];
  const usage = { input_tokens: input_tokens + cached_tokens, cache_read_tokens: cached_tokens, output_tokens };
  return calcPrice(usage, id, { providerId })?.total_price || undefined;
}

function withEstimate(event: BackendEvent, model: string | undefined): BackendEvent {
  if (event.type !== "usage" || event.usd !== undefined) return event;
  const name = event.model ?? model;
  const usd = name === undefined ? undefined : listPrice(name, event);
  return usd === undefined ? event : { ...event, usd, estimated: true };
}

function withListPrice(model: Model): Model {
  return {
    ...model,
    // A getter, because most callers want only the names.
    get priced(): boolean {
      return model.priced || listPrice(model.id, { type: "usage", input_tokens: 1, output_tokens: 1 }) !== undefined;
    },
  };
}

/** Where the backend reports no cost, this estimates it from a price list. A model that the list lacks stays unknown. */
export function estimatingCost(backend: Backend): Backend {
  return {
    ...backend,
    models: async (launch, cwd) => (await backend.models(launch, cwd)).map(withListPrice),
    async open(launch, opening): Promise<Conversation> {
      const emit: Opening["emit"] = (event) => opening.emit(withEstimate(event, conversation.model));
      const conversation: Conversation = await backend.open(launch, { ...opening, emit });
      return conversation;
    },
  };
}
