import { isAbsolute, normalize, relative } from "node:path";
import { isWithin } from "../paths.ts";
import type { MergedFinding, ReviewAnswer } from "../schemas/review.ts";

/** Reviewers that mean one statement often name its neighbours. */
const NEAR_LINES = 2;

export interface Opinion {
  name: string;
  /** The top of the tree that it read. */
  root: string;
  findings: ReviewAnswer["findings"];
}

/** Findings with no lines agree only if they say the same, since one file may have many defects. */
function agree(a: MergedFinding, b: MergedFinding): boolean {
  if (a.file !== b.file || a.by.some((name) => b.by.includes(name))) return false;
  if (!a.lines.length || !b.lines.length) return a.reason === b.reason;
  const gap = Math.max(Math.min(...a.lines) - Math.max(...b.lines), Math.min(...b.lines) - Math.max(...a.lines));
  return gap <= NEAR_LINES;
}

/** One list, gravest first, in which findings of different reviewers at one place are one. No reason is dropped. */
export function mergeFindings(opinions: Opinion[]): MergedFinding[] {
  const all = opinions.flatMap(({ name, root, findings }) =>
    findings.map(({ file, lines, ...rest }): MergedFinding => {
      const path = isAbsolute(file) && isWithin(file, root) ? relative(root, file) : file;
      return { ...rest, file: path && normalize(path), lines: [...new Set(lines)].sort((a, b) => a - b), by: [name] };
    }),
  );
  const merged: MergedFinding[] = [];
  for (const finding of all.sort((a, b) => a.severity.localeCompare(b.severity))) {
    const agreeing = merged.filter((other) => agree(other, finding));
    const same = agreeing.find(({ lines }) => lines[0] === finding.lines[0]) ?? agreeing[0];
    if (!same) merged.push(finding);
    else {
      same.by.push(...finding.by);
      if (finding.reason !== same.reason) same.also = [...(same.also ?? []), finding.reason];
    }
  }
  return merged.sort((a, b) => a.severity.localeCompare(b.severity) || b.by.length - a.by.length);
}

/** Says so if a finding names what is not in `content`, which is absent for a file that does not exist. */
export function notFound({ lines }: MergedFinding, content: string | undefined): string | undefined {
  if (content === undefined) return "There is no such file.";
  const count = content.split("\n").length - Number(content.endsWith("\n"));
  return lines.some((line) => line > count) ? `The file ends at line ${count}.` : undefined;
}
