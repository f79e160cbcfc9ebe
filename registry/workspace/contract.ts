/** The names of agents, their locks and their budgets belong to a project. */
export interface Project {
  /** The real path of the checkout's top folder, or of the folder itself outside git. */
  root: string;
  git: boolean;
}

/** Follows what one turn does to the disk. A turn that never calls `writing` costs nothing. */
export interface TurnRecord {
  /**
   * Call before a file tool writes `paths` (absolute, real), or with none before a command runs. Resolves once the
   * tree has been snapshotted, with a function to call when the tool has finished.
   */
  writing(paths?: string[]): Promise<() => void>;
  /** The files that this agent, and not its neighbours or the user, changed, from the top of the working tree. */
  finish(): Promise<string[]>;
}

/** One agent's working tree and the record of its work there. All of it is on disk, so it outlives the daemon. */
export interface Workspace {
  /** The top of the tree that the agent works in: the project's, or its own worktree. */
  readonly root: string;
  readonly cwd: string;
  /** `mayWrite` tells, by path from `root`, whether this agent's commands were able to change a file. */
  beginTurn(turn: number, mayWrite: (path: string) => boolean): TurnRecord;
  /** Closes the record of a turn that a daemon's crash cut, and gives its changed files. */
  recover(turn: number, mayWrite: (path: string) => boolean): Promise<string[]>;
  /** The agent's work that has been neither merged nor undone, as a patch. */
  diff(): Promise<string>;
  /** Takes the agent's work back, all or nothing, and keeps others' later edits. Gives the files. */
  undo(): Promise<string[]>;
  /** Brings a worktree's work into the user's tree, uncommitted, all or nothing. Gives the files. */
  merge(): Promise<string[]>;
  /** Removes the worktree and the snapshots. Gives the branch that holds unmerged work, if there was any. */
  dispose(): Promise<string | undefined>;
}
