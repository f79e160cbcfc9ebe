import { z } from "zod";
import type { BackendEvent } from "../contract.ts";

const seat = z.string();

const Report = z.discriminatedUnion("type", [
  z.object({ type: z.literal("seated"), seat }),
  z.object({ type: z.literal("event"), seat, event: z.custom<BackendEvent>() }),
  z.object({ type: z.literal("reply"), id: z.number(), result: z.unknown().optional(), error: z.string().optional() }),
]);
export type Report = z.infer<typeof Report>;

const Action = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("command"), command: z.string(), cwd: z.string() }),
  z.object({ kind: z.enum(["write", "read"]), paths: z.array(z.string()) }),
  z.object({ kind: z.literal("foreign"), tool: z.string(), server: z.string() }),
]);

const asks = { type: z.literal("question"), seat };

/** What the shim sends to the daemon. It imports only the types, which keeps zod out of omp's start. */
export const Message = z.discriminatedUnion("type", [
  /** Answered with a `Welcome`. */
  z.object({ type: z.literal("hello") }),
  /** Answered once there is an order. */
  z.object({ type: z.literal("next") }),
  z.object({ type: z.literal("reports"), reports: z.array(Report) }),
  z.discriminatedUnion("name", [
    z.object({ ...asks, name: z.literal("admit"), input: z.object({ ticket: z.string(), action: Action }) }),
    z.object({ ...asks, name: z.enum(["done", "refuse"]), input: z.string() }),
    z.object({
      ...asks,
      name: z.literal("tool"),
      input: z.object({ name: z.string(), input: z.unknown().optional() }),
    }),
  ]),
]);
export type Message = z.infer<typeof Message>;
