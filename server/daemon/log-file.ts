import { appendFileSync, renameSync, statSync } from "node:fs";

const LARGEST = 4 * 2 ** 20;

/** A writer that keeps the log, and one older part of it, within bounds. */
export function logWriter(file: string): (line: string) => void {
  let size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
  return (line) => {
    try {
      if (size > LARGEST) {
        size = 0;
        renameSync(file, `${file}.1`);
      }
      size += line.length + 1;
      appendFileSync(file, `${line}\n`, { mode: 0o600 });
    } catch {
      // A full disk is reported by the call that meets it, and must not end the daemon here.
    }
  };
}
