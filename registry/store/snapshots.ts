import type { Version } from "../schemas/edits.ts";
import { Rows } from "./rows.ts";

/** A file as it was last seen. While its stamp is the same, it need not be read again. */
export interface Seen {
  stamp: string;
  version: Version;
}

/** What comparison needs after a crash: each tree as it was last seen, and whose commands were running in it. */
export class SnapshotRows extends Rows {
  of(root: string): Map<string, Seen> {
    const sql = "SELECT path, stamp, version FROM snapshots WHERE root = ?";
    const rows = this.rows<Seen & { path: string }>(sql, root);
    return new Map(rows.map(({ path, ...seen }) => [path, seen]));
  }

  has(root: string, path: string): boolean {
    return this.database.query("SELECT 1 FROM snapshots WHERE root = ? AND path = ?").get(root, path) !== null;
  }

  put(root: string, path: string, seen: Seen | undefined): void {
    if (!seen) this.run("DELETE FROM snapshots WHERE root = ? AND path = ?", root, path);
    else this.run("REPLACE INTO snapshots VALUES (?, ?, ?, ?)", root, path, seen.stamp, seen.version);
  }

  /** An agent counts as using a tree's snapshot from its first command until it is removed. */
  use(agent: string, root: string, running: boolean): void {
    this.run("REPLACE INTO comparisons VALUES (?, ?, ?)", agent, root, running);
  }

  wasRunning(agent: string): boolean {
    return this.database.query("SELECT 1 FROM comparisons WHERE agent = ? AND running").get(agent) !== null;
  }

  isUsedBy(agent: string): boolean {
    return this.database.query("SELECT 1 FROM comparisons WHERE agent = ?").get(agent) !== null;
  }

  isUsed(root: string): boolean {
    return this.database.query("SELECT 1 FROM comparisons WHERE root = ?").get(root) !== null;
  }

  /** A snapshot goes with the last agent that used it. */
  leave(agent: string): void {
    if (this.run("DELETE FROM comparisons WHERE agent = ?", agent).changes === 0) return;
    this.database.run("DELETE FROM snapshots WHERE root NOT IN (SELECT root FROM comparisons)");
  }
}
