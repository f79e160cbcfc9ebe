import type { Database } from "bun:sqlite";

/** Which folder each project was last seen to be, so that one which is renamed can be told from a new one. */
export class ProjectRows {
  constructor(private readonly database: Database) {}

  rootOf(identity: string): string | undefined {
    return this.database.query<{ root: string }, [string]>("SELECT root FROM projects WHERE identity = ?").get(identity)
      ?.root;
  }

  put(root: string, identity: string): void {
    this.database.query("DELETE FROM projects WHERE identity = ?").run(identity);
    this.database.query("REPLACE INTO projects VALUES (?, ?)").run(root, identity);
  }

  /** Renames a project in every table. `move` changes the paths in an agent's record. */
  rename(from: string, to: string, move: (json: string) => string): void {
    for (const table of ["agents", "removed", "notices", "spending", "batches"]) {
      this.database.query(`UPDATE OR IGNORE ${table} SET project = ? WHERE project = ?`).run(to, from);
    }
    for (const table of ["agents", "removed"]) {
      const sql = `SELECT key, record FROM ${table} WHERE project != ? AND instr(record, ?)`;
      const rows = this.database
        .query<{ key: string; record: string }, string[]>(sql)
        .all(from, JSON.stringify(from).slice(0, -1));
      for (const { key, record } of rows)
        this.database.query(`UPDATE ${table} SET record = ? WHERE key = ?`).run(move(record), key);
    }
    for (const table of ["snapshots", "comparisons"]) {
      this.database.query(`UPDATE OR REPLACE ${table} SET root = ? WHERE root = ?`).run(to, from);
    }
    this.database
      .query("UPDATE undos SET edits = replace(edits, json_quote(?) || ':', json_quote(?) || ':')")
      .run(from, to);
  }
}
