/**
 * What is at a path:
 * - `ABSENT`, the empty text;
 * - `MODE ID` for a file or a link, where the id is the one that git would give its bytes;
 * - `MODE` alone for a folder;
 * - `MODE ~STAMP` for what was not read, and is known only by its place on the disk.
 */
export type Version = string;

/** `path` starts at the top of the tree, and holds bytes, one to a character. */
export interface Edit {
  path: string;
  before: Version;
  after: Version;
}

/**
 * `inferred` comes from comparing the tree. `unattributed` is for a file that someone else may have written too.
 * `build` is for a command's write in an output folder, which is listed only if it deleted an earlier file.
 */
export type Author = "known" | "inferred" | "unattributed" | "build";

export interface JournalEntry extends Edit {
  id: number;
  turn: number;
  author: Author;
  /** One of the backend's file tools made it, and not a command. */
  tool?: boolean;
}
