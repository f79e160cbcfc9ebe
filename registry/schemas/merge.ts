import { z } from "zod";
import { agentId, agentIds, prompt, word } from "./options.ts";
import { problem, pullRequest } from "./results.ts";

export const mergeInput = z
  .strictObject({
    agent_id: agentId.optional().describe("The agent's name"),
    agent_ids: agentIds.optional().describe("Several agents, merged in this order"),
    branch: word
      .optional()
      .describe("Commit only the agent's work to this branch instead; needs no worktree. Takes {item}"),
    message: prompt.optional().describe("For that commit"),
    pr: z.boolean().optional().describe("Push the branch and open a pull request. Only if the user asked"),
  })
  .refine(({ agent_id, agent_ids }) => !agent_id !== !agent_ids?.length, "give either agent_id or agent_ids")
  .refine(({ branch, pr, message }) => branch || pr || !message, {
    path: ["message"],
    error: "goes with branch or pr",
  });

const mergedAgent = z.object({
  agent_id: z.string().describe("The agent's name"),
  files: z.array(z.string()).describe("The files that this call changed or committed"),
  commit: z.string().optional().describe("The commit that it made on `branch`"),
  pr: pullRequest.optional().describe("Its pull request"),
  note: z
    .string()
    .optional()
    .describe("That there was nothing to do, how `verify` went, what was left behind, or that the list was shortened"),
});

export const merged = mergedAgent.partial().extend({
  agents: z
    .array(
      mergedAgent.extend({
        error: z.string().optional(),
        code: problem.shape.code.optional(),
        refusal: problem.optional(),
      }),
    )
    .optional()
    .describe("In place of the rest, for several agents: the result of each, with an `error` if it was refused"),
});

export type MergeInput = z.infer<typeof mergeInput>;
export type MergedAgent = z.infer<typeof mergedAgent>;
export type Merged = z.infer<typeof merged>;
