import { cp, mkdir, readFile, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { look } from "../files.ts";
import { log } from "../log.ts";
import { inParallel, paced } from "../pace.ts";
import { ancestors, shown } from "../paths.ts";
import { messageOf } from "../refusal.ts";
import type { Home } from "../schemas/home.ts";
import type { Setting } from "./bounds.ts";
import { type Copies, type Entry, isFile } from "./copies.ts";
import type { Change } from "./inventory.ts";

export interface Repaired {
  restored: string[];
  failed: string[];
  /** The folder that holds what was replaced, if anything was. */
  kept?: string;
}

export function keptFolder(home: Home): string {
  return join(home.root, "kept", new Date().toISOString().replace(/\W/g, ""));
}

export async function duplicate(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true, mode: 0o700 });
  await cp(from, to, { recursive: true, verbatimSymlinks: true });
}

async function move(from: string, to: string): Promise<void> {
  await mkdir(dirname(to), { recursive: true, mode: 0o700 });
  await rename(from, to).catch(async (error) => {
    if (error.code !== "EXDEV") throw error;
    await duplicate(from, to);
    await rm(from, { recursive: true });
  });
}

/** A `touch` or a new hard link alters a stamp and nothing else. */
async function isSame({ path, before, after }: Change): Promise<boolean> {
  if (!before || !look(path)) return !before && !look(path);
  if (before.isFolder) return look(path)?.isDirectory() === true;
  if (before.mode !== after?.mode || before.size !== after.size || before.link !== after.link) return false;
  return !before.copy || (await readFile(before.copy)).equals(await readFile(path));
}

/** Undoes changes. Whatever is in the way is moved to a folder in deleg8's home, and never deleted. */
export async function putBack(changes: Change[], copies: Copies, { home, root }: Setting): Promise<Repaired> {
  const result: Repaired = { restored: [], failed: [] };
  const kept = keptFolder(home);
  const setAside = async (path: string): Promise<void> => {
    await move(path, join(kept, shown(path, root)));
    result.kept = kept;
  };
  await copies.fetch(changes.flatMap(({ path, before }): [string, Entry][] => (before ? [[path, before]] : [])));

  // Nothing may be written through a link that has taken a folder's place.
  const above = new Set<string>();
  await paced(new Set(changes.map(({ path }) => dirname(path))), (parent) => {
    for (const folder of [parent, ...ancestors(parent)].reverse()) above.add(folder);
  });
  const isFolder = ({ before, after }: Change): boolean => Boolean(before?.isFolder || after?.isFolder);
  for (const folder of above) {
    if (look(folder)?.isDirectory() !== false) continue;
    await setAside(folder);
    result.restored.push(folder);
  }

  const repair = async (change: Change): Promise<void> => {
    const { path, before } = change;
    try {
      if (before && isFile(before) && !before.copy) throw new Error("There is no copy.");
      if (await isSame(change)) return;
      if (look(path)) await setAside(path);
      if (before) await copies.restore(path, before);
      if (!before?.isFolder) result.restored.push(path);
    } catch (error) {
      log(`Could not put back ${path}: ${messageOf(error)}`);
      result.failed.push(path);
    }
  };
  for (const change of changes.filter(isFolder).sort((a, b) => a.path.length - b.path.length)) await repair(change);
  await inParallel(
    changes.filter((change) => !isFolder(change)),
    repair,
  );
  return result;
}
