import { z } from "zod";
import type { Dialect, RpcMessage } from "../peer.ts";

/** What deleg8 reads of Claude Code's `stream-json` protocol. */

const Envelope = z.object({
  type: z.string(),
  request_id: z.string().optional(),
  request: z.looseObject({ subtype: z.string() }).optional(),
  response: z
    .object({ request_id: z.string(), response: z.unknown().optional(), error: z.string().optional() })
    .optional(),
});

/** Control requests and their responses are JSON-RPC under other names. Every other message is a notification. */
export const control: Dialect = {
  decode(sent: object): unknown {
    const { type, request_id, request, response } = Envelope.parse(sent);
    if (request) return { id: request_id, method: request.subtype, params: request };
    if (!response) return { method: type, params: sent };
    const error = response.error === undefined ? undefined : { message: response.error };
    return { id: Number(response.request_id), result: response.response, error };
  },
  encode({ id, method, params, result, error }: RpcMessage): object {
    if (id === undefined) return { type: method, ...Object(params) };
    const request_id = String(id);
    if (method) return { type: "control_request", request_id, request: { subtype: method, ...Object(params) } };
    const outcome = error ? { subtype: "error", error: error.message } : { subtype: "success", response: result };
    return { type: "control_response", response: { request_id, ...outcome } };
  },
};

export const Initialized = z.object({
  hooks_applied: z.boolean().optional(),
  models: z.array(
    z.object({
      value: z.string(),
      resolvedModel: z.string().optional(),
      supportedEffortLevels: z.array(z.string()).default([]),
    }),
  ),
  account: z.object({ tokenSource: z.string(), apiKeySource: z.string(), apiProvider: z.string() }).partial(),
});
export type Initialized = z.infer<typeof Initialized>;

/** The answer to `get_settings`. A company's settings outrank deleg8's in `effective`. */
export const SettingsInUse = z.object({
  applied: z.object({ model: z.string() }),
  effective: z.object({
    sandbox: z.object({ enabled: z.boolean(), allowUnsandboxedCommands: z.boolean() }).partial().optional(),
  }),
});
/** By model, for the whole conversation: earlier processes, summaries and skills that run apart are included. */
const ModelUsage = z.record(
  z.string(),
  z.object({
    inputTokens: z.number(),
    outputTokens: z.number(),
    cacheCreationInputTokens: z.number(),
    cacheReadInputTokens: z.number(),
    costUSD: z.number(),
  }),
);
export type ModelUsage = z.infer<typeof ModelUsage>;
export const SessionUsage = z.object({ session: z.object({ model_usage: ModelUsage }) });
export const SessionCost = z.object({ text: z.string() });

export const HookCallback = z.object({
  input: z.object({ hook_event_name: z.string(), tool_use_id: z.string(), transcript_path: z.string() }),
});
export const Permission = z.object({
  tool_use_id: z.string(),
  tool_name: z.string(),
  input: z.record(z.string(), z.unknown()),
});
export type Permission = z.infer<typeof Permission>;

const count = z.number().nullish();
const Tokens = z.object({
  input_tokens: count,
  output_tokens: count,
  cache_creation_input_tokens: count,
  cache_read_input_tokens: count,
});
export type Tokens = z.infer<typeof Tokens>;

/** A message's content, where a plain string stands for one block of text. */
function blocksOf<Block extends z.ZodType>(block: Block): z.ZodType<z.output<Block>[]> {
  return z.preprocess(
    (content) => (typeof content === "string" ? [{ type: "text", text: content }] : content),
    z.array(block),
  );
}

const Text = z.object({ type: z.string(), text: z.string().optional() });
export const Blocks = blocksOf(
  Text.extend({
    id: z.string().default(""),
    name: z.string().default(""),
    input: z.unknown().optional(),
    tool_use_id: z.string().default(""),
    content: blocksOf(Text).catch([]),
    is_error: z.boolean().default(false),
  }),
);
export type Blocks = z.infer<typeof Blocks>;

const StreamEvent = z.object({
  type: z.string(),
  message: z.object({ id: z.string(), usage: Tokens.optional() }).optional(),
  delta: z.object({ text: z.string().optional(), stop_reason: z.string().nullish() }).optional(),
  usage: Tokens.optional(),
});
export type StreamEvent = z.infer<typeof StreamEvent>;

const ClaudeResult = z.object({
  type: z.literal("result"),
  is_error: z.boolean(),
  result: z.string().optional(),
  errors: z.array(z.string()).default([]),
  stop_reason: z.string().nullish(),
  terminal_reason: z.string().optional(),
  api_error_status: z.number().nullish(),
  modelUsage: ModelUsage,
});
export type ClaudeResult = z.infer<typeof ClaudeResult>;

const Limit = z.object({ status: z.string(), resetsAt: z.number().optional(), rateLimitType: z.string().optional() });
export type Limit = z.infer<typeof Limit>;

/** Set on what a subagent says, such as a skill that runs apart. */
const parent_tool_use_id = z.string().nullish();

export const ClaudeReport = z.discriminatedUnion("type", [
  z.object({ type: z.literal("stream_event"), parent_tool_use_id, event: StreamEvent }),
  z.object({
    type: z.literal("assistant"),
    parent_tool_use_id,
    message: z.object({ id: z.string(), model: z.string(), content: Blocks, usage: Tokens.optional() }),
  }),
  z.object({ type: z.literal("user"), message: z.object({ content: Blocks }) }),
  z.object({ type: z.literal("command_lifecycle"), command_uuid: z.string(), state: z.string() }),
  z.object({ type: z.literal("rate_limit_event"), rate_limit_info: Limit }),
  z.object({
    type: z.literal("system"),
    subtype: z.string(),
    capabilities: z.array(z.string()).default([]),
    attempt: z.number().default(0),
    retry_delay_ms: z.number().default(0),
    error_status: z.number().nullish(),
    error: z.string().catch(""),
  }),
  ClaudeResult,
]);
export type ClaudeReport = z.infer<typeof ClaudeReport>;

const McpTool = z.object({ name: z.string(), annotations: z.object({ readOnly: z.boolean().optional() }).optional() });
/** The answer to `mcp_status`. */
export const McpTools = z
  .object({ mcpServers: z.array(z.object({ name: z.string(), tools: z.array(McpTool).default([]) })) })
  .transform(({ mcpServers }) =>
    mcpServers.flatMap(({ name: server, tools }) =>
      tools.map(({ name, annotations }) => ({ server, name, readOnly: annotations?.readOnly === true })),
    ),
  );
