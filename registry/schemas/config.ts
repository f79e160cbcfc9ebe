import { z } from "zod";
import { machines } from "./machines.ts";
import { agentId, budget, milliseconds, model, spawnOptions, word } from "./options.ts";
import { reachKeys } from "./rules.ts";

const program = (name: string): z.ZodString => word.describe(`Path of the ${name} program`);

/** The keys that only the config has. */
export const configKeys = z
  .strictObject({
    default_backend: word.describe("The backend when neither `backend` nor the model's name picks one"),
    default_model: model.describe("The model for that backend when `spawn` names none"),
    omp_bin: program("omp"),
    codex_bin: program("Codex"),
    gemini_bin: program("Gemini CLI"),
    opencode_bin: program("OpenCode"),
    claude_bin: program("Claude Code"),
    acp_agents: z
      .record(agentId, z.array(word).min(1))
      .describe("More backends: a name, and the command line that starts that ACP agent, as a list"),
    max_running: z
      .int()
      .min(1)
      .describe("Turns that run at once in the project. Default: one for each 400 MB of memory"),
    machines,
    daily_budget: budget.describe("Cap on the project's usage over the last 24 hours"),
    default_denylist: z.array(z.string()).describe("Replaces the built-in denylist of git commands"),
    writable: z.array(word).describe("More folders that commands may write to, and sockets that they may use"),
    allow_tools: z
      .array(word)
      .describe(
        "Your MCP tools or servers that agents may use though they are not marked read-only. `*` matches any text",
      ),
    ...reachKeys,
    resume: z.boolean().describe("`false` leaves a background turn that a crash cut `interrupted`. Default `true`"),
    notify: word.describe(
      "Command to run at a question, a failure or the end of all work, with the event as JSON on stdin",
    ),
    watcher: z
      .boolean()
      .describe("`false` finds what commands wrote by comparing the tree, on Linux too. Default `true`"),
    keep_days: z
      .number()
      .min(0)
      .max(3650)
      .describe("Days for which a removed agent's turns can still be undone and reported. Default 7"),
    worktree_copy: z.array(word).describe("Globs of ignored files, such as `.env`, to copy into each worktree"),
    worktree_setup: word.describe("Command to run in each new worktree, such as `npm run codegen`"),
    block_bare_task: z.boolean().describe("`false` lets Claude Code start general-purpose subagents. Default `true`"),
    stall_ms: milliseconds
      .min(1)
      .describe("Silence after which a turn counts as stalled; five times this during a tool call. Default 2 minutes"),
    silence_ms: milliseconds.min(1).describe("Silence that ends a turn with no `timeout_ms`. Default 30 minutes"),
    release_ms: milliseconds.describe("Idle time after which an agent's process is let go. Default 5 minutes"),
  })
  .partial();

export const config = configKeys.extend(spawnOptions.shape);

export type Config = z.infer<typeof config>;
