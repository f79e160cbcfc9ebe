import type { Edit, JournalEntry, Version } from "../schemas/edits.ts";
import { Rows } from "./rows.ts";

// These are stored as JSON: a change to one is a change of the store's format, and needs a migration.

/** The user's files as a worktree took them. */
export interface Base {
  /** Names the kept list of the files and their versions. */
  listing: Version;
  /** The user's HEAD. Empty before the first commit. */
  commit: string;
  /** Empty on a detached HEAD. */
  branch: string;
  /** The paths that `commit` lacks or has otherwise. */
  uncommitted: string[];
  /** The number of the last piece that had been merged, which tells the pieces that these files hold. */
  merged: number;
  at: number;
}

/** Stands as the author of the edits that a sync has brought from a branch. */
export const FROM_BRANCH = "branch";

/** An edit that a worktree has on top of its base. */
export interface WorkEdit extends Edit {
  /** The key of the agent that made it. */
  author: string;
  /** It has reached the user's files once all of these have. What the set-up did has none, and stays in the worktree. */
  pieces: string[];
  /** If it left conflict markers: the edits that did not apply. */
  tried?: WorkEdit[];
}

/** What an agent did between two moments at which its work was merged, committed or handed on. */
export interface Piece {
  id: string;
  /** The last turn that it holds. */
  turn: number;
  paths: string[];
}

export interface DependencyCopy {
  copiedAt: number;
  /** Of the user's dependencies that it was made from. */
  fingerprint?: string;
  /** It is put away, and comes back from the spare copy of this name. */
  spare?: string;
}

export interface WorktreeRecord {
  key: string;
  /** While `removing`, the work is safe and the files may be half gone. */
  stage: "created" | "inherited" | "ready" | "removing" | "removed";
  /** Its files are written when they are first needed. */
  isEmpty?: boolean;
  /** The checkout that its git folder borrows from. */
  project: string;
  /** The keys of the agents that it comes after. */
  after: string[];
  base: Base;
  /** Each continues the one before it at its path. What differs from the result is the agent's newest work. */
  edits: WorkEdit[];
  /** Merged edits that have become part of the base and that the user has not committed. A branch needs them. */
  absorbed: WorkEdit[];
  pieces: Piece[];
  /** The id of the last entry of its journal that the edits take in. */
  lastEntry: number;
  /** When its set-up ended. An ignored file that has changed since is the agent's. */
  readyAt?: number;
  /** Its copies of the user's dependencies, by path. */
  dependencies?: Record<string, DependencyCopy>;
  /** The dependencies that release 0.2.0 made of hard links to the user's, until they have been made copies. */
  linked?: string[];
  /** The HEAD of its git folder has yet to follow the base and the other agents' edits. */
  staleHead: boolean;
  /** When its work last reached the user's files. */
  mergedAt?: number;
  /** Work that has reached them came with other dependencies, which stayed in the worktree. */
  needsInstall?: true;
  /** Its last merge was refused, and a sync is the way out. */
  isRefused?: boolean;
  /** A branch's commit whose files it is to have, merged with a pull request's `base` if that is given. */
  fromBranch?: { branch: string; tip: string; base?: string; isSynced: boolean };
  /** The branch that holds the work of a removed agent. */
  keptOn?: string;
  /** The branches that hold its stashes and side branches. */
  sideBranches?: string[];
}

export class WorktreeRows extends Rows {
  get(key: string): WorktreeRecord | undefined {
    return this.parsed<WorktreeRecord>("SELECT record FROM worktrees WHERE key = ?", key)[0];
  }

  save(record: WorktreeRecord): void {
    this.run("REPLACE INTO worktrees VALUES (?, ?, ?)", record.key, record.stage, JSON.stringify(record));
  }

  update(key: string, change: Partial<WorktreeRecord>): void {
    this.run("UPDATE worktrees SET record = json_patch(record, ?) WHERE key = ?", JSON.stringify(change), key);
  }

  /** The keys of a checkout's worktrees whose work has reached the user's files since this time, in that order. */
  mergedSince(project: string, time: number): string[] {
    const sql = `SELECT key FROM worktrees WHERE stage = 'ready' AND record ->> 'mergedAt' >= ? AND record ->> 'project' = ?
                 ORDER BY record ->> 'mergedAt'`;
    return this.column(sql, time, project);
  }

  /**
   * Marks a removed worktree's record as expired, deletes the expired records and gives their keys. None is deleted
   * while a new worktree waits for its first turn, since it may come after one of them and need its edits.
   */
  expire(key: string): string[] {
    this.run("UPDATE worktrees SET stage = 'expired' WHERE key = ?", key);
    const gone = this.column(
      `DELETE FROM worktrees WHERE stage = 'expired' AND NOT EXISTS (SELECT 1 FROM worktrees WHERE stage = 'created')
       RETURNING key`,
    );
    this.run("DELETE FROM committed WHERE agent = ?", key);
    if (gone.length > 0) {
      this.database.run("DELETE FROM merged WHERE NOT EXISTS (SELECT 1 FROM worktrees WHERE instr(record, piece))");
    }
    return gone;
  }

  /** Whether a worktree has put dependencies away, and needs this spare copy to get them back. */
  needsSpare(name: string): boolean {
    const sql = "SELECT 1 FROM worktrees WHERE stage = 'ready' AND instr(record, ?) LIMIT 1";
    return this.column(sql, name).length > 0;
  }

  /** Has the holder `to` pin all that `from` does. */
  copyPins(from: string, to: string): void {
    this.run("INSERT OR IGNORE INTO pins SELECT ?, version FROM pins WHERE agent = ?", to, from);
  }

  /** Numbers these pieces, in order, as having reached the user's files. */
  markMerged(pieces: Iterable<string>): void {
    this.run("INSERT OR IGNORE INTO merged (piece) SELECT value FROM json_each(?)", JSON.stringify([...pieces]));
  }

  /** The number of the last piece that was merged: of all, or of these. */
  lastMerged(pieces?: string[]): number {
    const sql =
      "SELECT coalesce(max(number), 0) FROM merged WHERE ?1 = 'null' OR piece IN (SELECT value FROM json_each(?1))";
    return Number(this.column(sql, JSON.stringify(pieces ?? null))[0]);
  }

  mergedAmong(pieces: Iterable<string>, last: number = Number.MAX_SAFE_INTEGER): Set<string> {
    const sql = "SELECT piece FROM merged WHERE piece IN (SELECT value FROM json_each(?)) AND number <= ?";
    return new Set(this.column(sql, JSON.stringify([...pieces]), last));
  }

  markCommitted(agent: string, pieces: Iterable<string>, commit: string, branch: string): void {
    const sql = "INSERT OR IGNORE INTO committed SELECT value, ?, ?, ? FROM json_each(?)";
    this.run(sql, commit, branch, agent, JSON.stringify([...pieces]));
  }

  /** The entries of an agent's journal that `undo` has taken back, oldest first. A branch may still hold them. */
  undoneEntries(agent: string): JournalEntry[] {
    const sql =
      "SELECT id, turn, path, before, after, author FROM edits WHERE agent = ? AND undo IS NOT NULL ORDER BY id";
    return this.rows(sql, agent);
  }

  /** For each commit that was made on a branch of this name, the key of the agent whose work it is. */
  committersOn(branch: string): Map<string, string> {
    const rows = this.rows<{ id: string; agent: string }>("SELECT id, agent FROM committed WHERE branch = ?", branch);
    return new Map(rows.map(({ id, agent }) => [id, agent]));
  }

  /** The commits that were made of any of these pieces. A branch may have lost them since. */
  commitsOf(pieces: Iterable<string>): { piece: string; id: string; branch: string }[] {
    const sql = "SELECT piece, id, branch FROM committed WHERE piece IN (SELECT value FROM json_each(?))";
    return this.rows(sql, JSON.stringify([...pieces]));
  }
}
