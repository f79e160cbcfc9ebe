import { z } from "zod";
import { limits, pastLimit } from "./limits.ts";
import { agentId, agentIds, milliseconds, prompt, spawnOptions, state, word } from "./options.ts";
import { allow, readable } from "./rules.ts";

const { background, images, timeout_ms, own, budget, sandbox, denylist, network } = spawnOptions.shape;
const files = z.array(z.string().min(1).max(4096)).min(1).max(10_000).optional();

export const noInput = z.strictObject({});
export const agentInput = z.strictObject({ agent_id: agentId.describe("An agent or batch") });

export const spawnInput = z.strictObject({
  agent_id: agentId.describe("A unique, descriptive name"),
  initial_prompt: prompt.optional().describe("The brief. The agent sees nothing of your conversation"),
  each: z
    .array(
      z
        .string()
        .max(limits.item.most, pastLimit("item"))
        .regex(/^(?=.*\S)[^\0]+$/s, "must not be empty or hold a NUL"),
    )
    .min(1, "must not be empty")
    .max(limits.items.most, pastLimit("items"))
    .optional()
    .describe("A batch: one agent for each item, which replaces {item} in the brief, model, own, cwd and verify"),
  result_schema: z
    .looseObject({}, "give a JSON Schema, as an object")
    .optional()
    .describe("JSON Schema of its answer, which comes back as data"),
  ...spawnOptions.shape,
  readable: readable.optional(),
});

export const sendInput = agentInput.extend({
  message: prompt.optional().describe("Leave it out to only change settings, or to retry what failed"),
  background,
  mode: z
    .enum(["queue", "steer", "interrupt"])
    .default("queue")
    .describe("If it is busy: run afterwards, add to its turn, or abort that first"),
  allow: allow.optional(),
  sync: z.boolean().optional().describe("First bring the newest code into its worktree; it settles conflicts"),
  all: z.boolean().optional().describe("To every agent of a batch"),
  images,
  timeout_ms,
  own: own.describe("New scope"),
  budget: budget.describe("New cap"),
  verify: z.string().trim().max(4096).optional().describe("New check; empty for none"),
  model: word.optional().describe("New model, of any backend"),
  sandbox: sandbox.describe("New sandbox"),
  denylist: denylist.describe("New denylist"),
  network: network.describe("New network"),
});

export const outputInput = agentInput.extend({
  format: z
    .enum(["digest", "summary", "raw", "diff", "landed"])
    .default("digest")
    .describe(
      "digest: last reply, files, errors. summary: turns and tool calls. raw: stored frames. diff: its patch. landed: the merged part",
    ),
  jq: z
    .string()
    .min(1)
    .max(limits.jqFilter.most, pastLimit("jqFilter"))
    .optional()
    .describe("Filter. For raw its input is [{seq, turn, type, ...}]; for a batch, [{item, outcome, data, ...}]"),
  files: files.describe("For diff: only these"),
  since_seq: z.int().min(0).optional().describe("Page on from a result's next_seq"),
});

export const listInput = z.strictObject({
  states: z.array(state).min(1).optional().describe("Only agents in these states"),
  attention: z.boolean().optional().describe("Only those that need you"),
  removed: z.boolean().optional().describe("Also removed agents"),
  skip: z.int().min(0).default(0).describe("Page on past this many"),
  adoptable: z.boolean().optional().describe("Also conversations that session_id can adopt"),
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
    files: files.describe("Only these files or folders"),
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

export type AgentInput = z.infer<typeof agentInput>;
export type SpawnInput = z.infer<typeof spawnInput>;
export type SendInput = z.infer<typeof sendInput>;
export type OutputInput = z.infer<typeof outputInput>;
export type ListInput = z.infer<typeof listInput>;
export type StopInput = z.infer<typeof stopInput>;
export type PruneInput = z.infer<typeof pruneInput>;
export type WaitInput = z.infer<typeof waitInput>;
export type ModelsInput = z.infer<typeof modelsInput>;
export type UninstallInput = z.infer<typeof uninstallInput>;
export type FollowInput = z.infer<typeof followInput>;
export type UndoInput = z.infer<typeof undoInput>;
