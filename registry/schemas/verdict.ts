import { z } from "zod";

export const verdict = z.enum(["approve", "request_changes"]);

export const reviewFinding = z.object({
  severity: z.enum(["P0", "P1", "P2", "P3"]).describe("P0 is the gravest"),
  file: z.string().describe("From the top of the repository. Empty if the finding is about no file"),
  lines: z.array(z.int().min(1)).max(2).describe("The first and the last, as the file now is. Empty for a whole file"),
  reason: z.string().describe("The defect, the case that shows it, and the fix"),
});

const mergedFinding = reviewFinding.extend({
  /** The reviewers that found it. */
  by: z.array(z.string()),
  /** The reasons that the others gave. */
  also: z.array(z.string()).optional(),
  /** That its file or its lines do not exist. */
  not_found: z.string().optional(),
});

/** What all the reviewers of one change come to. */
export const review = z.object({
  /** `incomplete`: a reviewer gave no verdict, and none asked for changes. */
  verdict: z.enum([...verdict.options, "incomplete"]),
  /** Gravest first. */
  findings: z.array(mergedFinding),
  rounds: z.int().optional(),
});

export type MergedFinding = z.infer<typeof mergedFinding>;
export type Review = z.infer<typeof review>;
