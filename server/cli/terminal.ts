/** Control characters but tab and line ends, and the marks that reorder text. A lone CR would overwrite its line. */
const UNSAFE = /[^\P{Cc}\t\n\r]|\r(?!\n)|[\u202a-\u202e\u2066-\u2069]/gu;

/** Shows terminal escapes as text. The form is JSON's own, so JSON stays valid. */
export function harmless(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function write(stream: NodeJS.WriteStream, text: string): Promise<void> {
  return new Promise((done) => stream.write(text, () => done()));
}

function line(text: string): string {
  return text === "" || text.endsWith("\n") ? harmless(text) : `${harmless(text)}\n`;
}

/** The result, for a person or a pipe. */
export function print(text: string): Promise<void> {
  return write(process.stdout, line(text));
}

/** All else, which stays out of a pipe. */
export function remark(text: string): Promise<void> {
  return write(process.stderr, line(text));
}

/** Rewrites one line of progress. In a pipe it does nothing. */
export function showProgress(text: string): void {
  const { isTTY, columns } = process.stderr;
  if (isTTY)
    process.stderr.write(
      `\r\x1b[2K${harmless(text)
        .replace(/\s/g, " ")
        .slice(0, (columns || 80) - 1)}`,
    );
}

export function table(rows: string[][]): string {
  const cells = rows.map((row) => row.map((cell) => harmless(cell).replace(/\s/g, " ")));
  const widths = (cells[0] ?? []).map((_, column) =>
    Math.max(...cells.map((row) => Bun.stringWidth(row[column] ?? ""))),
  );
  const padded = (cell: string, column: number): string =>
    cell + " ".repeat((widths[column] ?? 0) - Bun.stringWidth(cell));
  return cells.map((row) => row.map(padded).join("  ").trimEnd()).join("\n");
}
