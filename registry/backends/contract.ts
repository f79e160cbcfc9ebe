import type { Confinement, Gate } from "../gate/contract.ts";
import type { Tag } from "../processes/tags.ts";
import type { Choice, Prompt, SessionSource } from "../schemas/conversation.ts";
import type { Env, Home } from "../schemas/home.ts";

export type { Choice, Prompt };

/** How to start a backend for one caller. Only conversations with the same `key` may share a process. */
export interface Launch {
  /** The program's absolute path, then any arguments from the config. */
  command: string[];
  env: Env;
  /** A digest of `command` and `env`. */
  key: string;
  home: Home;
}

export interface Model {
  /** What the backend takes and results show: `provider/id` where it has providers. */
  id: string;
  /** Its effort levels; empty if it has none. */
  efforts: string[];
  /** Whether turns on it have a cost, reported or estimated. */
  priced: boolean;
}

export type BackendEvent =
  /** The next piece of the reply. */
  | { type: "text"; text: string }
  /** The provider began its reply again, so the text since the last tool call is void. */
  | { type: "restart" }
  | { type: "tool_call"; id: string; name: string; input: unknown }
  | { type: "tool_result"; id: string; output: string; failed: boolean }
  /**
   * What was used since the last such event. `input_tokens` leaves out the cache reads, which are `cached_tokens`.
   * `usd` is absent where the cost is unknown, and `estimated` where it comes from a price list. `model` is for a
   * backend that picks one for each request.
   */
  | {
      type: "usage";
      input_tokens: number;
      output_tokens: number;
      cached_tokens?: number;
      usd?: number;
      estimated?: boolean;
      model?: string;
    }
  /** A sign of life with nothing to keep, such as thinking or a command's progress. */
  | { type: "alive" };

export type TurnEnd =
  /** `completed` only when the model itself ended the turn, and `aborted` only when deleg8 asked for that. */
  | { outcome: "completed" | "aborted" }
  /** The process ended, or gave the turn up, before the model had finished. */
  | { outcome: "interrupted"; error: string }
  | {
      outcome: "failed";
      /** The provider's own words, where it gave any. */
      error: string;
      /** `refused` never passes by waiting, as with no key or no credit. A `quota` passes, and so does an overload. */
      cause?: "refused" | "quota";
      /** The quota holds this model only, and not all that the login can use. */
      modelOnly?: boolean;
      /** When the quota resets, in epoch milliseconds, if the provider said. */
      resetsAt?: number;
    };

/** A tool that deleg8 gives to agents. */
export interface AgentTool {
  name: string;
  description: string;
  /** JSON Schema. */
  parameters: Record<string, unknown>;
}

export interface Opening extends Choice {
  cwd: string;
  /** Absent, a new conversation starts. */
  from?: SessionSource;
  gate: Gate;
  /** For the environment of the agent's commands. A verdict's wrapper sets it already. */
  tag: Tag;
  /** Runs one of the agents' own tools. A rejection's message is for the model. */
  callTool(name: string, input: unknown): Promise<string>;
  /** Called only while a prompt runs, never for replayed history. */
  emit(event: BackendEvent): void;
}

/** A conversation that a process hosts at the moment. The process may host others too. */
export interface Conversation {
  /** The backend's own id, by which `Opening.from` finds the conversation again. */
  readonly session: string;
  readonly pid: number;
  /** The model in use. */
  readonly model: string | undefined;
  /** Resolves, with the reason, if the process ends before `close` is called. */
  readonly lost: Promise<string>;
  /** Runs one turn. Never rejects, and always settles: at the latest when the process ends or `close` is called. */
  prompt(prompt: Prompt): Promise<TurnEnd>;
  /** Adds a message to the running turn. False if the turn ended first, in which case the model never sees it. */
  steer(prompt: Prompt): Promise<boolean>;
  /** Asks the running turn to end, and ends its command. */
  abort(): void;
  /** Switches model for later turns. Rejects with `ModelUnavailable`. */
  choose(choice: Choice): Promise<void>;
  /** Lets go of the conversation, which stays resumable, without disturbing others in the process. */
  close(): Promise<void>;
}

export interface StoredSession {
  session_id: string;
  title?: string;
  /** ISO 8601. */
  updated?: string;
}

export type Ability = "steer" | "fork" | "images" | "sessions";

export interface Backend {
  /** What it cannot do is refused by name. */
  readonly lacks: readonly Ability[];
  readonly confinement: Confinement;
  models(launch: Launch, cwd: string): Promise<Model[]>;
  /** Why the backend cannot reach a model, with the way to log in; nothing if it can, as far as it knows offline. */
  loginProblem(launch: Launch, cwd: string): Promise<string | undefined>;
  /** The conversations begun in a folder, in any order and with whole titles. */
  sessions(launch: Launch, cwd: string): Promise<StoredSession[]>;
  /** Starts the process that conversations share, where there is one, and readies it for the first. */
  warm?(launch: Launch, cwd: string): Promise<unknown>;
  /** Resolves only once the gate is proved to be in place. Rejects with a `Refusal`, leaving nothing running. */
  open(launch: Launch, opening: Opening): Promise<Conversation>;
}
