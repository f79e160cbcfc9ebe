import { parsePatch, type StructuredPatch } from "diff";
import type { Part } from "../../cli/words.ts";

export interface DiffLine {
  kind: "added" | "removed" | "same" | "hunk";
  text: string;
  before?: number;
  after?: number;
  /** Shown only where a file's lines do not all end alike. */
  crlf?: boolean;
}

export interface DiffFile {
  path: string;
  /** All that happened to it besides its lines. */
  labels: string[];
  lines: DiffLine[];
}

const LINK = "120000";
const KINDS: Record<string, DiffLine["kind"]> = { "+": "added", "-": "removed", " ": "same" };

function linesOf({ hunks }: StructuredPatch): DiffLine[] {
  return hunks.flatMap(({ oldStart: before, newStart: after, lines }, index): DiffLine[] => [
    ...(index > 0 ? [{ kind: "hunk", text: "⋯" } as const] : []),
    ...lines.map((line): DiffLine => {
      const kind = KINDS[line[0] ?? " "];
      if (!kind) return { kind: "hunk", text: line.slice(2) };
      const numbers = {
        before: kind === "added" ? undefined : before++,
        after: kind === "removed" ? undefined : after++,
      };
      return { kind, text: line.slice(1).replace(/\r$/, ""), crlf: line.endsWith("\r"), ...numbers };
    }),
  ]);
}

function parsed(text: string): DiffFile {
  const [file] = parsePatch(text) as [StructuredPatch];
  const { isCreate, isDelete, isRename, isBinary, oldMode, newMode } = file;
  const [from = "", to = ""] = [file.oldFileName, file.newFileName].map((name) => name?.slice(2));
  const lines = linesOf(file);
  const ends = new Set(
    lines
      .filter((line, index) => line.kind !== "hunk" && !lines[index + 1]?.text.startsWith("No newline"))
      .map(({ crlf }) => crlf),
  );
  const labels: Part[] = [
    isCreate && "new",
    isDelete && "deleted",
    isRename && `renamed from ${from}`,
    // The mode of a link that stays one is only on the index line.
    ([oldMode, newMode].includes(LINK) || /^index \S+ 120000$/m.test(text)) && "link",
    oldMode && newMode && `mode ${oldMode.slice(-3)} → ${newMode.slice(-3)}`,
    isCreate && newMode === "100755" && "executable",
    isBinary && "binary",
    ends.has(true) && (ends.size > 1 ? "CRLF and LF" : "CRLF"),
  ];
  return {
    path: isDelete ? from : to,
    labels: labels.filter((label) => typeof label === "string"),
    lines: ends.size > 1 ? lines : lines.map((line) => ({ ...line, crlf: false })),
  };
}

/** One file's part of a git patch. Hiding a secret of several lines spoils the counts, and it is then shown as it is. */
export function readFile(text: string): DiffFile {
  try {
    return parsed(text);
  } catch {
    const [header = "", ...lines] = text.split("\n");
    const path = header.split(" b/").at(-1) ?? "";
    return {
      path,
      labels: [],
      lines: lines.map((line) => ({ kind: KINDS[line[0] ?? ""] ?? "hunk", text: line.slice(1) })),
    };
  }
}
