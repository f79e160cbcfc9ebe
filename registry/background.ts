import { log } from "./log.ts";

/** Logs an error that has no caller to go to. */
export function logUnexpected(error: unknown): void {
  log(`unexpected error: ${Object(error).stack ?? error}`);
}

/**
 * Lets work go on with nobody waiting for it, and logs its failure. The linter forbids `void`, which would hide that.
 * Work whose failure must change something, such as ending a turn, needs a `catch` of its own.
 */
export function inBackground(work: Promise<unknown> | undefined): void {
  work?.catch(logUnexpected);
}
