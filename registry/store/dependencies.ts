import { Rows } from "./rows.ts";

/** An agent that others come `after`. It may be removed before they start, so all that they need of it is here. */
export interface Predecessor {
  key: string;
  name: string;
  /** The root of the project that it works in. */
  project: string;
  worktree: 0 | 1;
  /** What it reported, once it has completed. */
  report: string | null;
}

/**
 * Who comes after whom. The agents of one `spawn` share one list of predecessors, so a batch after a batch takes a row
 * for each agent, not for each pair. A list is deleted with its last dependant.
 */
export class DependencyRows extends Rows {
  add(list: string, dependants: string[], predecessors: Omit<Predecessor, "report">[]): void {
    if (predecessors.length === 0) return;
    for (const key of dependants) this.run("INSERT INTO dependants VALUES (?, ?)", key, list);
    for (const { key, name, project, worktree } of predecessors)
      this.run("INSERT INTO predecessors VALUES (?, ?, ?, ?, ?, NULL)", list, key, name, project, worktree);
  }

  listOf(dependant: string): string | undefined {
    return this.column("SELECT list FROM dependants WHERE agent = ?", dependant)[0];
  }

  /** In the order in which `after` named them. */
  predecessorsOf(dependant: string): Predecessor[] {
    const sql = `SELECT key, name, project, worktree, report FROM dependants JOIN predecessors USING (list)
         WHERE agent = ? ORDER BY predecessors.rowid`;
    return this.rows(sql, dependant);
  }

  /** The predecessors that have not completed. */
  pending(list: string): { key: string; name: string }[] {
    return this.rows("SELECT key, name FROM predecessors WHERE list = ? AND report IS NULL ORDER BY rowid", list);
  }

  size(list: string): number {
    return Number(this.column("SELECT count(*) FROM predecessors WHERE list = ?", list)[0]);
  }

  dependantNames(list: string): string[] {
    return this.column("SELECT name FROM dependants JOIN agents ON key = agent WHERE list = ?", list);
  }

  saveReport(list: string, key: string, report: string): void {
    this.run("UPDATE predecessors SET report = ? WHERE list = ? AND key = ?", report, list, key);
  }

  /** The agent no longer comes after any other. */
  release(dependant: string): void {
    this.run("DELETE FROM dependants WHERE agent = ?", dependant);
  }
}
