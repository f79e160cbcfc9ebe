// The headers of a patch in the format of `apply_patch`, which Codex, OpenCode and omp all take.

const HEADER = /^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)$/s;
const MOVE = /^[ \t]*\*\*\* Move to:/gm;

/** The files that a patch adds, changes, moves or deletes, as it names them. */
export function patchedFiles(patch: string): string[] {
  return patch.split("\n").flatMap((line) => HEADER.exec(line)?.[1]?.trim() ?? []);
}

/** How many files it moves. */
export function movesIn(patch: string): number {
  return patch.match(MOVE)?.length ?? 0;
}
