import { z } from "zod";
import type { BackendEvent } from "../contract.ts";

// What the shim sends to the daemon. The shim imports only the types.

const about = z.object({ conversation: z.number() });
export const EventMessage = about.extend({ event: z.custom<BackendEvent>() });
const OmpAction = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("command"), command: z.string(), cwd: z.string() }),
  z.object({ kind: z.enum(["write", "read"]), paths: z.array(z.string()) }),
  z.object({ kind: z.literal("web"), request: z.string() }),
  z.object({
    kind: z.literal("foreign"),
    tool: z.string(),
    server: z.string(),
    readOnly: z.boolean(),
    request: z.string().optional(),
  }),
]);
export type OmpAction = z.infer<typeof OmpAction>;
export const ShimQuestion = z.discriminatedUnion("method", [
  about.extend({ method: z.literal("admit"), call: z.string(), action: OmpAction }),
  // Also gives up an `admit` that still waits.
  about.extend({ method: z.literal("done"), call: z.string() }),
  about.extend({ method: z.literal("refuse"), reason: z.string() }),
  about.extend({ method: z.literal("tool"), name: z.string(), input: z.unknown().optional() }),
]);
export type ShimQuestion = z.infer<typeof ShimQuestion>;
