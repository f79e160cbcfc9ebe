import { z } from "zod";
import { LONGEST_TIMER_MS, limits, pastLimit } from "./limits.ts";
import { network } from "./rules.ts";

export const agentId = z
  .string()
  .regex(/^[A-Za-z0-9][\w.-]{0,63}$/, "use 1 to 64 letters, digits, `.`, `_` or `-`, starting with a letter or digit");
export const agentIds = z.array(agentId).max(limits.names.most, pastLimit("names"));
export const state = z.enum(["queued", "running", "idle", "dead"]);
const duration = z.int("give a whole number of milliseconds").min(0, "must not be negative");
export const milliseconds = duration.max(LONGEST_TIMER_MS, `may be ${LONGEST_TIMER_MS} at most, which is 24 days`);
export const word = z.string().trim().min(1, "must not be empty").max(4096);
export const prompt = z
  .string()
  .max(limits.prompt.most, `${pastLimit("prompt")}; put the text in a file and name the file`)
  .refine((text) => /\S/.test(text), "must not be empty");

export const model = z.union([word, z.strictObject({ provider: word, modelId: word })], {
  error: "expected a name or {provider, modelId}",
});
export const budget = z
  .strictObject(
    { usd: z.number().positive().optional(), tokens: z.int().positive().optional() },
    'write it as {"usd": 5} or {"tokens": 500000}',
  )
  .refine(({ usd, tokens }) => usd || tokens, "give usd, tokens or both");

const mergeOptions = z
  .strictObject({ branch: word, message: word, pr: z.boolean() })
  .partial()
  .refine(({ branch, pr, message }) => branch || pr || !message, {
    path: ["message"],
    error: "goes with branch or pr",
  });

/** The options of `spawn`. The config takes each as a default. */
export const spawnOptions = z
  .strictObject({
    background: z.boolean().describe("Return at once; wait gives the result"),
    backend: word.describe("omp, codex, gemini, opencode, claude or one from the config"),
    model: model.describe("Loose names work: 'sol 6', 'sol 6#max'. Implies the backend"),
    effort: word.describe("Reasoning level"),
    fallback_model: z
      .union([...model.options, z.array(word).max(10)], "expected a name, a list of names or {provider, modelId}")
      .describe("Takes over if the provider refuses"),
    escalate_model: word.describe("Takes over if verify or review keeps failing"),
    cwd: word.describe("Working folder"),
    images: z.array(word).max(limits.images.most, pastLimit("images")).describe("Paths of image files"),
    preamble: z.string().max(limits.preamble.most, pastLimit("preamble")).describe("Standing instructions"),
    expert: word.describe(
      "architect, plan-reviewer, scope-analyst, code-reviewer, security-analyst or your own. Read-only by default",
    ),
    sandbox: z
      .enum(["read-only", "workspace-write", "full-access"])
      .describe("Default workspace-write. full-access only if the user asks"),
    denylist: z.array(z.string()).describe("Regexes of commands to refuse, beside git commit, push and the like"),
    network: network.describe("Hosts its commands may reach beside registries"),
    machine: agentId.describe("A name from the config's machines, or any"),
    own: z
      .array(z.string())
      .min(1, "name a glob, or use sandbox read-only")
      .describe("Globs of the only files it may change"),
    exclusive: z
      .array(z.strictObject({ pattern: z.string(), wait: z.boolean().optional() }))
      .describe("Regexes of commands that one agent runs at a time. wait: false refuses, not queues"),
    worktree: z.boolean().describe("Work in a private copy, for merge to bring back"),
    verify: word.describe("Command that must pass after each turn"),
    check_files: z.array(z.string()).describe("Globs of verify's tests and settings. [] if they are the task"),
    trials: z.boolean().describe("false: never run verify on scratch copies"),
    review: z.array(word).max(8).describe("Models or backends that must approve its work"),
    merge: z.union([z.boolean(), mergeOptions]).describe("Do as merge does, once its work passes"),
    budget: budget.describe("Cap on the agent's or batch's total usage"),
    after: agentIds.describe("Start once these complete, with their results and code"),
    fork_from: agentId.describe("Copy this agent's conversation"),
    session_id: word.describe("Adopt a backend's conversation"),
    timeout_ms: milliseconds
      .min(1, "must be above 0; leave it out for no cap")
      .describe("Cap on a turn's running time"),
    idle_ttl: duration.describe("Remove it after this many ms idle; 0 is never"),
    dead_ttl: duration.describe("The same, for a dead agent"),
  })
  .partial();

export type MergeOptions = z.infer<typeof mergeOptions>;
export type State = z.infer<typeof state>;
export type Budget = z.infer<typeof budget>;
export type ModelName = z.infer<typeof model>;
