import { Rows } from "./rows.ts";

/** Which folder each project was last seen to be, so that one which is renamed can be told from a new one. */
export class ProjectRows extends Rows {
  rootOf(identity: string): string | undefined {
    return this.column("SELECT root FROM projects WHERE identity = ?", identity)[0];
  }

  put(root: string, identity: string): void {
    this.run("DELETE FROM projects WHERE identity = ?", identity);
    this.run("REPLACE INTO projects VALUES (?, ?)", root, identity);
  }

  /** Renames a project in every table. `move` changes the paths in an agent's record. */
  rename(from: string, to: string, move: (json: string) => string): void {
    for (const table of ["agents", "removed", "notices", "spending", "batches", "predecessors", "pull_requests"]) {
      this.run(`UPDATE OR IGNORE ${table} SET project = ? WHERE project = ?`, to, from);
    }
    for (const table of ["agents", "removed"]) {
      const sql = `SELECT key, record FROM ${table} WHERE project != ? AND instr(record, ?)`;
      const rows = this.rows<{ key: string; record: string }>(sql, from, JSON.stringify(from).slice(0, -1));
      for (const { key, record } of rows) this.run(`UPDATE ${table} SET record = ? WHERE key = ?`, move(record), key);
    }
    for (const table of ["snapshots", "comparisons"]) {
      this.run(`UPDATE OR REPLACE ${table} SET root = ? WHERE root = ?`, to, from);
    }
    this.run("UPDATE undos SET edits = replace(edits, json_quote(?) || ':', json_quote(?) || ':')", from, to);
  }
}
