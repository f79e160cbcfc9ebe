import { write } from "../support/model/server.ts";

export const answer = (verdict, ...findings) => `\`\`\`json\n${JSON.stringify({ verdict, findings })}\n\`\`\``;
export const finding = (severity, reason, file = "made.js") => ({ severity, file, lines: [1], reason });
export const APPROVE = answer("approve");
export const reject = (reason = "Wrong.") => answer("request_changes", finding("P1", reason));
export const isReviewer = ({ text }) => text.includes("You review code for defects");
/** An author's two steps: it writes `made.js`, and replies. */
export const make = (content, reply = "Made it.") => [write("made.js", content), reply];

/**
 * Gives authors and reviewers each their own steps, and records their requests. A script's tag would not do, since
 * reviewers are shown the author's messages.
 */
export function cast(model, steps) {
  const seen = { author: [], reviewer: [] };
  model.otherwise = (request) => {
    const role = isReviewer(request) ? "reviewer" : "author";
    const step = steps[role]?.[seen[role].push(request) - 1] ?? "done";
    return typeof step === "function" ? step(request) : step;
  };
  return seen;
}
