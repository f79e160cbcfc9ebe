import type { z } from "zod";
import * as inputs from "../registry/schemas/inputs.ts";
import { hostedInput, hostedResult } from "../registry/schemas/machines.ts";
import { merged, mergeInput } from "../registry/schemas/merge.ts";
import * as page from "../registry/schemas/page.ts";
import { report, reportInput } from "../registry/schemas/report.ts";
import * as results from "../registry/schemas/results.ts";
import { reviewed, reviewInput } from "../registry/schemas/review.ts";
import { trackedFiles, trustInput } from "../registry/schemas/trust.ts";

/**
 * Every operation. The MCP tools, the subcommands, the typed client and the manual's reference come from here.
 * It imports only schemas, so that checking a program's types does not mean checking the daemon's.
 */

export interface Operation {
  input: z.ZodObject;
  output: z.ZodType;
  /**
   * - `reads` changes nothing.
   * - `starts` sets a model to work. A second try finds the first by the call's id.
   * - `changes` may remove things, and doing it twice is the same as once.
   * - `changes each time` does more when it is done twice, so a call that a crash cut is not tried again.
   */
  effect: "reads" | "starts" | "changes" | "changes each time";
}

export interface Tool extends Operation {
  description: string;
  /** As a subcommand: its line in the help, its positional fields, and an example. */
  tool: { summary: string; positional: string[]; example: string };
}

export const tools = {
  spawn: {
    description:
      "Start a named, persistent coding agent under enforced rules, and wait for its reply unless background. Only outcome 'completed' is success; changed_files, checks and doubts are evidence, text is its claim.",
    input: inputs.spawnInput,
    output: results.agent,
    effect: "starts",
    tool: {
      summary: "Start a named agent and wait for its reply",
      positional: ["agent_id", "initial_prompt"],
      example: `spawn parser "Fix the failing date tests" --own "src/dates/**"`,
    },
  },
  send: {
    description:
      "Follow up, or answer a blocked agent, and wait for the reply unless background. To a batch: those that failed, else those that asked, else all.",
    input: inputs.sendInput,
    output: results.agent,
    effect: "starts",
    tool: {
      summary: "Send an agent a follow-up",
      positional: ["agent_id", "message"],
      example: `send parser "Now cover leap years"`,
    },
  },
  wait: {
    description:
      "Wait for agents' results. Returns early when one asks, sends a message, stalls or fails. Use this, not polling.",
    input: inputs.waitInput,
    output: results.waited,
    effect: "reads",
    tool: { summary: "Wait for agents to finish", positional: ["agent_ids"], example: "wait parser lexer --until any" },
  },
  output: {
    description: "Read what an agent said and did.",
    input: inputs.outputInput,
    output: results.output,
    effect: "reads",
    tool: {
      summary: "Read an agent's reply, transcript or diff",
      positional: ["agent_id"],
      example: `output parser --format raw --jq '.[] | select(.type == "tool_call") | .input'`,
    },
  },
  status: {
    description: "Show what an agent is doing, and its last turn.",
    input: inputs.agentInput,
    output: results.agent,
    effect: "reads",
    tool: { summary: "Show one agent and its last turn", positional: ["agent_id"], example: "status parser" },
  },
  list: {
    description: "List the project's agents and their usage.",
    input: inputs.listInput,
    output: results.agentList,
    effect: "reads",
    tool: { summary: "List the project's agents", positional: [], example: "list --states running,queued" },
  },
  stop: {
    description:
      "Abort an agent, end all that it started, and remove it. Its edits stay; a worktree's unmerged work is kept on a branch.",
    input: inputs.stopInput,
    output: results.stopped,
    effect: "changes",
    tool: { summary: "Stop an agent and remove it", positional: ["agent_id"], example: "stop parser" },
  },
  prune: {
    description: "Remove dead or idle agents. Unmerged work is kept on a branch.",
    input: inputs.pruneInput,
    output: results.stoppedAgents,
    effect: "changes",
    tool: { summary: "Remove dead or idle agents", positional: [], example: "prune --states idle" },
  },
  merge: {
    description:
      "Bring a worktree agent's work into the working tree, uncommitted. On a conflict or a failed verify nothing changes.",
    input: mergeInput,
    output: merged,
    effect: "changes",
    tool: { summary: "Bring in a worktree agent's work", positional: ["agent_ids"], example: "merge parser lexer" },
  },
  undo: {
    description: "Take back an agent's last turn, also after stop. Refuses if someone has changed its files since.",
    input: inputs.undoInput,
    output: results.undone,
    effect: "changes each time",
    tool: { summary: "Put back the files of an agent's last turn", positional: ["agent_id"], example: "undo parser" },
  },
  models: {
    description: "List the installed backends' models and effort levels.",
    input: inputs.modelsInput,
    output: results.modelList,
    effect: "reads",
    tool: { summary: "List the backends' models", positional: ["query"], example: "models sol --backend codex" },
  },
} satisfies Record<string, Tool>;

export const operations = {
  ...tools,
  report: { input: reportInput, output: report, effect: "reads" },
  attention: { input: inputs.noInput, output: results.attention, effect: "reads" },
  review: { input: reviewInput, output: reviewed, effect: "starts" },
  trust: { input: trustInput, output: trackedFiles, effect: "changes" },
  warm: { input: inputs.noInput, output: inputs.noInput, effect: "reads" },
  /** Does only what every call does: it brings an environment to the turns that wait for one. */
  attend: { input: inputs.noInput, output: inputs.noInput, effect: "reads" },
  hosted: { input: hostedInput, output: hostedResult, effect: "starts" },
  wake: { input: inputs.noInput, output: results.woken, effect: "reads" },
  doctor: { input: inputs.noInput, output: results.diagnosis, effect: "reads" },
  uninstall: { input: inputs.uninstallInput, output: results.uninstallResult, effect: "changes" },
  follow: { input: inputs.followInput, output: results.followed, effect: "reads" },
  overview: { input: page.overviewInput, output: page.overview, effect: "reads" },
  timeline: { input: page.timelineInput, output: page.timeline, effect: "reads" },
  inspect: { input: page.inspectInput, output: page.inspected, effect: "reads" },
  patch: { input: page.keyedInput, output: page.patch, effect: "reads" },
} satisfies Record<string, Operation>;

export type ToolName = keyof typeof tools;
export type OperationName = keyof typeof operations;
export type HasDryRun = "stop" | "merge" | "undo";
export type InputOf<Name extends OperationName> = z.input<(typeof operations)[Name]["input"]>;
export type ParsedInputOf<Name extends OperationName> = z.output<(typeof operations)[Name]["input"]>;
export type ResultOf<Name extends OperationName> = z.output<(typeof operations)[Name]["output"]>;
