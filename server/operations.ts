import type { z } from "zod";
import type { Call } from "../registry/agents/call.ts";
import { models } from "../registry/operations/catalogues.ts";
import { doctor } from "../registry/operations/doctor.ts";
import { hosted } from "../registry/operations/hosted.ts";
import { inspect, patch } from "../registry/operations/inspect.ts";
import { list } from "../registry/operations/list.ts";
import { merge } from "../registry/operations/merge.ts";
import { follow, output } from "../registry/operations/output.ts";
import { overview, timeline } from "../registry/operations/overview.ts";
import { act, message, plan } from "../registry/operations/page-actions.ts";
import { report } from "../registry/operations/report.ts";
import { review } from "../registry/operations/review.ts";
import { send } from "../registry/operations/send.ts";
import { spawn } from "../registry/operations/spawn.ts";
import { attention, status } from "../registry/operations/status.ts";
import { prune, stop } from "../registry/operations/stop.ts";
import { undo } from "../registry/operations/undo.ts";
import { uninstall } from "../registry/operations/uninstall.ts";
import { wait } from "../registry/operations/wait.ts";
import { reporting, wake } from "../registry/operations/wake.ts";
import { warm } from "../registry/operations/warm.ts";
import * as inputs from "../registry/schemas/inputs.ts";
import { hostedInput, hostedResult } from "../registry/schemas/machines.ts";
import { merged, mergeInput } from "../registry/schemas/merge.ts";
import * as page from "../registry/schemas/page.ts";
import * as results from "../registry/schemas/results.ts";
import { reviewed, reviewInput } from "../registry/schemas/review.ts";

export interface Operation<Input extends z.ZodObject = z.ZodObject, Output extends z.ZodType = z.ZodType> {
  description: string;
  input: Input;
  output: Output;
  run(call: Call, input: z.output<Input>): z.output<Output> | Promise<z.output<Output>>;
  /**
   * - `reads` changes nothing.
   * - `starts` sets a model to work. A second try finds the first by the call's id.
   * - `changes` may remove things, and doing it twice is the same as once.
   * - `changes again` is not, so it is never tried again.
   */
  effect: "reads" | "starts" | "changes" | "changes again";
  /** Present if it is an MCP tool and a subcommand: its line in the help, its positional fields, and an example. */
  tool?: { summary: string; positional: (keyof z.input<Input>)[]; example: string };
}

const operation = <Input extends z.ZodObject, Output extends z.ZodType>(row: Operation<Input, Output>): Operation =>
  row as unknown as Operation;

/** Every operation. The MCP tools, the subcommands, the daemon's methods and the manual's reference come from here. */
export const operations: Record<string, Operation> = {
  spawn: operation({
    description:
      "Start a named, persistent coding agent under enforced rules, and wait for its reply unless background. Only outcome 'completed' is success; changed_files and checks are evidence, text is its claim.",
    input: inputs.spawnInput,
    output: results.agent,
    run: reporting(spawn),
    effect: "starts",
    tool: {
      summary: "Start a named agent and wait for its reply",
      positional: ["agent_id", "initial_prompt"],
      example: `spawn parser "Fix the failing date tests" --own "src/dates/**"`,
    },
  }),
  send: operation({
    description:
      "Follow up, or answer a blocked agent, and wait for the reply unless background. To a batch: those that failed, else those that asked, else all.",
    input: inputs.sendInput,
    output: results.agent,
    run: reporting(send),
    effect: "starts",
    tool: {
      summary: "Send an agent a follow-up",
      positional: ["agent_id", "message"],
      example: `send parser "Now cover leap years"`,
    },
  }),
  wait: operation({
    description:
      "Wait for agents to finish and get their results. Returns early when one asks, sends a message, stalls or fails. Use this, not polling.",
    input: inputs.waitInput,
    output: results.waited,
    run: reporting(wait),
    effect: "reads",
    tool: { summary: "Wait for agents to finish", positional: ["agent_ids"], example: "wait parser lexer --until any" },
  }),
  output: operation({
    description: "Read what an agent said and did, from a short digest to its diff or every frame.",
    input: inputs.outputInput,
    output: results.output,
    run: output,
    effect: "reads",
    tool: {
      summary: "Read an agent's reply, transcript or diff",
      positional: ["agent_id"],
      example: `output parser --format raw --jq '.[] | select(.type == "tool_call") | .input'`,
    },
  }),
  status: operation({
    description: "Show what an agent is doing, and its last turn.",
    input: inputs.agentInput,
    output: results.agent,
    run: status,
    effect: "reads",
    tool: { summary: "Show one agent and its last turn", positional: ["agent_id"], example: "status parser" },
  }),
  list: operation({
    description: "List the project's agents, busy ones first, with their total usage.",
    input: inputs.listInput,
    output: results.agentList,
    run: list,
    effect: "reads",
    tool: { summary: "List the project's agents", positional: [], example: "list --states running,queued" },
  }),
  stop: operation({
    description:
      "Abort an agent, end all that it started, and remove it. Its edits stay; a worktree's unmerged work is kept on a branch.",
    input: inputs.stopInput,
    output: results.stopped,
    run: stop,
    effect: "changes",
    tool: { summary: "Stop an agent and remove it", positional: ["agent_id"], example: "stop parser" },
  }),
  prune: operation({
    description: "Remove the project's dead agents, or its idle ones. Unmerged work is kept on a branch.",
    input: inputs.pruneInput,
    output: results.stoppedAgents,
    run: prune,
    effect: "changes",
    tool: { summary: "Remove dead or idle agents", positional: [], example: "prune --states idle" },
  }),
  merge: operation({
    description:
      "Bring a worktree agent's work into the working tree, uncommitted. On a conflict or a failed verify nothing changes.",
    input: mergeInput,
    output: merged,
    run: merge,
    effect: "changes",
    tool: { summary: "Bring in a worktree agent's work", positional: ["agent_ids"], example: "merge parser lexer" },
  }),
  undo: operation({
    description:
      "Put back the files that an agent's last turn changed, also after stop. Refuses if someone has changed them since.",
    input: inputs.undoInput,
    output: results.undone,
    run: undo,
    effect: "changes again",
    tool: { summary: "Put back the files of an agent's last turn", positional: ["agent_id"], example: "undo parser" },
  }),
  models: operation({
    description: "List the models that the installed backends offer, with their effort levels.",
    input: inputs.modelsInput,
    output: results.modelList,
    run: models,
    effect: "reads",
    tool: { summary: "List the backends' models", positional: ["query"], example: "models sol --backend codex" },
  }),
  report: operation({
    description: "What was asked and what came of it, with what needs the user first.",
    input: inputs.reportInput,
    output: results.report,
    run: report,
    effect: "reads",
  }),
  attention: operation({
    description: "The names of the agents that need the user, for the line that a new Claude Code window gets.",
    input: inputs.noInput,
    output: results.attention,
    run: attention,
    effect: "reads",
  }),
  review: operation({
    description: "Have one or more models review a change, and merge their findings.",
    input: reviewInput,
    output: reviewed,
    run: review,
    effect: "starts",
  }),
  warm: operation({
    description: "Start the default backend ahead of a spawn.",
    input: inputs.noInput,
    output: inputs.noInput,
    run: warm,
    effect: "reads",
  }),
  attend: operation({
    description: "Nothing but what every call does: bring an environment to the turns that wait for one.",
    input: inputs.noInput,
    output: inputs.noInput,
    run: () => ({}),
    effect: "reads",
  }),
  hosted: operation({
    description: "Run a turn for the daemon of another machine.",
    input: hostedInput,
    output: hostedResult,
    run: hosted,
    effect: "starts",
  }),
  wake: operation({
    description: "The next notices for the caller's window, for the hook that wakes Claude Code.",
    input: inputs.noInput,
    output: results.woken,
    run: wake,
    effect: "reads",
  }),
  doctor: operation({
    description: "Whether the backends, their logins, the sandbox and the config are in order.",
    input: inputs.noInput,
    output: results.diagnosis,
    run: doctor,
    effect: "reads",
  }),
  uninstall: operation({
    description: "List the agents of every project, or remove them.",
    input: inputs.uninstallInput,
    output: results.uninstallResult,
    run: uninstall,
    effect: "changes",
  }),
  follow: operation({
    description: "An agent's next frames, as soon as there are any.",
    input: inputs.followInput,
    output: results.followed,
    run: follow,
    effect: "reads",
  }),
  overview: operation({
    description: "The project's agents for a live view, as soon as they have changed.",
    input: page.overviewInput,
    output: page.overview,
    run: overview,
    effect: "reads",
  }),
  timeline: operation({
    description: "When the project's turns and locks began and ended.",
    input: page.timelineInput,
    output: page.timeline,
    run: timeline,
    effect: "reads",
  }),
  inspect: operation({
    description: "An agent's details and its newest frames for the page, as soon as they have changed.",
    input: page.inspectInput,
    output: page.inspected,
    run: inspect,
    effect: "reads",
  }),
  patch: operation({
    description: "An agent's diff, for the page.",
    input: page.keyedInput,
    output: page.patch,
    run: patch,
    effect: "reads",
  }),
  // The page's buttons. As tools, their results would carry off the notices that wait for the orchestrator.
  "page plan": operation({
    description: "What one of the page's buttons would touch.",
    input: page.planInput,
    output: page.plan,
    run: plan,
    effect: "reads",
  }),
  "page act": operation({
    description: "Do what was planned, or refuse if that has changed.",
    input: page.actInput,
    output: page.acted,
    run: act,
    effect: "changes",
  }),
  "page send": operation({
    description: "Send a message from the page, and do not wait for the reply.",
    input: page.messageInput,
    output: inputs.noInput,
    run: message,
    effect: "starts",
  }),
};
