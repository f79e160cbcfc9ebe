import { z } from "zod";
import type { AgentTool } from "./contract.ts";

const pattern = z.string().min(1).max(1000).describe("One of your exclusive patterns");
const note = z.string().max(2000).optional();

/** The tools that every agent gets, whatever its backend. */
export const agentToolInputs = {
  ask: z
    .object({ question: z.string().min(1).max(10_000) })
    .describe(
      "End your turn with a question, when you cannot go on without a decision, a fact or permission for a refused action.",
    ),
  msg: z
    .object({ text: z.string().min(1).max(10_000) })
    .describe("Tell your orchestrator something that cannot wait for your final reply, and go on working."),
  task_create: z
    .object({ label: z.string().min(1).max(200), note })
    .describe("Add a sub-task to the progress list that your orchestrator sees. Returns its task_id."),
  task_update: z
    .object({
      task_id: z.coerce.string(),
      status: z.enum(["pending", "in_progress", "done", "failed"]).optional(),
      note,
    })
    .describe("Change a sub-task's status or note."),
  exclusive_acquire: z
    .object({ pattern })
    .describe("Hold a lock across several commands. A single command takes its lock by itself."),
  exclusive_release: z.object({ pattern }).describe("Free a lock taken with exclusive_acquire."),
};

export const agentTools: AgentTool[] = Object.entries(agentToolInputs).map(([name, input]) => {
  const { $schema: _, description = "", ...parameters } = z.toJSONSchema(input);
  return { name, description, parameters };
});
