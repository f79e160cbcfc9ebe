import { z } from "zod";
import { agentId } from "./options.ts";
import { agent, usage } from "./results.ts";
import { review } from "./verdict.ts";

export const reportInput = z.strictObject({ since: z.int().min(0).optional(), batch: agentId.optional() });

/** What an agent's work has come to. Those that need a person come first. */
export const group = z.enum([
  "question",
  "doubt",
  "rejected",
  "failed",
  "held",
  "unmerged",
  "unchanged",
  "working",
  "landed",
  "undone",
  "stopped",
]);

const reportRow = agent.extend({
  group,
  /** There is nothing to look at, so the row may be folded. */
  plain: z.boolean(),
  /** Counts the files of all its work that has not been undone. `changed_files` has the first of them. */
  changed: z.int(),
  /** Without ignored, binary and huge files. */
  lines: z.object({ added: z.int(), removed: z.int() }).optional(),
  deleted_files: z.array(z.string()).optional(),
  /** Work of its worktree is in the user's files. */
  merged: z.literal(true).optional(),
  /** That work changed the dependencies, which a merge leaves to the user's own install. */
  needs_install: z.literal(true).optional(),
  /** How many times `verify` ran in its last turn. */
  tries: z.int().optional(),
  verdict: review.shape.verdict.optional(),
  rounds: review.shape.rounds,
  /** The gravest of its review's findings. */
  finding: z.string().optional(),
  /** Why its work, though it raised no doubt itself, is not offered for merging. */
  held_back: z.string().optional(),
});

export const report = z.object({
  project: z.string(),
  since: z.string().optional(),
  agents: z.array(reportRow),
  /** Of the period, whichever agents spent it. For a batch, of its agents. */
  usage: usage.optional(),
  usage_by_model: z.array(z.object({ backend: z.string(), model: z.string(), usage: usage.optional() })).optional(),
  usage_by_day: z.array(z.object({ day: z.string(), usage: usage.optional() })).optional(),
});

export type ReportInput = z.infer<typeof reportInput>;
export type Group = z.infer<typeof group>;
export type ReportRow = z.infer<typeof reportRow>;
export type Report = z.infer<typeof report>;
