import type { Path } from "../git/byte-paths.ts";
import type { WorkEdit } from "../store/worktrees.ts";
import type { TrialFiles } from "./scratch.ts";
import type { Worktree } from "./worktree.ts";

/** An edit that is not wanted, since it is undone or git ignores its file, is kept off the branch or taken off it. */
export interface BranchEdit extends WorkEdit {
  isWanted: boolean;
}

/** An agent's work, ready to land. */
export interface Offer {
  key: string;
  worktree?: Worktree;
  work: BranchEdit[];
  /** The ignored files that the agent wrote, and that stay behind. */
  left: Path[];
}

/** What one agent's work changes, and for a branch the commit that does so. */
export interface Delivered {
  files: string[];
  commit?: string;
  /** It needs packages that only the agent's worktree has. */
  needsInstall?: boolean;
}

/** The user's files or a branch, as they would be with some agents' work. Nothing changes there until `land`. */
export interface Draft {
  /** Puts work on top of what is there. If it refuses, the draft is as it was. `message` is for a commit. */
  add(offer: Offer, message: string): Promise<Delivered>;
  /** The files for the check of the agent with this worktree. Nothing if they are that worktree's very files. */
  combined(worktree: Worktree | undefined): Promise<TrialFiles | undefined>;
  /** The same without any of the added work. */
  alone(worktree: Worktree | undefined): Promise<TrialFiles | undefined>;
  /** The files that the user has saved since a check got them, and whether the added work changes any of those. */
  savedSince(): Promise<{ paths: Path[]; overlaps: boolean }>;
  /** All or nothing. */
  land(): Promise<void>;
}
