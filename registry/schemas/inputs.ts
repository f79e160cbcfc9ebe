import { z } from "zod";
import { limits, pastLimit } from "./limits.ts";
import { agentId, agentIds, milliseconds, prompt, spawnOptions, state, word } from "./options.ts";

const { background, images, timeout_ms, own, budget } = spawnOptions.shape;

export const noInput = z.strictObject({});
export const agentInput = z.strictObject({ agent_id: agentId.describe("The agent's name") });

export const spawnInput = z.strictObject({
  agent_id: agentId.describe("A descriptive name, unique in the project"),
  initial_prompt: prompt.optional().describe("The brief. The agent sees nothing of your conversation"),
  ...spawnOptions.shape,
});

export const sendInput = agentInput
  .extend({
    message: prompt.optional().describe("May be left out to change only own or budget"),
    background,
    mode: z
      .enum(["queue", "steer", "interrupt"])
      .default("queue")
      .describe("For a busy agent: run afterwards, add to the running turn, or abort that turn first"),
    images,
    timeout_ms,
    own: own.describe("Replaces the scope from this message on"),
    budget: budget.describe("Replaces the cap"),
  })
  .refine((input) => input.message || input.own || input.budget, { path: ["message"], error: "is required" });

export const outputInput = agentInput.extend({
  format: z
    .enum(["digest", "summary", "raw", "diff"])
    .default("digest")
    .describe("digest: last reply, files, errors. summary: turns and tool calls. raw: stored frames. diff: its patch"),
  jq: z
    .string()
    .min(1)
    .max(limits.jqFilter.most, pastLimit("jqFilter"))
    .optional()
    .describe("Filter; for raw, over the array of frames {seq, turn, type, ...}"),
  since_seq: z.int().min(0).optional().describe("Page on from a result's next_seq"),
});

export const listInput = z.strictObject({
  states: z.array(state).min(1).optional().describe("Only agents in these states"),
  skip: z.int().min(0).default(0).describe("Page on past this many"),
  adoptable: z.boolean().optional().describe("Also list the backends' conversations that session_id can adopt"),
});

export const stopInput = z
  .strictObject({
    agent_id: agentInput.shape.agent_id.optional(),
    all: z.boolean().optional().describe("Every agent of the project"),
    remove: z.boolean().default(true).describe("false only ends the turn"),
  })
  .refine((input) => !input.agent_id !== !input.all, "give either agent_id or all: true");

export const pruneInput = z.strictObject({
  states: z
    .array(z.enum(["idle", "dead"], "only idle and dead agents are pruned; use stop for busy ones"))
    .min(1)
    .default(["dead"])
    .describe("Remove the agents in these states"),
});

export const waitInput = z.strictObject({
  agent_ids: agentIds.optional().describe("By default the project's busy agents"),
  until: z.enum(["any", "all"]).default("all").describe("How many must finish"),
  timeout_ms: milliseconds.optional().describe("Give up waiting; the agents go on"),
});

export const undoInput = agentInput
  .extend({
    files: z.array(z.string().min(1).max(4096)).min(1).max(10_000).optional().describe("Only these files or folders"),
    turn: z.int().min(1).optional().describe("By default the last that changed files"),
    redo: z.boolean().optional().describe("Take the last undo back"),
  })
  .refine(
    ({ redo, files, turn }) => !redo || (!files && !turn),
    "redo takes the whole of the last undo back: leave out files and turn",
  );

export const modelsInput = z.strictObject({
  backend: word.optional().describe("By default every installed one"),
  query: word.optional().describe("Only models that match"),
});

export const uninstallInput = z.strictObject({ yes: z.boolean() });

export const followInput = agentInput.extend({ since_seq: z.int().min(0).default(0) });
export const overviewInput = z.strictObject({ seen: z.string().optional(), most: z.int().min(0).max(1000) });
export const timelineInput = z.strictObject({ since: z.int().min(0) });
export const inspectInput = agentInput.extend({ after: z.int().min(0).default(0), before: z.int().optional() });

export type AgentInput = z.infer<typeof agentInput>;
export type SpawnInput = z.infer<typeof spawnInput>;
export type SendInput = z.infer<typeof sendInput>;
export type OutputInput = z.infer<typeof outputInput>;
export type ListInput = z.infer<typeof listInput>;
export type StopInput = z.infer<typeof stopInput>;
export type PruneInput = z.infer<typeof pruneInput>;
export type WaitInput = z.infer<typeof waitInput>;
export type ModelsInput = z.infer<typeof modelsInput>;
export type OverviewInput = z.infer<typeof overviewInput>;
export type TimelineInput = z.infer<typeof timelineInput>;
export type InspectInput = z.infer<typeof inspectInput>;
export type UninstallInput = z.infer<typeof uninstallInput>;
export type FollowInput = z.infer<typeof followInput>;
export type UndoInput = z.infer<typeof undoInput>;
