import { mkdirSync, rmdirSync } from "node:fs";

const users = new Map<string, Set<unknown>>();

/** Only what exists can be mounted read-only, so an empty folder stands in for a missing one while it is needed. */
export function holdPlace(folder: string, user: unknown): void {
  try {
    mkdirSync(folder);
    users.getOrInsert(folder, new Set());
  } catch {
    // It exists, or the agent could not make it either.
  }
  users.get(folder)?.add(user);
}

export function leavePlace(folder: string, user: unknown): void {
  if (!users.get(folder)?.delete(user) || users.get(folder)?.size) return;
  users.delete(folder);
  try {
    rmdirSync(folder);
  } catch {
    // The user has put something in it.
  }
}
