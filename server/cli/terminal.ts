import { escapeControls } from "./words.ts";

/** Everything that the command line shows goes through here, so that no agent's text can command the terminal. */

function write(stream: NodeJS.WriteStream, text: string): Promise<void> {
  return new Promise((done) => stream.write(escapeControls(text), () => done()));
}

const ended = (text: string): string => (text === "" || text.endsWith("\n") ? text : `${text}\n`);

/** The result, for a person or a pipe. */
export function print(text: string): Promise<void> {
  return write(process.stdout, ended(text));
}

/** A piece of a result that is still coming. */
export function printPiece(text: string): Promise<void> {
  return write(process.stdout, text);
}

/** Anything but the result. It goes to stderr, and so stays out of a pipe. */
export function remark(text: string): Promise<void> {
  return write(process.stderr, ended(text));
}

const flat = (text: string): string => escapeControls(text).replace(/\s/g, " ");

/** One line that does not wrap on this terminal. */
export function fitted(text: string, { columns }: NodeJS.WriteStream): string {
  return Bun.sliceAnsi(flat(text), 0, (columns || 80) - 1, "…");
}

/** Rewrites one line of progress. In a pipe it does nothing. */
export function showProgress(text: string): void {
  if (process.stderr.isTTY) process.stderr.write(`\r\x1b[2K${fitted(text, process.stderr)}`);
}

/** Aligned columns, without those that have nothing under their heading. */
export function table(rows: (string | undefined)[][]): string {
  const columns = (rows[0] ?? [])
    .map((_, column) => rows.map((row) => flat(row[column] ?? "")))
    .filter((cells) => cells.slice(1).some(Boolean))
    .map((cells) => {
      const width = Math.max(...cells.map((cell) => Bun.stringWidth(cell)));
      return cells.map((cell) => cell + " ".repeat(width - Bun.stringWidth(cell)));
    });
  const line = (row: number): string => columns.map((cells) => cells[row]).join("  ");
  return columns.length ? rows.map((_, row) => line(row).trimEnd()).join("\n") : "";
}
