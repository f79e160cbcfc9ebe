import type { Action } from "../../gate/contract.ts";
import type { Admission } from "../admissions.ts";
import type { AgentTool, Choice, Model, Opening, Prompt, StoredSession } from "../contract.ts";

/**
 * What the daemon and the shim say to each other. omp's two protocols differ in what they can do and report, so they
 * only start and end sessions. All else goes through the shim, which makes an agent behave the same on either.
 * A seat is one omp session, named by the id that it started with. It is blank until a conversation claims it.
 */

export type Ending =
  { outcome: "completed" | "aborted" } | { outcome: "failed"; error: string; status?: number; resetsAt?: number };

/** The model in use, or why the one that was asked for cannot be. */
export type Chosen = { model: string } | { unavailable: string };

export interface Claim extends Choice {
  from: Opening["from"];
  /** Whether the seat was made ahead, so that what it read from the project may have changed. */
  waited: boolean;
}

/** What the daemon can have a seat do. */
export interface Orders {
  claim(claim: Claim): Promise<{ session: string } & Chosen>;
  choose(choice: Choice): Promise<Chosen>;
  prompt(prompt: Prompt): Promise<Ending>;
  steer(prompt: Prompt): Promise<boolean>;
  abort(): Promise<void>;
  models(): Promise<Model[]>;
  sessions(cwd: string): Promise<StoredSession[]>;
}

export interface Order {
  id: number;
  seat: string;
  name: keyof Orders;
  input: unknown;
}

/** What a seat can ask of its conversation. */
export interface Questions {
  /** `done` takes the same ticket. */
  admit(call: { ticket: string; action: Action }, signal: AbortSignal): Promise<Admission>;
  done(ticket: string): Promise<string | undefined>;
  refuse(reason: string): Promise<string>;
  tool(call: { name: string; input?: unknown }): Promise<string>;
}

export interface Welcome {
  tools: AgentTool[];
  /** A folder with no omp settings in it. */
  neutral: string;
  /** Whether this is `omp acp`. */
  shared: boolean;
}

/** The name of a tool that does not exist. A seat proves its gate by having a call to it refused. */
export const PROBE = "deleg8_probe";
