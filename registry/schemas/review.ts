import { z } from "zod";
import { agentId, word } from "./options.ts";
import { usage } from "./results.ts";

const verdict = z.enum(["approve", "request_changes"]);

const reviewFinding = z.object({
  severity: z.enum(["P0", "P1", "P2", "P3"]).describe("P0 is the gravest"),
  file: z.string().describe("From the top of the repository. Empty if the finding is about no file"),
  lines: z.array(z.int().min(1)).max(2).describe("The first and the last, as the file now is. Empty for a whole file"),
  reason: z.string().describe("The defect, the case that shows it, and the fix"),
});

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

const mergedFinding = reviewFinding.extend({
  /** The reviewers that found it. */
  by: z.array(z.string()),
  /** The reasons that the others gave. */
  also: z.array(z.string()).optional(),
  /** That its file or its lines do not exist. */
  not_found: z.string().optional(),
});

export const reviewed = z.object({
  /** `incomplete`: a reviewer gave no verdict, and none asked for changes. */
  verdict: z.enum([...verdict.options, "incomplete"]),
  subject: z.string(),
  findings: z.array(mergedFinding),
  reviewers: z.array(z.object({ name: z.string(), verdict: verdict.optional(), error: z.string().optional() })),
  usage: usage.optional(),
});

export type ReviewAnswer = z.infer<typeof reviewAnswer>;
export type ReviewInput = z.infer<typeof reviewInput>;
export type MergedFinding = z.infer<typeof mergedFinding>;
export type Reviewed = z.infer<typeof reviewed>;
