import type { Database } from "bun:sqlite";
import type { Notice } from "./records.ts";

type Row = Omit<Notice, "window"> & Notice["window"];

/** What no caller has been told yet. A newer notice replaces an older one of its kind from the same agent. */
export class NoticeRows {
  constructor(private readonly database: Database) {}

  add(project: string, { agent, window, kind, text }: Omit<Notice, "id">): void {
    this.database
      .query("REPLACE INTO notices (project, agent, pid, host, kind, text) VALUES (?, ?, ?, ?, ?, ?)")
      .run(project, agent, window.pid, window.host, kind, text);
  }

  of(project: string): Notice[] {
    return this.database
      .query<Row, [string]>("SELECT id, agent, pid, host, kind, text FROM notices WHERE project = ? ORDER BY id")
      .all(project)
      .map(({ pid, host, ...notice }) => ({ ...notice, window: { pid, host } }));
  }

  delete(notices: Notice[]): void {
    if (notices.length === 0) return;
    this.database
      .query("DELETE FROM notices WHERE id IN (SELECT value FROM json_each(?))")
      .run(JSON.stringify(notices.map(({ id }) => id)));
  }

  /** With no `kinds`, all of them. */
  deleteAbout(project: string, agent: string, kinds?: Notice["kind"][]): void {
    this.database
      .query(
        "DELETE FROM notices WHERE project = ?1 AND agent = ?2 AND (?3 IS NULL OR kind IN (SELECT value FROM json_each(?3)))",
      )
      .run(project, agent, kinds ? JSON.stringify(kinds) : null);
  }
}
