import { foldersAbove, type Path } from "../git/paths.ts";
import { ABSENT, type Edit, partsOf, type Version } from "./edits.ts";
import type { Vault } from "./vault.ts";

export interface Snapshot {
  tree: string;
  /** Permissions that git cannot record. */
  modes: [Path, string][];
  /** What is past the limits. A folder's path ends in a slash. */
  leftOut: [Path, Version][];
}

/** Gives a path's version in a snapshot from what git's tree has for it. */
export function versionsIn(snapshot: Snapshot): (path: Path, inTree: Version) => Version {
  const [modes, leftOut] = [new Map(snapshot.modes), new Map(snapshot.leftOut)];
  return (path, inTree) => {
    if (inTree === ABSENT) return leftOut.get(path) ?? ABSENT;
    return modes.has(path) ? `${modes.get(path)} ${partsOf(inTree).oid}` : inTree;
  };
}

/** Whether a snapshot would lack a new file at this path because of its folder's size. */
export function inLeftOutFolder({ leftOut }: Snapshot, path: Path): boolean {
  const folders = path.includes("/") ? foldersAbove(path) : [""];
  return leftOut.some(([name]) => folders.includes(name.slice(0, -1)) && name.endsWith("/"));
}

export async function editsBetween(vault: Vault, from: Snapshot, to: Snapshot): Promise<Edit[]> {
  const edits = new Map((await vault.compare(from.tree, to.tree)).map((edit) => [edit.path, edit]));
  for (const [path] of from.leftOut.concat(to.leftOut)) {
    if (!edits.has(path)) edits.set(path, { path, before: ABSENT, after: ABSENT });
  }
  const [then, now] = [versionsIn(from), versionsIn(to)];
  return [...edits.values()]
    .map(({ path, before, after }) => ({ path, before: then(path, before), after: now(path, after) }))
    .filter(({ before, after }) => before !== after);
}
