import { randomBytes } from "node:crypto";
import type { Env } from "../schemas/home.ts";
import { processes } from "./table.ts";

/**
 * Backends put their children in new sessions, so a process group does not find them again. An inherited
 * environment variable does. The mark is the variable's name, so that a process can carry several.
 */
export type Mark = string;
export const MARK_PREFIX = "DELEG8_MARK_";

export function newMark(): Mark {
  return MARK_PREFIX + randomBytes(8).toString("hex");
}

/** Carried by everything that this daemon starts. */
export const daemonMark: Mark = newMark();

export function marked(...marks: Mark[]): Env {
  return Object.fromEntries([daemonMark, ...marks].map((mark) => [mark, "1"]));
}

/** The processes that carry a mark, and their descendants, which may have cleared their environment. */
export async function findMarked(mark: Mark): Promise<number[]> {
  const all = await processes();
  const children = Map.groupBy(all, ({ parent }) => parent);
  const family = new Set(all.filter(({ environment }) => environment.includes(`${mark}=1`)));
  for (const { pid } of family) for (const child of children.get(pid) ?? []) family.add(child);
  return [...family].map(({ pid }) => pid);
}

/** Pids are looked up just before the signal and never stored, so a reused pid cannot be hit. */
export async function endMarked(mark: Mark): Promise<void> {
  for (let round = 0; round < 20; round++) {
    const pids = await findMarked(mark);
    if (pids.length === 0) return;
    for (const pid of pids) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // It ended by itself in the meantime.
      }
    }
    await Bun.sleep(round * 5);
  }
}
