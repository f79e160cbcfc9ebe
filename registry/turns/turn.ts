import type { Launch } from "../backends/contract.ts";
import type { Outcome } from "../schemas/results.ts";
import type { TurnRecord, TurnResult } from "../store/records.ts";
import type { Changes } from "../worktrees/contract.ts";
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
  /** It passes by itself, but so late that the caller should know. */
  long?: boolean;
  /** When to look again. */
  until?: number;
}

export interface Ending {
  outcome: Outcome;
  error?: string;
}

export function emptyResult(): TurnResult {
  return { text: "", messages: [], changed: [], unattributed: [], violations: [], checks: [], spent: NOTHING };
}

export function addChanges(result: TurnResult, { changed, unattributed }: Changes): void {
  const certain = new Set([...result.changed, ...changed]);
  result.changed = [...certain];
  result.unattributed = [...new Set([...result.unattributed, ...unattributed]).difference(certain)];
}
