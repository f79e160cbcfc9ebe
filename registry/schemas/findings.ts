import type { MergedFinding, Review } from "./verdict.ts";

/** Such a finding stands in the way of approval. A lesser one is only recorded. */
export function isGrave({ severity }: Pick<MergedFinding, "severity">): boolean {
  return severity === "P0" || severity === "P1";
}

export function findingHead({ severity, file, lines }: MergedFinding): string {
  return `${severity} ${[file, lines.join("-")].filter(Boolean).join(":")}`.trim();
}

export function findingLine(finding: MergedFinding): string {
  return `${findingHead(finding)}: ${finding.reason}`;
}

export function gravest({ findings: [first] }: Review): string {
  return first ? findingLine(first) : "It names no finding.";
}
