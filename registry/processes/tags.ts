import { randomBytes } from "node:crypto";
import type { Env } from "../schemas/home.ts";
import { openingFile } from "./open-files.ts";
import { processes, system } from "./table.ts";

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

function assignments(tags: Tag[]): string[] {
  return Object.keys(tagged(...tags)).map((tag) => `${tag}=1`);
}

/** Put before the argv of a program whose environment has `tagged(...tags)`. Empty where the environment is enough. */
export function findable(...tags: Tag[]): string[] {
  return system.hasProc ? [] : openingFile(assignments(tags).join());
}

/** Put before a program's argv, and outside its sandbox, this gives it the tags. */
export function tagging(...tags: Tag[]): string[] {
  return ["/usr/bin/env", ...assignments(tags), ...findable(...tags)];
}

/** The processes that carry a tag, with their children and the groups that they lead, which may have shed it. */
export async function findTagged(tag: Tag): Promise<number[]> {
  const all = await processes();
  const children = Map.groupBy(all, ({ parent }) => parent);
  const groups = Map.groupBy(all, ({ group }) => group);
  const family = new Set(all.filter(({ tags }) => tags.includes(`${tag}=1`)));
  for (const { pid } of family) {
    for (const member of [...(children.get(pid) ?? []), ...(groups.get(pid) ?? [])]) family.add(member);
  }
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
