import type { Database } from "bun:sqlite";
import type { Version } from "../schemas/edits.ts";

/** A file as it was last seen. While its stamp is the same, it need not be read again. */
export interface Seen {
  stamp: string;
  version: Version;
}

/** What comparison needs after a crash: each tree as it was last seen, and whose commands were running in it. */
export class SnapshotRows {
  constructor(private readonly database: Database) {}

  of(root: string): Map<string, Seen> {
    const sql = "SELECT path, stamp, version FROM snapshots WHERE root = ?";
    const rows = this.database.query<Seen & { path: string }, [string]>(sql).all(root);
    return new Map(rows.map(({ path, ...seen }) => [path, seen]));
  }

  put(root: string, path: string, seen: Seen | undefined): void {
    if (!seen) this.database.query("DELETE FROM snapshots WHERE root = ? AND path = ?").run(root, path);
    else this.database.query("REPLACE INTO snapshots VALUES (?, ?, ?, ?)").run(root, path, seen.stamp, seen.version);
  }

  /** An agent counts as using a tree's snapshot from its first command until it is removed. */
  use(agent: string, root: string, running: boolean): void {
    this.database.query("REPLACE INTO comparisons VALUES (?, ?, ?)").run(agent, root, running);
  }

  wasRunning(agent: string): boolean {
    return this.database.query("SELECT 1 FROM comparisons WHERE agent = ? AND running").get(agent) !== null;
  }

  isUsed(root: string): boolean {
    return this.database.query("SELECT 1 FROM comparisons WHERE root = ?").get(root) !== null;
  }

  /** A snapshot goes with the last agent that used it. */
  leave(agent: string): void {
    if (this.database.query("DELETE FROM comparisons WHERE agent = ?").run(agent).changes === 0) return;
    this.database.run("DELETE FROM snapshots WHERE root NOT IN (SELECT root FROM comparisons)");
  }
}
