import { join } from "node:path";
import { namesIn } from "../files.ts";
import { sortedNames } from "../git/paths.ts";
import type { CreditedEdit } from "./attribution.ts";
import type { Changes } from "./contract.ts";
import { readJson, writeJson } from "./disk.ts";
import { type Edit, joined, pathsOf } from "./edits.ts";

/** What a finished turn did. */
export interface TurnWork {
  turn: number;
  /** The git tree of the snapshot before its first write. */
  start: string;
  edits: CreditedEdit[];
  undone?: boolean;
}

export function readTurn(folder: string, turn: number): Promise<TurnWork | undefined> {
  return readJson(join(folder, `${turn}.turn`));
}

export function writeTurn(folder: string, work: TurnWork): Promise<void> {
  return writeJson(join(folder, `${work.turn}.turn`), work);
}

/** The turns that have not been undone, oldest first. */
export async function standingTurns(folder: string): Promise<TurnWork[]> {
  const names = namesIn(folder);
  const numbers = names.filter((name) => name.endsWith(".turn")).map((name) => Number.parseInt(name, 10));
  const turns: TurnWork[] = [];
  for (const turn of numbers.sort((a, b) => a - b)) {
    const work = await readTurn(folder, turn);
    if (work && !work.undone) turns.push(work);
  }
  return turns;
}

export function sureEdits(edits: CreditedEdit[]): Edit[] {
  return joined(edits.filter(({ sure }) => sure));
}

export function changesOf(edits: CreditedEdit[] = []): Changes {
  const changed = new Set(pathsOf(sureEdits(edits)));
  const doubtful = pathsOf(joined(edits)).filter((path) => !changed.has(path));
  return { changed: sortedNames([...changed]), unattributed: sortedNames(doubtful) };
}
