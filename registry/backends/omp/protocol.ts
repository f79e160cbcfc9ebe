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
export interface ConversationRef {
  conversation: number;
}

export interface OpenRequest extends ConversationRef, Pick<Opening, "cwd" | "from" | "model" | "effort"> {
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
  choose(params: ConversationRef & Choice): Promise<Chosen>;
  prompt(params: ConversationRef & Prompt): Promise<TurnEnd>;
  steer(params: ConversationRef & Prompt): Promise<boolean>;
  abort(params: ConversationRef): Promise<void>;
  close(params: ConversationRef): Promise<void>;
}

export type { ShimQuestion } from "./questions.ts";

export interface Answers {
  admit: Admission;
  /** A note for the model. */
  done: { text?: string };
  refuse: { text: string };
  tool: { text: string };
}
