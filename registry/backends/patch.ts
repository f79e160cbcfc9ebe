const HEADER = /^\s*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)$/s;

/** The files that a patch in the format of `apply_patch` adds, changes, moves or deletes, as it names them. */
export function patchedFiles(patch: string): string[] {
  return patch.split("\n").flatMap((line) => HEADER.exec(line)?.[1]?.trim() ?? []);
}
