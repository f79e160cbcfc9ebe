import type { Path } from "../git/paths.ts";

/** What is at a path: git's `MODE OID`, ABSENT, or `unsaved STAMP` for what is past the limits of a snapshot. */
export type Version = string;
export const ABSENT: Version = "";

export interface Edit {
  path: Path;
  before: Version;
  after: Version;
}

export function unsaved(stamp: string): Version {
  return `unsaved ${stamp}`;
}

export function isUnsaved(version: Version): boolean {
  return version.startsWith("unsaved ");
}

export function partsOf(version: Version): { mode: string; oid: string } {
  const [mode = "", oid = ""] = version.split(" ");
  return { mode, oid };
}

export function pathsOf(edits: { path: Path }[]): Path[] {
  return edits.map(({ path }) => path);
}

/** Joins each edit to the one that it continues. A path keeps several only if someone else came between them. */
export function joined<T extends Edit>(edits: T[]): T[] {
  const byPath = new Map<Path, T[]>();
  for (const edit of edits) {
    const chain = byPath.getOrInsert(edit.path, []);
    const before = chain.at(-1)?.after === edit.before ? (chain.pop() as T).before : edit.before;
    if (before !== edit.after) chain.push({ ...edit, before });
  }
  return [...byPath.values()].flat();
}
