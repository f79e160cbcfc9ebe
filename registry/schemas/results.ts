import { z } from "zod";
import { state } from "./options.ts";
import { ACTIONS, CODES, type Code, type Problem } from "./problems.ts";

import { review } from "./verdict.ts";

const strings = z.array(z.string());

export const outcome = z.enum(["completed", "failed", "aborted", "timed_out", "interrupted", "over_budget", "blocked"]);

/** Why an agent needs the user. */
export const need = z.enum(["question", "failed", "held", "rejected", "doubt", "unmerged"]);

export const usage = z.object({
  input_tokens: z.int(),
  output_tokens: z.int(),
  /** Input that was read from the provider's cache, and is not in `input_tokens`. */
  cached_tokens: z.int().optional(),
  usd: z.number().optional(),
  /** Some or all of `usd` comes from a price list. */
  estimated: z.boolean().optional(),
  /** Tokens that `usd` leaves out, because their cost is unknown. */
  unpriced_tokens: z.int().optional(),
});

export const check = z.object({
  command: z.string(),
  exit_code: z.int(),
  output: z.string().optional(),
  /** 1, and one more for each failure that went back to the agent. */
  tries: z.int().optional(),
  /** How it does without the agent's work, which is tried when it first fails. */
  before: z.enum(["passed", "failed"]).optional(),
  /** It passed, though the agent had changed no file since it failed. */
  unchanged: z.literal(true).optional(),
});
export const doubt = z.object({
  kind: z.enum(["check_changed", "undelivered", "tests_deleted", "markers", "untried"]),
  text: z.string(),
  files: strings.optional(),
  /** The first line in doubt of each of the `files`, as `file:line`. A file that is gone has no line. */
  at: strings.optional(),
  /** The end of the output of the trial that failed. */
  output: z.string().optional(),
  /** What the agent said when it was asked to mend or explain it. */
  reason: z.string().optional(),
});
export const task = z.object({
  task_id: z.string(),
  label: z.string(),
  status: z.string(),
  note: z.string().optional(),
});
const code = z.enum(Object.keys(CODES) as Code[]);
export const problem = z.object({
  code,
  cause: z.string(),
  subject: z.union([z.string(), strings]).optional(),
  ways_out: z.array(z.object({ action: z.enum(ACTIONS), value: z.string().optional() })),
});
export const pullRequest = z.object({ url: z.string(), state: z.enum(["open", "merged", "closed"]) });
const lock = z.object({ pattern: z.string(), holder: z.string(), waiting: strings });

const agentDetails = z.object({
  backend: z.string().describe("The program that runs it"),
  model: z.string().describe("The model in use"),
  effort: z.string().describe("Its reasoning level, if one was chosen"),
  machine: z.string().describe("Where it runs, if not here"),
  batch: z.string().describe("The batch that it belongs to"),
  task: z.string().describe("In `list`: the start of its first message"),
  ended: z.string().describe("In `list`: when its last turn ended"),
  needs: need.describe("In `list`: why it needs you"),
  removed: z.string().describe("In `list`: when it was removed"),
  branch: z.string().describe("In `list`: the branch that holds a removed agent's unmerged work"),
  port: z.int().describe("The `PORT` that its commands get"),
  cwd: z.string().describe("Where it works; inside its worktree, if it has one"),
  session_id: z.string().describe("The backend's id for the conversation"),
  pid: z.int().describe("The process that hosts it now, which other agents may share"),
  activity: z.string().describe("What a running agent is doing now"),
  activity_ms: z.int().describe("For how long"),
  stalled: z.literal(true).describe("It has shown no sign of life for `stall_ms`"),
  waiting: z.string().describe("Why a queued agent has not started, and until when"),
  queued: z.int().describe("Messages waiting behind the present one"),
  locks: z.array(lock).describe("The locks that it holds or waits for"),
  tasks: z.array(task).describe("Its own list of sub-tasks"),
  outcome: outcome.describe("How its last turn ended. Only `completed` is success"),
  text: z.string().describe("The turn's reply, and its last remark after a retry: the agent's claim"),
  data: z.unknown().describe("Its answer, which fits `result_schema`"),
  redacted: z.literal(true).describe("A secret was taken out of `data` or `diff`, so it is not what the agent made"),
  question: z.string().describe("What a `blocked` agent asks; `send` answers"),
  error: z.string().describe("Why the turn did not complete"),
  code: code.describe("The same as a [code](#refusals)"),
  resumed: z.int().describe("How often the turn went on by itself after a crash"),
  fallback: z.string().describe("That `fallback_model` or `escalate_model` took over, and why"),
  messages: strings.describe("What it sent with `msg`"),
  changed_files: strings.describe("The files that the turn changed"),
  inferred: z.literal(true).describe("Some of `changed_files` come from comparing the tree, and may be your own edits"),
  unattributed_files: strings.describe("Files that someone else wrote, or may have written, at the same time"),
  violations: strings.describe("Refused calls and writes, and files that were set aside"),
  refusals: z
    .array(problem.partial({ cause: true, ways_out: true }))
    .describe("The same as [data](#refusals), in the same order"),
  checks: z.array(check).describe("The last run of `verify`"),
  doubts: z.array(doubt).describe("What to know before trusting a check that passed: see [Checks](checks.md#doubts)"),
  review: review.describe("The `verdict`, the `findings` that stand and the `rounds`: see [Review](review.md)"),
  merge: z.string().describe("What `merge` on `spawn` did with the turn's work: see [Landing](landing.md)"),
  pr: pullRequest.describe("Its pull request"),
  usage: usage.describe(
    "The turn's tokens and cost. `usd` is absent where the cost is unknown, and `estimated` where it comes from a price list",
  ),
  total_usage: usage.describe("The same over all its turns"),
  note: z.string().describe("That nothing changed, or that a list was shortened"),
  warnings: strings.describe("Overlapping scopes, or what this machine cannot enforce"),
});

const troubled = agentDetails
  .pick({
    outcome: true,
    stalled: true,
    question: true,
    error: true,
    messages: true,
    violations: true,
    doubts: true,
    review: true,
  })
  .partial()
  .extend({ agent_id: z.string() });

const batchDetails = z.object({
  counts: z
    .record(z.string(), z.int())
    .describe("For a batch: its busy agents by state, the others by outcome, and how many are `doubted` or `rejected`"),
  attention: z
    .array(troubled)
    .describe(
      "For a batch: those that asked, failed, stalled, are rejected or doubted, sent a message or were refused",
    ),
  more: z.int().describe("For a batch: how many more there are than it lists"),
});

export const agent = z.object({
  agent_id: z.string().describe("Its name"),
  state: state.describe("Where it is in its lifecycle"),
  ...agentDetails.partial().shape,
  ...batchDetails.partial().shape,
});

export const agentList = z.object({
  agents: z.array(agent).describe("Up to 200, each with its usage over all its turns"),
  more: z.int().optional().describe("How many more there are; page on with `skip`"),
  usage: usage.optional().describe("The total of the project's agents"),
  usage_today: usage.optional().describe("What counts against `daily_budget`"),
  sessions: z
    .array(
      z.object({
        backend: z.string(),
        session_id: z.string(),
        title: z.string().optional(),
        updated: z.string().optional(),
      }),
    )
    .optional()
    .describe("Conversations that `session_id` can adopt"),
  warnings: strings.optional().describe("A config that cannot be read, or backends that could not be asked"),
});

export const waited = z.object({
  agents: z.array(agent).describe("Those waited for, each with its last turn"),
  reason: z
    .enum(["finished", "blocked", "message", "stalled", "failed", "held", "timeout"])
    .describe("Why the wait ended"),
  busy: z.int().optional().describe("How many of the agents have not finished"),
  usage: usage.optional().describe("The total of these agents"),
});

const stoppedAgent = z.object({
  agent_id: agent.shape.agent_id,
  state: state.optional().describe("Absent once it is removed"),
  outcome: outcome.optional().describe("How its last turn ended"),
  backend: agentDetails.shape.backend.optional(),
  session_id: z.string().optional().describe("Give it to `spawn`, with `backend`, to pick the conversation up again"),
  branch: z.string().optional().describe("Holds the work that was not merged"),
  other_branches: z.array(z.string()).optional().describe("Hold what else it had stashed, or left on its own branches"),
  ignored_files: z
    .string()
    .optional()
    .describe("The folder that holds, for `keep_days`, the ignored files that it wrote"),
  dropped: z.int().optional().describe("Queued messages that never ran"),
  error: z.string().optional().describe("Why it could not be removed"),
});
export const stoppedAgents = z.object({
  agents: z
    .array(stoppedAgent)
    .describe("Each as `stop` gives it. Of a batch, only those with a `branch` or an `error`"),
  batches: z.record(z.string(), z.int()).optional().describe("How many agents of each batch were stopped"),
  more: z.int().optional().describe("How many more have a `branch` or an `error`; `list` with `removed` has them"),
});
export const stopped = z.union([stoppedAgent, stoppedAgents]);

export const files = z.object({
  agent_id: agent.shape.agent_id,
  files: strings.describe("The files that this call changed"),
  note: z.string().optional().describe("That there was nothing to do, or that the list was shortened"),
});
export const undone = files.extend({
  turn: z.int().optional().describe("The turn that was taken back, or brought back"),
  refused: z
    .array(z.object({ agent_id: z.string(), error: z.string(), code }))
    .optional()
    .describe("For a batch: the agents whose files stay as they are"),
  left: strings.optional().describe("Changes that may be someone else's, which stay unless `files` names them"),
  not_restored: strings.optional().describe("Files whose earlier content was not kept"),
});

export interface LockEvent {
  pattern: string;
  phase: "waiting" | "held" | "freed";
  holder?: string;
}

export type FrameBody =
  | { type: "prompt"; text: string; images: string[] }
  | { type: "text" | "steer" | "msg" | "fallback" | "question" | "resumed" | "reports"; text: string }
  | ({ type: "violation"; text: string } & Partial<Problem>)
  | { type: "allow"; allowed: string[]; text: string }
  | { type: "restart" }
  | { type: "tool_call"; id: string; name: string; input: unknown }
  | { type: "tool_result"; id: string; output: string; failed: boolean }
  | ({ type: "task" } & Task)
  | ({ type: "check" } & Check)
  | ({ type: "lock" } & LockEvent)
  | { type: "quota"; error: string; until: number }
  | {
      type: "end";
      outcome: Outcome;
      error?: string;
      question?: string;
      data?: unknown;
      changed_files: string[];
      unattributed_files: string[];
      usage?: Usage;
    };

/** One entry of an agent's transcript. */
export type Frame = { seq: number; turn: number; at: number } & FrameBody;

/** The published schema names only the fields that all frames have, so that clients accept new kinds. */
export const frame = z.looseObject({
  seq: z.int(),
  turn: z.int(),
  at: z.int(),
  type: z.string(),
}) as z.ZodType as z.ZodType<Frame>;

const turnSummary = z.object({
  turn: z.int(),
  prompt: z.string().optional(),
  tool_calls: strings.optional(),
  ...agentDetails
    .pick({ outcome: true, error: true, messages: true, violations: true, changed_files: true, note: true })
    .partial().shape,
});

export const output = agent.extend({
  turns: z.array(turnSummary).optional().describe("For `summary`"),
  frames: z.array(frame).optional().describe("For `raw`"),
  results: z
    .array(
      agent
        .pick({
          agent_id: true,
          state: true,
          outcome: true,
          text: true,
          data: true,
          question: true,
          error: true,
          changed_files: true,
          doubts: true,
          review: true,
          fallback: true,
        })
        .extend({ item: z.string() }),
    )
    .optional()
    .describe("For a batch's `digest`: each agent's last turn"),
  diff: z.string().optional().describe("For `diff`"),
  result: z.unknown().optional().describe("What `jq` gave: one value, or an array of several"),
  next_seq: z.int().optional().describe("There is more: pass this as `since_seq`"),
});

export const followed = z.object({ state, frames: z.array(frame) });

export const modelList = z.object({
  models: z
    .array(z.object({ backend: z.string(), id: z.string(), efforts: strings.optional() }))
    .describe("`id` is for `model`, and `efforts` for `effort`"),
  more: z.int().optional().describe("How many more there are; narrow with `query`"),
  warnings: strings.optional().describe("Backends that could not be asked"),
});

export const attention = z.object({ agents: z.array(z.object({ name: z.string(), need })) });

export const woken = z.object({ notices: strings });

const finding = z.object({
  name: z.string(),
  state: z.enum(["ok", "missing", "problem"]),
  version: z.string().optional(),
  path: z.string().optional(),
  detail: z.string().optional().describe("For a problem, the cause and the way out"),
  install: z.string().optional().describe("The command that installs a missing backend"),
});
export const diagnosis = z.object({ ready: z.boolean(), backends: z.array(finding), checks: z.array(finding) });

const uninstalledAgent = z.object({
  project: z.string(),
  agent_id: z.string(),
  state,
  worktree: z.string().optional(),
  unmerged: z.boolean().optional(),
  ...stoppedAgent.pick({ branch: true, error: true }).shape,
});
export const uninstallResult = z.object({ agents: z.array(uninstalledAgent) });

export type Outcome = z.infer<typeof outcome>;
export type Need = z.infer<typeof need>;
export type Troubled = z.infer<typeof troubled>;
export type Attention = z.infer<typeof attention>;
export type Usage = z.infer<typeof usage>;
export type PullRequest = z.infer<typeof pullRequest>;
export type Check = z.infer<typeof check>;
export type Doubt = z.infer<typeof doubt>;
export type Task = z.infer<typeof task>;
export type AgentView = z.infer<typeof agent>;
export type AgentList = z.infer<typeof agentList>;
export type Waited = z.infer<typeof waited>;
export type StoppedAgent = z.infer<typeof stoppedAgent>;
export type StoppedAgents = z.infer<typeof stoppedAgents>;
export type Files = z.infer<typeof files>;
export type TurnSummary = z.infer<typeof turnSummary>;
export type Output = z.infer<typeof output>;
export type Followed = z.infer<typeof followed>;
export type Woken = z.infer<typeof woken>;
export type Finding = z.infer<typeof finding>;
export type Diagnosis = z.infer<typeof diagnosis>;
export type UninstalledAgent = z.infer<typeof uninstalledAgent>;
export type UninstallResult = z.infer<typeof uninstallResult>;
export type ModelList = z.infer<typeof modelList>;
export type UndoResult = z.infer<typeof undone>;
