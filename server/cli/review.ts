import { findingHead } from "../../registry/schemas/findings.ts";
import type { MergedFinding, Reviewed } from "../../registry/schemas/review.ts";
import type { InputOf } from "../catalog.ts";
import { cancellableCall } from "./call-tool.ts";
import { lines } from "./facts.ts";
import { print, remark } from "./terminal.ts";
import { counted, dotted, usageText } from "./words.ts";

const EXIT_CODES: Record<Reviewed["verdict"], number> = { approve: 0, request_changes: 1, incomplete: 2 };

const indented = (text: string): string => text.trim().replace(/^/gm, "    ");

function findingText(finding: MergedFinding): string {
  const { reason, by, also = [], not_found } = finding;
  const head = dotted(findingHead(finding), by.join(", "), not_found && `NOT FOUND: ${not_found}`);
  return lines(head, [reason, ...also].map(indented));
}

function reviewText({ verdict, subject, findings, reviewers }: Reviewed): string {
  const head = lines(
    `${verdict}: ${subject}, ${counted(findings.length, "finding")}`,
    reviewers.map(({ name, verdict, error }) => `${name}: ${verdict ?? `no verdict: ${error}`}`),
  );
  return [head, ...findings.map(findingText)].join("\n\n");
}

export async function review(input: InputOf<"review">, json: boolean): Promise<void> {
  // A review that could not be made must not pass for one that asks for changes.
  process.exitCode = EXIT_CODES.incomplete;
  const result = await cancellableCall("review", input);
  await print(json ? JSON.stringify(result) : reviewText(result));
  if (!json) await remark(usageText(result.usage));
  if (process.exitCode === EXIT_CODES.incomplete) process.exitCode = EXIT_CODES[result.verdict];
}
