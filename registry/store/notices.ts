import type { Notice } from "./records.ts";
import { Rows } from "./rows.ts";

type Row = Omit<Notice, "window"> & Notice["window"];

/** What no caller has been told yet. A newer notice replaces an older one of its kind from the same agent. */
export class NoticeRows extends Rows {
  add(project: string, { agent, window, kind, text }: Omit<Notice, "id">): void {
    const sql = "REPLACE INTO notices (project, agent, pid, host, kind, text) VALUES (?, ?, ?, ?, ?, ?)";
    this.run(sql, project, agent, window.pid, window.host, kind, text);
  }

  of(project: string): Notice[] {
    const sql = "SELECT id, agent, pid, host, kind, text FROM notices WHERE project = ? ORDER BY id";
    return this.rows<Row>(sql, project).map(({ pid, host, ...notice }) => ({ ...notice, window: { pid, host } }));
  }

  delete(notices: Notice[]): void {
    if (notices.length === 0) return;
    const sql = "DELETE FROM notices WHERE id IN (SELECT value FROM json_each(?))";
    this.run(sql, JSON.stringify(notices.map(({ id }) => id)));
  }

  /** With no `kinds`, all of them. */
  deleteAbout(project: string, agent: string, kinds?: Notice["kind"][]): void {
    const sql =
      "DELETE FROM notices WHERE project = ?1 AND agent = ?2 AND (?3 IS NULL OR kind IN (SELECT value FROM json_each(?3)))";
    this.run(sql, project, agent, kinds ? JSON.stringify(kinds) : null);
  }
}
