import type { AgentRecord } from "./records.ts";
import { Rows } from "./rows.ts";

/** The agents that have been removed, for as long as their journals are kept. */
export class RemovedRows extends Rows {
  add(record: AgentRecord, expires: number): void {
    const sql = "REPLACE INTO removed VALUES (?, ?, ?, ?, ?, ?)";
    this.run(sql, record.key, record.project, record.name, Date.now(), expires, JSON.stringify(record));
  }

  /** The last one that had this name. */
  byName(project: string, name: string): AgentRecord | undefined {
    return this.#select(
      "project = ? AND name = ? AND expires > ? ORDER BY at DESC LIMIT 1",
      project,
      name,
      Date.now(),
    )[0];
  }

  /** Those removed last come first. */
  of(project: string): AgentRecord[] {
    return this.#select("project = ? AND expires > ? ORDER BY at DESC", project, Date.now());
  }

  /** The agents of the last batch that had this name. Their calls' ids start with the batch's own. */
  ofBatch(project: string, name: string): AgentRecord[] {
    const where = "project = ? AND expires > ? AND record ->> '$.spec.batch' = ? ORDER BY at DESC";
    const records = this.#select(where, project, Date.now(), name);
    const spawnOf = ({ call, key }: AgentRecord): string => call.replace(key, "");
    return records.filter((record) => spawnOf(record) === spawnOf(records[0] ?? record));
  }

  expired(): AgentRecord[] {
    return this.#select("expires <= ?", Date.now());
  }

  keepFor(project: string, ms: number): void {
    this.run("UPDATE removed SET expires = at + ? WHERE project = ? AND expires > 0", ms, project);
  }

  delete(key: string): void {
    this.run("DELETE FROM removed WHERE key = ?", key);
  }

  #select(where: string, ...values: (string | number)[]): AgentRecord[] {
    return this.parsed(`SELECT record FROM removed WHERE ${where}`, ...values);
  }
}
