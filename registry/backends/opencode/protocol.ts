import { z } from "zod";
import { McpServer } from "./servers.ts";

/** `session` is always the agent's own, also where one of its subagents acts. */
const about = { session: z.string() };

/** What the shim sends to the daemon. */
export const ShimMessage = z.discriminatedUnion("type", [
  z.object({ type: z.literal("loaded"), directory: z.string(), url: z.string() }),
  z.object({
    type: z.literal("models"),
    models: z.array(z.object({ id: z.string(), efforts: z.array(z.string()), priced: z.boolean() })),
  }),
  z.object({
    type: z.literal("admit"),
    ...about,
    call: z.string(),
    /** The call's id in ACP, which does not report a subagent's calls. */
    toolCallId: z.string().optional(),
    tool: z.string(),
    input: z.unknown(),
    /** Where relative paths start. */
    directory: z.string(),
    servers: z.record(z.string(), McpServer),
  }),
  z.object({ type: z.literal("done"), ...about, call: z.string() }),
  z.object({ type: z.literal("tool"), ...about, name: z.string(), input: z.unknown() }),
  z.object({
    type: z.literal("reply"),
    ...about,
    usage: z.object({
      input_tokens: z.number(),
      cached_tokens: z.number(),
      output_tokens: z.number(),
      usd: z.number(),
    }),
    /** Why the model's reply ended. Absent for a subagent's. */
    reason: z.string().optional(),
  }),
  z.object({ type: z.literal("retry"), ...about, error: z.string(), attempt: z.number(), next: z.number() }),
  z.object({ type: z.literal("error"), ...about, status: z.number().optional(), body: z.string().optional() }),
  z.object({ type: z.enum(["busy", "idle"]), ...about }),
]);
export type ShimMessage = z.infer<typeof ShimMessage>;
export type AgentMessage = Extract<ShimMessage, { session: string }>;
