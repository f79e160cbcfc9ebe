import type { Action } from "../../gate/contract.ts";
import type { Admission } from "../admissions.ts";
import type { AgentTool, Choice, Model, Opening, Prompt, StoredSession, TurnEnd } from "../contract.ts";

// The daemon and the shim speak JSON-RPC over a socket. omp parses all that the shim imports, so zod stays out of here.

/**
 * How Bun is to run the shared process. The caller's own values come first, and commands get none of these.
 * - Each running agent holds a request open, and Bun queues those past the 256th.
 * - Bun lets garbage grow with the machine's memory. Told of less, it collects sooner. That sets no limit.
 */
export const BUN_SETTINGS = { BUN_CONFIG_MAX_HTTP_REQUESTS: "4096", BUN_JSC_forceRAMSize: `${2 ** 29}` };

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
  /** Makes a session and drops it, since omp loads much of itself only for its first. */
  warm(params: { cwd: string }): Promise<void>;
  models(params: object): Promise<Model[]>;
  sessions(params: { cwd: string }): Promise<StoredSession[]>;
  open(params: OpenRequest): Promise<Chosen & { session: string }>;
  choose(params: About & Choice): Promise<Chosen>;
  prompt(params: About & Prompt): Promise<TurnEnd>;
  steer(params: About & Prompt): Promise<boolean>;
  abort(params: About): Promise<void>;
  close(params: About): Promise<void>;
}

/** What the shim asks of the daemon. */
export type ShimQuestion = About &
  (
    | { method: "admit"; call: string; action: Action }
    /** Also gives up an `admit` that still waits. */
    | { method: "done"; call: string }
    | { method: "refuse"; reason: string }
    | { method: "tool"; name: string; input?: unknown }
  );

export interface Answers {
  admit: Admission;
  /** A note for the model. */
  done: { text?: string };
  refuse: { text: string };
  tool: { text: string };
}
