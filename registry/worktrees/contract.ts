/** Paths from the top of the working tree. */
export interface Changes {
  /** Changed by this agent, and not by its neighbours or the user. */
  changed: string[];
  /** Changed while this agent's commands ran, but possibly by someone else. */
  unattributed: string[];
}

/**
 * Whether an agent's commands were able to change a file, by its path from the top of the tree. `perhaps` is for a
 * file that appeared outside their scope, which is as likely to be the user's.
 */
export type MayWrite = (path: string) => boolean | "perhaps";

/** Follows what one turn does to the disk. A turn that never calls `writing` costs nothing. */
export interface TurnRecord {
  /**
   * Call before a file tool writes `paths` (absolute, real), or with none before a command runs. Resolves once the
   * tree has been snapshotted, with a function to call when the tool has finished. `aims` are the files that a
   * command plainly writes, which tell its work from that of a neighbour's command.
   */
  writing(paths?: string[], aims?: string[]): Promise<() => void>;
  finish(): Promise<Changes>;
}

/** One agent's working tree and the record of its work there. All of it is on disk, so it outlives the daemon. */
export interface Workspace {
  /** The top of the tree that the agent works in: the project's, or its own worktree. */
  readonly root: string;
  readonly cwd: string;
  /** Called once, at `spawn`. Fixes the files that a worktree starts from. Leaves nothing behind if it rejects. */
  create(): Promise<void>;
  /**
   * Called before each turn; does its work once. Makes a worktree ready: brings in the code of the agents that this
   * one comes `after`, copies the ignored files that match `copy`, and runs `setup`.
   */
  prepare(steps: { after: Workspace[]; copy: string[]; setup?: string }, signal: AbortSignal): Promise<void>;
  beginTurn(turn: number, mayWrite: MayWrite): TurnRecord;
  /** Closes the record of a turn that a daemon's crash cut, and gives its changed files. */
  recover(turn: number, mayWrite: MayWrite): Promise<Changes>;
  /** The agent's work that has been neither merged nor undone, as a patch. It takes in a running turn. */
  diff(): Promise<string>;
  /**
   * Puts back the files of the last turn that changed any and has not been undone, all or nothing. Refuses, by name,
   * files that someone has changed since. Work that was merged is taken out of the user's tree too. Gives the files.
   */
  undo(): Promise<string[]>;
  /** Brings a worktree's work into the user's tree, uncommitted, all or nothing. Gives the files. */
  merge(): Promise<string[]>;
  /** Removes the worktree and the snapshots. Gives the branch that holds any unmerged work, also when repeated. */
  dispose(): Promise<string | undefined>;
}
