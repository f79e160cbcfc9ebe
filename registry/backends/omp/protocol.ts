import { z } from "zod";
import type { Admission } from "../admissions.ts";
import type { AgentTool, BackendEvent, Choice, Model, Opening, Prompt, StoredSession, TurnEnd } from "../contract.ts";

// The daemon and the shim speak JSON-RPC over a socket. The shim imports only types from here, so omp loads no zod.

/** The model in use, or why the one that was asked for cannot be. */
export type Chosen = { model: string } | { unavailable: string };

/** The daemon's number for a conversation. It exists before omp's id does, and no two share one. */
export interface About {
  conversation: number;
}

export interface OpenRequest extends About, Pick<Opening, "cwd" | "from" | "model" | "effort"> {
  tools: AgentTool[];
}

/** What the daemon asks of the shim. */
export interface ShimMethods {
  ping(params: object): Promise<void>;
  models(params: object): Promise<Model[]>;
  sessions(params: { cwd: string }): Promise<StoredSession[]>;
  open(params: OpenRequest): Promise<Chosen & { session: string }>;
  choose(params: About & Choice): Promise<Chosen>;
  prompt(params: About & Prompt): Promise<TurnEnd>;
  steer(params: About & Prompt): Promise<boolean>;
  abort(params: About): Promise<void>;
  close(params: About): Promise<void>;
}

const about = z.object({ conversation: z.number() });

const Action = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("command"), command: z.string(), cwd: z.string() }),
  z.object({ kind: z.enum(["write", "read"]), paths: z.array(z.string()) }),
  z.object({ kind: z.literal("foreign"), tool: z.string(), server: z.string() }),
]);

/** What the shim asks of the daemon. */
export const Question = z.discriminatedUnion("method", [
  about.extend({ method: z.literal("admit"), call: z.string(), action: Action }),
  /** Also gives up an `admit` that still waits. */
  about.extend({ method: z.literal("done"), call: z.string() }),
  about.extend({ method: z.literal("refuse"), reason: z.string() }),
  about.extend({ method: z.literal("tool"), name: z.string(), input: z.unknown().optional() }),
]);
export type Question = z.infer<typeof Question>;

export interface Answers {
  admit: Admission;
  /** A note for the model. */
  done: { text?: string };
  refuse: { text: string };
  tool: { text: string };
}

/** The shim's one notification. */
export const Report = about.extend({ event: z.custom<BackendEvent>() });
