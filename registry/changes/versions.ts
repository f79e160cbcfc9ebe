import type { Stats } from "node:fs";
import type { Edit, Version } from "../schemas/edits.ts";

export const ABSENT: Version = "";
export const LINK = "120000";

export function modeOf(stats: Stats): string {
  return stats.isSymbolicLink() ? LINK : stats.mode.toString(8);
}

export function partsOf(version: Version): { mode: string; id: string } {
  const [mode = "", id = ""] = version.split(" ");
  return { mode, id };
}

export function permissionsOf(version: Version): number {
  return Number.parseInt(version, 8) & 0o7777;
}

export function isFile(version: Version): boolean {
  return version.startsWith("10");
}

/** A folder whose files have their own versions. */
export function isFolder(version: Version): boolean {
  return /^4\d+$/.test(version);
}

/** Also one that is recorded as a whole, by its stamp. */
export function isAnyFolder(version: Version): boolean {
  return version.startsWith("4");
}

/** Whether the version names content that can be kept. */
export function hasContent(version: Version): boolean {
  return / [^~]/.test(version);
}

export function isUnread(version: Version): boolean {
  return version.includes(" ~");
}

/** Tells a file or a folder from others, and a file from its later self. It stays the same through a rename. */
export function stampOf(stats: Stats): string {
  return stats.isDirectory() ? `${stats.ino}` : `${stats.ino}:${stats.size}:${stats.mtimeMs}`;
}

export function unread(stats: Stats): Version {
  return `${modeOf(stats)} ~${stampOf(stats)}`;
}

export function pathsOf(edits: { path: string }[]): string[] {
  return edits.map(({ path }) => path);
}

export function reversed<T extends Edit>(edit: T): T {
  return { ...edit, before: edit.after, after: edit.before };
}

/** Joins each edit to the one that it continues. A path keeps several only if someone else came between them. */
export function joined<T extends Edit>(edits: T[]): T[] {
  const byPath = new Map<string, T[]>();
  for (const edit of edits) {
    const chain = byPath.getOrInsert(edit.path, []);
    const before = chain.at(-1)?.after === edit.before ? (chain.pop() as T).before : edit.before;
    if (before !== edit.after) chain.push({ ...edit, before });
  }
  return [...byPath.values()].flat();
}
