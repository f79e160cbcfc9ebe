import type { Project } from "../git/project.ts";
import type { Window } from "../schemas/caller.ts";
import type { Choice, Prompt, SessionSource } from "../schemas/conversation.ts";
import type { Machine } from "../schemas/machines.ts";
import type { Budget, State } from "../schemas/options.ts";
import type { Problem } from "../schemas/problems.ts";
import type { Check, Outcome, Task } from "../schemas/results.ts";
import type { MergedFinding, Reviewed } from "../schemas/review.ts";
import type { Allowed, Rules } from "../schemas/rules.ts";

// These are stored as JSON: a change to one is a change of the store's format, and needs a migration.

export interface Spent {
  /** Without the tokens read from the provider's cache, which are `cached`. */
  input: number;
  output: number;
  cached: number;
  usd: number;
  /** The part of `usd` that comes from a price list. */
  estimated: number;
  /** Tokens whose cost is unknown. */
  unpriced: number;
}

/** Enough to find an agent's files again. */
export interface Place {
  key: string;
  agent: string;
  project: Project;
  cwd: string;
  worktree: boolean;
}

/** What `spawn` made of its arguments. Texts that may hold the caller's secrets have been through `seal`. */
export interface Spec {
  backend: string;
  choice: Choice;
  /** Until it has taken over. */
  fallback?: string;
  from?: SessionSource;
  place: Place;
  /** A name from `machines`, or `any` until the agent is placed. Absent, it runs here. */
  machine?: string;
  preamble: string;
  rules: Rules;
  verify?: string;
  result_schema?: object;
  batch?: string;
  budget?: Budget;
  copy: string[];
  setup?: string;
  timeout_ms?: number;
  idle_ttl?: number;
  dead_ttl?: number;
}

/** What `send` replaces in a `Spec`. An empty `verify` takes the check away. */
export type Amendment = Partial<Pick<Spec, "verify" | "choice" | "budget"> & Rules>;

/** Where an agent's files are on another machine, and how much of its work is here. */
export interface Remote {
  /** How to get there, even if the config no longer says. */
  reached: Machine;
  /** The Kubernetes Job whose pod has them. */
  job?: string;
  /** Names its project there. */
  project: string;
  /** The last of the frames there that is here too. */
  seen: number;
  /** The stamp that its worktree had when the files there were last the same. */
  files?: string;
  /** The last turn there whose files are here, and a digest of what it had changed by then. */
  fetched?: { turn: number; digest: string };
  /** The files and folders that were not sent there, as secret or hidden. */
  leftOut?: string[];
  /** `stop` was called while the machine was away. */
  removing?: boolean;
}

export interface AgentRecord {
  /** Never used again, unlike the name. */
  key: string;
  project: string;
  name: string;
  /** The call that spawned it. */
  call: string;
  state: State;
  /** When it entered that state. */
  since: number;
  spec: Spec;
  /** Its first message, in a line. */
  task?: string;
  /** What it stands for in its batch. */
  item?: string;
  /** When it got its first message, and when its last turn ended. */
  created?: number;
  ended?: number;
  /** What it asked, while its outcome is `blocked`. */
  question?: string;
  /** What it has yet to be told about its files. */
  note?: string;
  /** The last review of its work, and its `runs` at that time. */
  review?: { runs: number; verdict: Reviewed["verdict"]; findings: MergedFinding[] };
  /** What is kept of it after its removal, which deletes its turns. */
  removed?: { at: number; branch?: string; result?: TurnResult };
  remote?: Remote;
  /** The backend's files for its conversation, as kept content, if it runs in pods. */
  carried?: { session: string; version: string };
  session?: string;
  model?: string;
  /** Its commands' `PORT`. */
  port?: number;
  /** The model has answered at least once, so the backend holds a conversation that must not be replaced. */
  heard: boolean;
  /** The model has been told its preamble, and its rules as they now stand. */
  briefed: boolean;
  /** How many times a turn has started. A turn that waits out a usage limit starts more than once. */
  runs: number;
  /** The id of the turn that results show: the last to start, or to end without starting. */
  shown?: number;
  outcome?: Outcome;
  spent: Spent;
  tasks: Task[];
}

/** What a turn may find out about its agent, and have the agent record. */
export type AgentFacts = Partial<
  Pick<
    AgentRecord,
    "note" | "review" | "remote" | "carried" | "session" | "model" | "port" | "heard" | "briefed" | "tasks"
  >
>;

export interface TurnResult {
  outcome?: Outcome;
  text: string;
  /** The cause alone. */
  error?: string;
  problem?: Omit<Problem, "cause">;
  question?: string;
  /** The answer that fits `result_schema`. */
  data?: unknown;
  /** A secret was taken out of `data`. */
  redacted?: true;
  /** How many times the turn has gone on after a crash. */
  resumed?: number;
  fallback?: string;
  messages: string[];
  changed: string[];
  unattributed: string[];
  inferred?: true;
  violations: Problem[];
  checks: Check[];
  spent: Spent;
  warning?: string;
}

/** What a turn that goes on knows of the crash that cut it. */
export interface Crash {
  /** The tool calls that had not returned. */
  calls: string[];
  /** The model had begun to answer, so the backend has the turn's message. */
  answered: boolean;
}

export interface TurnRecord {
  id: number;
  agent: string;
  /** The call that sent it, by which a retry finds it. */
  call: string;
  window: Window;
  /** `delivered` is recorded before the model can see the prompt, so a crash never makes it run twice. */
  phase: "queued" | "delivered" | "ended";
  /** It goes before the agent's other queued turns. */
  urgent: boolean;
  /** Sealed, and emptied once the backend is known to have stored it. */
  prompt: Prompt;
  /** Its worktree gets the newest code first. */
  sync?: boolean;
  /** Holds from this turn on. */
  change?: Amendment;
  allow?: Allowed;
  /** It was sent to a whole batch, which then gives one notice for all such turns. */
  batched?: boolean;
  /** Its sender waits for its end. */
  awaited?: boolean;
  /** The config let it go on after a crash, when it started. */
  resumes?: boolean;
  crash?: Crash;
  /** Another machine may be running it. `opening` goes before its message there, and its frames follow `since`. */
  handedOver?: { opening: string; since: number };
  /** How it is to end, as soon as that machine can be told. */
  stop?: { outcome: Outcome; error?: string };
  /** The pods that went away under it. */
  lost?: { times: number; why: string };
  /** How many times the daemon ended while this turn was starting. */
  cutStarts?: number;
  /** Names its environment, which only memory holds. Turns with the same environment share the label. */
  label?: string;
  timeout_ms?: number;
  /** Counts the agent's turns from 1, once it has started. */
  number?: number;
  /** The last frame before the turn's own. */
  since_seq?: number;
  ranMs: number;
  /** How many failed checks have gone back to the agent. */
  retries: number;
  result: TurnResult;
}

/** What may change in a turn's record while it is open. Only its queue ends it. */
export type TurnProgress = Partial<Omit<TurnRecord, "id" | "agent" | "call" | "window" | "phase" | "number">> & {
  phase?: "queued" | "delivered";
};

export interface Notice {
  id: number;
  agent: string;
  window: Window;
  kind: "finished" | "failed" | "blocked" | "message" | "stalled" | "held" | "removed";
  text: string;
}
