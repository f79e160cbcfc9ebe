import { z } from "zod";

// What deleg8 reads of app-server's protocol. `codex app-server generate-ts --experimental` prints the whole.

const text = z.string().nullish();

export const Addressed = z.object({ threadId: z.string() });

export const Item = z.object({
  type: z.string(),
  id: z.string(),
  status: text,
  text,
  command: text,
  aggregatedOutput: text,
  changes: z.array(z.object({ path: z.string(), kind: z.object({ type: z.string(), move_path: text }) })).optional(),
  tool: text,
  arguments: z.unknown().optional(),
  result: z
    .object({ content: z.array(z.object({ text })) })
    .nullish()
    .catch(undefined),
  error: z.object({ message: z.string() }).nullish(),
  query: text,
  path: text,
});
export type Item = z.infer<typeof Item>;

export const TurnError = z.object({
  message: z.string(),
  additionalDetails: text,
  codexErrorInfo: z
    .union([z.string(), z.record(z.string(), z.object({ httpStatusCode: z.number().nullish() }))])
    .nullish()
    .catch(undefined),
});
export type TurnError = z.infer<typeof TurnError>;

const Tokens = z.object({ inputTokens: z.number(), outputTokens: z.number() });
const TokenUsage = z.object({ total: Tokens, last: Tokens });
export type TokenUsage = z.infer<typeof TokenUsage>;
const TurnState = z.object({ turn: z.object({ id: z.string(), status: z.string(), error: TurnError.nullish() }) });

function on<Method extends string, Params extends z.ZodType>(
  method: Method,
  params: Params,
): z.ZodObject<{ method: z.ZodLiteral<Method>; params: Params }> {
  return z.object({ method: z.literal(method), params });
}

/** The notifications about a thread that mean more than "still alive". */
export const Notice = z.discriminatedUnion("method", [
  on("turn/started", TurnState),
  on("turn/completed", TurnState),
  on("item/started", z.object({ item: Item })),
  on("item/completed", z.object({ item: Item })),
  on("item/agentMessage/delta", z.object({ itemId: z.string(), delta: z.string() })),
  on("thread/tokenUsage/updated", z.object({ tokenUsage: TokenUsage })),
  on("thread/closed", z.object({})),
]);
export type Notice = z.infer<typeof Notice>;

/** What Codex would ask a person. */
export const Question = z.object({
  itemId: text,
  command: text,
  _meta: z.object({ codex_approval_kind: text }).nullish(),
});
export type Question = z.infer<typeof Question>;

export const Opened = z.object({
  thread: z.object({ id: z.string() }),
  model: z.string(),
  approvalPolicy: z.unknown(),
  approvalsReviewer: z.unknown(),
});
export type Opened = z.infer<typeof Opened>;

const Hook = z.object({
  key: z.string(),
  source: z.string(),
  sourcePath: text,
  eventName: z.string(),
  matcher: text,
  server: text,
  enabled: z.boolean(),
  currentHash: z.string(),
  trustStatus: z.string(),
});
export type Hook = z.infer<typeof Hook>;
export const Hooks = z.object({ data: z.array(z.object({ hooks: z.array(Hook) })) });

const Window = z.object({ usedPercent: z.number(), resetsAt: z.number().nullish() }).nullish();
export const RateLimits = z.object({ rateLimits: z.object({ primary: Window, secondary: Window }) });

export const ListedModel = z
  .object({
    model: z.string(),
    isDefault: z.boolean(),
    defaultReasoningEffort: text,
    supportedReasoningEfforts: z.array(z.object({ reasoningEffort: z.string() })),
  })
  .transform(({ supportedReasoningEfforts: levels, ...model }) => ({
    ...model,
    efforts: levels.map((level) => level.reasoningEffort),
  }));
export const ListedThread = z.object({ id: z.string(), name: text, preview: z.string(), updatedAt: z.number() });

export const Account = z.object({ account: z.unknown(), requiresOpenaiAuth: z.boolean() });
export const UserConfig = z.object({
  config: z.object({
    model: text,
    model_reasoning_effort: text,
    model_provider: text,
    model_providers: z.record(z.string(), z.object({ env_key: text })).nullish(),
  }),
});
