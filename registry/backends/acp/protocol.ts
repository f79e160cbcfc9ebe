import { z } from "zod";

/** The parts of the Agent Client Protocol that deleg8 reads. */
export const PROTOCOL_VERSION = 1;
export const AUTH_REQUIRED = -32000;
export const INTERNAL_ERROR = -32603;

/** The protocol lets an optional field be null, and asks that one which cannot be read be ignored. */
function optional<T extends z.ZodType>(type: T): z.ZodCatch<z.ZodOptional<T>> {
  return type.optional().catch(undefined);
}

const offered = optional(z.object({}));
export const Initialized = z.object({
  protocolVersion: z.number(),
  agentCapabilities: z
    .object({
      loadSession: optional(z.boolean()),
      promptCapabilities: optional(z.object({ image: optional(z.boolean()) })),
      sessionCapabilities: optional(z.object({ list: offered, resume: offered, fork: offered, close: offered })),
    })
    .catch({}),
});
export type Capabilities = z.infer<typeof Initialized>["agentCapabilities"];

const value = z.object({ value: z.string() });
const ConfigOption = z.object({
  id: z.string(),
  category: optional(z.string()),
  currentValue: optional(z.string()),
  /** Values come in a flat list or in groups. */
  options: z
    .array(z.union([value, z.object({ options: z.array(value) })]))
    .transform((list) => list.flatMap((entry) => ("options" in entry ? entry.options : entry)))
    .catch([]),
});
export type ConfigOption = z.infer<typeof ConfigOption>;

export const SessionState = z.object({
  sessionId: optional(z.string()),
  configOptions: optional(z.array(ConfigOption)),
  /** Where an agent has no config options. */
  models: optional(
    z.object({ currentModelId: z.string(), availableModels: z.array(z.object({ modelId: z.string() })) }),
  ),
});
export type SessionState = z.infer<typeof SessionState>;

export const SessionList = z.object({
  sessions: z.array(z.object({ sessionId: z.string(), title: optional(z.string()), updatedAt: optional(z.string()) })),
  nextCursor: optional(z.string()),
});

const block = z.object({ text: optional(z.string()) });

/** After a call's first update, each holds only the fields that changed. */
export const ToolCall = z.object({
  toolCallId: z.string(),
  name: optional(z.string()),
  title: optional(z.string()),
  kind: optional(z.string()),
  status: optional(z.string()),
  locations: optional(z.array(z.object({ path: z.string() }))),
  content: optional(z.array(z.object({ content: optional(block), path: optional(z.string()) }))),
  rawInput: z.unknown().optional(),
  rawOutput: z.unknown().optional(),
  _meta: z.unknown().optional(),
});
export type ToolCall = z.infer<typeof ToolCall>;

export const Update = z
  .discriminatedUnion("sessionUpdate", [
    z.object({ sessionUpdate: z.literal(["agent_message_chunk", "agent_thought_chunk"]), content: block }),
    ToolCall.extend({ sessionUpdate: z.literal(["tool_call", "tool_call_update"]) }),
    z.object({
      sessionUpdate: z.literal("usage_update"),
      /** The size of the context. */
      used: z.number(),
      /** Of the whole conversation so far. */
      cost: optional(z.object({ amount: z.number(), currency: z.literal("USD") })),
    }),
    z.object({ sessionUpdate: z.literal("other") }),
  ])
  .catch({ sessionUpdate: "other" });
export type Update = z.infer<typeof Update>;

export const Notification = z.object({ sessionId: z.string(), update: Update });

export const PermissionRequest = z.object({
  sessionId: z.string(),
  toolCall: ToolCall,
  options: z.array(z.object({ optionId: z.string(), kind: z.string() })),
});
export type PermissionRequest = z.infer<typeof PermissionRequest>;

const count = z.number().catch(0);
export const PromptResponse = z.object({
  stopReason: z.string(),
  usage: optional(
    z.object({
      inputTokens: count,
      outputTokens: count,
      thoughtTokens: count,
      cachedReadTokens: count,
      cachedWriteTokens: count,
    }),
  ),
});
export type PromptResponse = z.infer<typeof PromptResponse>;

export interface McpServer {
  name: string;
  command: string;
  args: string[];
  env: { name: string; value: string }[];
}
