import type { Project } from "../git/project.ts";
import type { Window } from "../schemas/caller.ts";
import type { BackendChoice, Choice, Prompt, SessionSource } from "../schemas/conversation.ts";
import type { Machine } from "../schemas/machines.ts";
import type { Budget, MergeOptions, State } from "../schemas/options.ts";
import type { Problem } from "../schemas/problems.ts";
import type { Check, Doubt, Outcome, StoppedAgent, Task } from "../schemas/results.ts";
import type { Allowed, Rules } from "../schemas/rules.ts";
import type { Review } from "../schemas/verdict.ts";

// These are stored as JSON: a change to one is a change of the store's format, and needs a migration.
// Only an `Agent` and its `Queue` change an agent's record and its turns'. Others call their methods.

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
  readonly key: string;
  readonly agent: string;
  readonly project: Project;
  readonly cwd: string;
  readonly worktree: boolean;
}

/** What `spawn` made of its arguments. Texts that may hold the caller's secrets have been through `seal`. */
export interface Spec {
  readonly backend: string;
  readonly choice: Choice;
  /** Those that have yet to take over, in order. Never empty. */
  readonly fallback?: BackendChoice[];
  /** It began on another backend, so a new conversation is told the earlier one. */
  readonly moved?: boolean;
  /** `escalate_model`, until it has taken over. */
  readonly escalate?: BackendChoice;
  /** Its reviewers, as the user spelled them. */
  readonly review?: string[];
  /** Where its work goes once it passes. With no `branch` or `pr`, into the user's files. */
  readonly merge?: MergeOptions;
  /** For a reviewer that the pipeline has started: the author and the turn that it is for. It is not listed. */
  readonly owner?: { key: string; name: string; turn: number };
  /** It is a reviewing expert, whose answers are verdicts on the agents that it comes `after`. */
  readonly judges?: boolean;
  readonly from?: SessionSource;
  readonly place: Place;
  /** A name from `machines`, or `any` until the agent is placed. Absent, it runs here. */
  readonly machine?: string;
  readonly preamble: string;
  readonly rules: Readonly<Rules>;
  readonly verify?: string;
  readonly check_files?: string[];
  readonly trials?: boolean;
  readonly result_schema?: object;
  readonly batch?: string;
  readonly budget?: Budget;
  readonly copy: string[];
  readonly setup?: string;
  readonly timeout_ms?: number;
  readonly idle_ttl?: number;
  readonly dead_ttl?: number;
}

/** A spec while `spawn` builds it, before an agent has it. */
export type DraftSpec = { -readonly [Field in keyof Spec]: Spec[Field] };

/** What `send` replaces in a `Spec`. An empty `verify` takes the check away. */
export type Amendment = Partial<Pick<Spec, "verify" | "backend" | "choice" | "fallback" | "budget"> & Rules>;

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

export interface StoredReview extends Pick<Review, "verdict" | "findings"> {
  /** The author's `runs` at the time. */
  runs: number;
  /** The agent that gave it, if that was an expert which came `after` the author. */
  expert?: string;
  /** Of the diff that the author's own reviewers judged. */
  digest?: string;
  /** A later turn has changed files. It is never set with a `digest`. */
  superseded?: boolean;
}

export interface AgentRecord {
  /** Never used again, unlike the name. */
  readonly key: string;
  readonly project: string;
  readonly name: string;
  /** The call that spawned it. */
  readonly call: string;
  readonly state: State;
  /** When it entered that state. */
  readonly since: number;
  readonly spec: Spec;
  /** Its first message, in a line. */
  readonly task?: string;
  /** What it stands for in its batch. */
  readonly item?: string;
  /** When it got its first message, and when its last turn ended. */
  readonly created?: number;
  readonly ended?: number;
  /** What it asked, while its outcome is `blocked`. */
  readonly question?: string;
  /** What it has yet to be told about its files. */
  readonly note?: string;
  /** About its work, as of the last time that `verify` passed. */
  readonly doubts?: Doubt[];
  /** The last review of its work. */
  readonly review?: StoredReview;
  /** What is kept of it after its removal, which deletes its turns. */
  readonly removed?: { at: number; result?: TurnResult } & Pick<
    StoppedAgent,
    "branch" | "other_branches" | "ignored_files"
  >;
  readonly remote?: Readonly<Remote>;
  /** The backend's files for its conversation, as kept content, if it runs in pods. */
  readonly savedConversation?: { session: string; version: string };
  readonly session?: string;
  readonly model?: string;
  /** Its commands' `PORT`. */
  readonly port?: number;
  /** The model has answered at least once, so the backend holds a conversation that must not be replaced. */
  readonly hasReplied: boolean;
  /** The model has been told its preamble, and its rules as they now stand. */
  readonly briefed: boolean;
  /** How many times a turn has started. A turn that waits out a usage limit starts more than once. */
  readonly runs: number;
  /** The id of the turn that results show: the last to start, or to end without starting. */
  readonly shown?: number;
  readonly outcome?: Outcome;
  readonly spent: Spent;
  readonly tasks: Task[];
}

/** What a turn may find out about its agent, and have the agent record. */
export type AgentFacts = Partial<
  Pick<
    AgentRecord,
    | "note"
    | "doubts"
    | "review"
    | "remote"
    | "savedConversation"
    | "session"
    | "model"
    | "port"
    | "hasReplied"
    | "briefed"
    | "spent"
    | "tasks"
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
  doubts?: Doubt[];
  review?: Review;
  /** What landing did, in words. */
  merge?: string;
  /** The rounds before that one. */
  earlierReviews?: Review[];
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

/** A part of the pipeline that follows an author's work. */
export type Stage = "review" | "escalation" | "landing";

export interface TurnRecord {
  readonly id: number;
  readonly agent: string;
  /** The call that sent it, by which a retry finds it. */
  readonly call: string;
  readonly window: Window;
  /** `delivered` is recorded before the model can see the prompt, so a crash never makes it run twice. */
  readonly phase: "queued" | "delivered" | "ended";
  /** It goes before the agent's other queued turns. */
  readonly urgent: boolean;
  /** Sealed, and emptied once the backend is known to have stored it. */
  readonly prompt: Prompt;
  /** Its worktree gets the newest code first. */
  readonly sync?: boolean;
  /** Holds from this turn on. */
  readonly change?: Amendment;
  readonly allow?: Allowed;
  /** It was sent to a whole batch, which then gives one notice for all such turns. */
  readonly batched?: boolean;
  /** Its sender waits for its end. */
  readonly awaited?: boolean;
  /** The config let it go on after a crash, when it started. */
  readonly resumes?: boolean;
  readonly crash?: Crash;
  /** Another machine may be running it. `opening` goes before its message there, and its frames follow `since`. */
  readonly handedOver?: {
    opening: string;
    since: number;
    /** From before the pipeline sent it back. The other machine starts each return as a new turn. */
    earlier?: Pick<TurnResult, "messages" | "violations">;
  };
  /** How it is to end, as soon as that machine can be told. */
  readonly stop?: { outcome: Outcome; error?: string };
  /** The pods that went away under it. */
  readonly lost?: { times: number; why: string };
  /** How many times the daemon ended while this turn was starting. */
  readonly cutStarts?: number;
  /** Names its environment, which only memory holds. Turns with the same environment share the label. */
  readonly label?: string;
  readonly timeout_ms?: number;
  /** Counts the agent's turns from 1, once it has started. */
  readonly number?: number;
  /** The last frame before the turn's own. */
  readonly since_seq?: number;
  readonly ranMs: number;
  /** How many failed checks have gone back to the agent. */
  readonly retries: number;
  /** Doubts have gone back to the agent. */
  readonly doubtsSent?: boolean;
  /** Its first reply, if a failed check or a doubt then went back to it. Later replies speak only of those. */
  readonly summary?: string;
  /** Set while the pipeline has the turn, and not its author. */
  readonly stage?: Stage;
  /** The error that brought it to that stage, if one did. */
  readonly cause?: string;
  /** How many times the pipeline has sent it back to its author. */
  readonly returns?: number;
  /** How many of those were for a review's findings, since its present model took it. */
  readonly rejections?: number;
  /** How many were for a refused merge. */
  readonly syncs?: number;
  /** The conflicts that it was sent to settle. Other work on these files waits until it ends. */
  readonly conflicts?: { branch?: string; files: string[] };
  /** For a turn that mends a pull request: where its work goes, in place of the agent's `merge`. */
  readonly merge?: MergeOptions;
  /** The running turn fills it in. */
  readonly result: TurnResult;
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
