import type { Launch } from "../backends/contract.ts";
import { changedFiles, type Journal } from "../changes/journal.ts";
import { problemOf } from "../refusal.ts";
import type { Problem } from "../schemas/problems.ts";
import type { Outcome } from "../schemas/results.ts";
import type { TurnRecord, TurnResult } from "../store/records.ts";
import { NOTHING } from "./usage.ts";

/** One message to an agent, from the moment it is accepted to its result. */
export interface Turn {
  record: TurnRecord;
  /** Holds the sender's environment, so it is never stored, and is missing after a restart. */
  launch?: Launch;
  /** Why the last caller's environment would not do in its place. */
  launchProblem?: string;
  /** The turns whose messages were steered into this one. They share its result, and end with it. */
  joined: Turn[];
  /** Why it failed before the model saw it, if it did. */
  startError?: unknown;
  /** A notice has said that it waits for long. One is enough, however often the provider is tried. */
  longWaitTold?: boolean;
}

/** Why a queued turn has not started. */
export interface WaitReason {
  why: string;
  /** Only a caller can change it, so the agent counts as held. */
  needsCaller?: boolean;
  /** The caller has been told of the cause in another notice. */
  quiet?: boolean;
  /** It passes by itself, but so late that the caller should know. */
  long?: boolean;
  /** When to look again. */
  until?: number;
}

export interface Ending {
  outcome: Outcome;
  /** The cause alone. Each front end adds the ways out. */
  error?: string;
  /** Of the refusal that ended it, if one did. */
  problem?: Omit<Problem, "cause">;
  /** It was `interrupted` on purpose, so it does not go on by itself. */
  deliberate?: boolean;
}

export function failure(error: unknown): Ending {
  const { cause, ...problem } = problemOf(error);
  return { outcome: "failed", error: cause, problem };
}

/** Why a turn did not complete, as data. Unless a refusal ended it, its outcome says what can be done. */
export function problemIn({ outcome, error, problem }: Partial<Ending>): Problem | undefined {
  if (!error || !outcome || outcome === "completed" || outcome === "blocked") return undefined;
  const action = outcome === "over_budget" ? "raise_budget" : "send";
  return { code: outcome, ways_out: [{ action }], ...problem, cause: error };
}

/** Without it, a stored label would let someone test guesses at the environment. */
const SALT = crypto.randomUUID();

export function labelOf({ key }: Launch): string {
  return Bun.SHA256.hash(SALT + key, "base64url").slice(0, 12);
}

/** Names a turn's launch from one daemon to the next. Turns of store format 1 have no label. */
export function launchName({ label, id }: TurnRecord): string {
  return label ?? String(id);
}

export function emptyResult(): TurnResult {
  return { text: "", messages: [], changed: [], unattributed: [], violations: [], checks: [], spent: NOTHING };
}

/** Sets a turn's changed files to what the journal has for it now. */
export async function readChanges(journal: Journal, { number, result }: TurnRecord): Promise<void> {
  const { inferred, ...files } = changedFiles(await journal.entries(number ?? 0));
  Object.assign(result, files, { inferred: inferred || undefined });
}
