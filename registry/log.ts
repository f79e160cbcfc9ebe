import { redactError } from "./secrets.ts";

const LONGEST_ENTRY = 4000;

let write: (line: string) => void = console.error;

export function logTo(writer: (line: string) => void): void {
  write = writer;
}

/** Adds an entry to the log that `deleg8 daemon logs` shows. */
export function log(message: string): void {
  write(`${new Date().toISOString()} ${redactError(message).slice(0, LONGEST_ENTRY).trimEnd()}`);
}
