import { z } from "zod";

/** The client process that made a call, and the program that started it, such as one Claude Code window. */
export const window = z.object({ pid: z.int().min(0), host: z.int().min(0) });

/** What a client says of itself, once for each connection. */
export const caller = z.object({
  window,
  folder: z.string(),
  env: z.record(z.string(), z.string()),
  /** A terminal wants long results whole; a model's context does not. */
  whole: z.boolean(),
});

export type Window = z.infer<typeof window>;
export type Caller = z.infer<typeof caller>;
