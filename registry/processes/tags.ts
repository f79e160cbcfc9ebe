import { randomBytes } from "node:crypto";
import type { Env } from "../schemas/home.ts";
import { processes } from "./table.ts";

/**
 * Backends put their children in new sessions, so a process group does not find them again. An inherited
 * environment variable does. The tag is the variable's name, so that a process can carry several.
 */
export type Tag = string;
export const TAG_PREFIX = "DELEG8_TAG_";

export function newTag(): Tag {
  return TAG_PREFIX + randomBytes(8).toString("hex");
}

/** Carried by everything that this daemon starts. */
export const daemonTag: Tag = newTag();

export function tagged(...tags: Tag[]): Env {
  return Object.fromEntries([daemonTag, ...tags].map((tag) => [tag, "1"]));
}

/** The processes that carry a tag, and their descendants, which may have cleared their environment. */
export async function findTagged(tag: Tag): Promise<number[]> {
  const all = await processes();
  const children = Map.groupBy(all, ({ parent }) => parent);
  const family = new Set(all.filter(({ environment }) => environment.includes(`${tag}=1`)));
  for (const { pid } of family) for (const child of children.get(pid) ?? []) family.add(child);
  return [...family].map(({ pid }) => pid);
}

/** Pids are looked up just before the signal and never stored, so a reused pid cannot be hit. */
export async function endTagged(tag: Tag): Promise<void> {
  for (let round = 0; round < 20; round++) {
    const pids = await findTagged(tag);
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
