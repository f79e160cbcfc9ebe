import { readFileSync } from "node:fs";
import { join } from "node:path";
import { namesIn, readText } from "../../files.ts";
import type { Path } from "../../git/byte-paths.ts";
import type { Edit, Version } from "../../schemas/edits.ts";

// What release 0.1.0 kept in `snapshots/`: a folder for each project, with a git folder, `layout`, `merged` and a folder
// for each agent. Content is in that git folder and in the project's, under `refs/deleg8/FOLDER/`. A version is
// `MODE ID`, or `unsaved SIZE:MTIME` for a file that was too large. A path that ends in a slash is a folder that was.

export interface OldSnapshot {
  tree: string;
  modes: [Path, string][];
  leftOut: [Path, Version][];
}

/** The file `N.turn`. */
export interface OldTurn {
  turn: number;
  /** The git tree before its first write. */
  start: string;
  /** `named` is for the work of a file tool. */
  edits: (Edit & { sure: boolean; named: boolean })[];
  undone?: boolean;
}

/** A line of `N.journal`, the record of a turn that never ended: a snapshot, or the start or the end of a call. */
export interface OldEvent {
  time: number;
  snapshot?: OldSnapshot;
  id?: string;
  own?: boolean;
  /** A file tool has them, and a command does not. Those of a snapshot are small ignored files. */
  sights?: { path: Path; version: Version }[];
}

/** The file `worktree`. */
export interface OldWorktree {
  branch: string;
  /** The pieces that were in the user's files at its start. */
  included: string[];
  layers: { id: string; author: string; edits: Edit[] }[];
  /** The files after the last of `layers`. */
  base: OldSnapshot;
  generated: Path[];
  stage: "created" | "inherited" | "ready" | "removing" | "removed";
}

export function readOld<T>(...path: string[]): T | undefined {
  return JSON.parse(readText(join(...path)) || "null") ?? undefined;
}

/** The turns that ended and were not undone, and those that a crash cut, oldest first. */
export function oldTurns(folder: string): (OldTurn | { turn: number; file: string; events: OldEvent[] })[] {
  const numbers = namesIn(folder).flatMap((name) => /^(\d+)\.(turn|journal)$/.exec(name)?.[1] ?? []);
  return [...new Set(numbers.map(Number))]
    .sort((a, b) => a - b)
    .map((turn) => {
      const file = join(folder, `${turn}.journal`);
      // The crash may have cut the last line short.
      const events = (): OldEvent[] =>
        readFileSync(file, "utf8")
          .split("\n")
          .slice(0, -1)
          .map((line) => JSON.parse(line));
      return readOld<OldTurn>(folder, `${turn}.turn`) ?? { turn, file, events: events() };
    })
    .filter((turn) => !("undone" in turn && turn.undone));
}
