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
    return this.#select("project = ? AND NOT mentioned", project);
  }

  /** Includes the failures and questions that were only mentioned beside another result. */
  unreported(project: string): Notice[] {
    return this.#select("project = ?", project);
  }

  /** None of them is mentioned again, but a failure or a question stays until a result has shown its agent. */
  markMentioned(notices: Notice[]): void {
    const stays = ({ kind }: Notice): boolean => kind === "failed" || kind === "blocked";
    this.#change("UPDATE notices SET mentioned = 1", notices.filter(stays));
    this.delete(notices.filter((notice) => !stays(notice)));
  }

  delete(notices: Notice[]): void {
    this.#change("DELETE FROM notices", notices);
  }

  /** With no `kinds`, all of them. */
  deleteAbout(project: string, agent: string, kinds?: Notice["kind"][]): void {
    const sql =
      "DELETE FROM notices WHERE project = ?1 AND agent = ?2 AND (?3 IS NULL OR kind IN (SELECT value FROM json_each(?3)))";
    this.run(sql, project, agent, kinds ? JSON.stringify(kinds) : null);
  }

  #change(statement: string, notices: Notice[]): void {
    if (notices.length === 0) return;
    this.run(`${statement} WHERE id IN (SELECT value FROM json_each(?))`, JSON.stringify(notices.map(({ id }) => id)));
  }

  #select(where: string, project: string): Notice[] {
    const sql = `SELECT id, agent, pid, host, kind, text FROM notices WHERE ${where} ORDER BY id`;
    return this.rows<Row>(sql, project).map(({ pid, host, ...notice }) => ({ ...notice, window: { pid, host } }));
  }
}
