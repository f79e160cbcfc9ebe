import { z } from "zod";
import { agentInput } from "./inputs.ts";
import { budget, state } from "./options.ts";
import { agent, frame, outcome, problem, usage } from "./results.ts";
import { review } from "./verdict.ts";

/** What the page, `watch` and the status line ask for and get. Times are epoch milliseconds. */

const strings = z.array(z.string());

export const overviewInput = z.strictObject({
  seen: z.string().optional(),
  most: z.int().min(0).max(1000),
  /** Also every agent that needs the user, the newest of those that were removed, and the locks. */
  whole: z.boolean().optional(),
});

const overviewRow = agent.extend({
  key: z.string(),
  /** When it entered its state. */
  since: z.int(),
  activity_since: z.int().optional(),
  /** The id of the turn that runs, or is next to. */
  turn: z.int().optional(),
  waits_until: z.int().optional(),
  /** Its own budget, if that is used up. */
  used_up: budget.optional(),
  /** With `branch`, all that its removal kept. */
  other_branches: strings.optional(),
  ignored_files: z.string().optional(),
});
export const overview = z.object({
  project: z.string(),
  agents: z.array(overviewRow),
  removed: z.array(overviewRow).optional(),
  locks: agent.shape.locks,
  /** By batch, the budgets that are used up. */
  used_up: z.record(z.string(), budget).optional(),
  counts: z.record(state, z.int()),
  usage: usage.optional(),
  version: z.string(),
});

export const timelineInput = z.strictObject({ since: z.int().min(0) });

/** A frame at which a turn or a lock begins or ends. */
const timelineEvent = z.object({
  key: z.string(),
  seq: z.int(),
  at: z.int(),
  type: z.enum(["prompt", "quota", "end", "lock"]),
  outcome: outcome.optional(),
  pattern: z.string().optional(),
  phase: z.enum(["waiting", "held", "freed"]).optional(),
  holder: z.string().optional(),
  /** After a crash: when that was. */
  cut: z.int().optional(),
});
export const timeline = z.object({ moments: z.array(timelineEvent) });

/** A name can pass to a new agent, so the page gives the key too. */
export const keyedInput = agentInput.extend({ key: z.string().optional() });

export const inspectInput = keyedInput.extend({
  seen: z.string().optional(),
  after: z.int().min(0).default(0),
  before: z.int().optional(),
});

const stage = z.object({
  name: z.string(),
  state: z.enum(["running", "passed", "objects"]).optional(),
  note: z.string().optional(),
});

const details = z.object({
  agent,
  /** The last turn's `error` and `violations`, as data. */
  problem: problem.optional(),
  refusals: z.array(problem).optional(),
  worktree: z.boolean(),
  /** The messages that have not begun to run. */
  waiting: z.array(z.object({ turn: z.int(), text: z.string() })),
  /** For each of the last turn's files, in order: what has become of the change. */
  file_states: strings,
  /** Its work was committed to these. */
  branches: strings,
  can: z.object({ merge: z.boolean(), commit: z.boolean(), undo: z.boolean(), redo: z.boolean() }),
  /** It is `outdated` once the agent has run again. */
  review: review.extend({ outdated: z.boolean() }).optional(),
  /** The rounds of review before that one, oldest first. */
  earlier_reviews: z.array(review),
  stages: z.array(stage),
  /** Changes when a resting agent's diff may have. */
  work: z.string(),
});
export const inspected = z.object({ details, frames: z.array(frame), version: z.string() });

const filePatch = z.object({
  /** As git writes it. Of a file that is `cut`, only the header. */
  text: z.string(),
  added: z.int(),
  removed: z.int(),
  cut: z.boolean(),
});
export const patch = z.object({ files: z.array(filePatch), notes: strings });

export type OverviewInput = z.infer<typeof overviewInput>;
export type OverviewRow = z.infer<typeof overviewRow>;
export type Overview = z.infer<typeof overview>;
export type TimelineInput = z.infer<typeof timelineInput>;
export type TimelineEvent = z.infer<typeof timelineEvent>;
export type Timeline = z.infer<typeof timeline>;
export type KeyedInput = z.infer<typeof keyedInput>;
export type InspectInput = z.infer<typeof inspectInput>;
export type StageView = z.infer<typeof stage>;
export type Details = z.infer<typeof details>;
export type Inspected = z.infer<typeof inspected>;
export type FilePatch = z.infer<typeof filePatch>;
export type Patch = z.infer<typeof patch>;
