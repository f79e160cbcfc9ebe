import { z } from "zod";
import { agentId, word } from "./options.ts";
import { usage } from "./results.ts";
import { review, reviewFinding, verdict } from "./verdict.ts";

/** What the reviewing experts answer with. */
export const reviewAnswer = z.object({ verdict, findings: z.array(reviewFinding) });

export const reviewSchema = (): Record<string, unknown> => z.toJSONSchema(reviewAnswer, { io: "input" });

export const reviewInput = z
  .strictObject({
    agent_id: agentId.optional(),
    branch: word.optional(),
    base: word.optional(),
    models: z.array(word).max(8).default([]),
    expert: word.default("code-reviewer"),
    focus: word.optional(),
  })
  .refine(({ agent_id, branch, base }) => !agent_id || !(branch || base), "review an agent or a branch, not both");

export const reviewed = review.omit({ rounds: true }).extend({
  subject: z.string(),
  reviewers: z.array(z.object({ name: z.string(), verdict: verdict.optional(), error: z.string().optional() })),
  usage: usage.optional(),
});

export type ReviewAnswer = z.infer<typeof reviewAnswer>;
export type ReviewInput = z.infer<typeof reviewInput>;
export type { MergedFinding } from "./verdict.ts";
export type Reviewed = z.infer<typeof reviewed>;
