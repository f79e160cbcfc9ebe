import type { Database } from "bun:sqlite";
import { setImmediate } from "node:timers/promises";
import type { TimelineEvent } from "../schemas/page.ts";
import type { Frame, FrameBody } from "../schemas/results.ts";

const BATCH = 200;

interface Sized {
  frame: Frame;
  /** Characters, as stored. */
  size: number;
}

/** Each agent's transcript: frames numbered from 1. */
export class FrameRows {
  constructor(private readonly database: Database) {}

  /** Gives the frame's size. */
  append(agent: string, turn: number, { type, ...body }: FrameBody): number {
    const json = JSON.stringify(body);
    this.database
      .query("INSERT INTO frames SELECT ?1, coalesce(max(seq), 0) + 1, ?2, ?3, ?4, ?5 FROM frames WHERE agent = ?1")
      .run(agent, turn, Date.now(), type, json);
    return json.length;
  }

  last(agent: string): { seq: number; turn: number } {
    const sql = "SELECT seq, turn FROM frames WHERE agent = ? ORDER BY seq DESC LIMIT 1";
    return this.database.query<{ seq: number; turn: number }, [string]>(sql).get(agent) ?? { seq: 0, turn: 0 };
  }

  /** The frames after `since`, each read only when it is reached. Other calls go on between batches. */
  async *after(agent: string, since: number, except: string[] = []): AsyncGenerator<Sized> {
    const heads = this.database.query<Frame, [string, number]>(
      `SELECT seq, turn, at, type FROM frames WHERE agent = ? AND seq > ? ORDER BY seq LIMIT ${BATCH}`,
    );
    for (let batch = heads.all(agent, since); batch.length; batch = heads.all(agent, batch.at(-1)?.seq ?? 0)) {
      for (const head of batch.filter(({ type }) => !except.includes(type))) yield this.#whole(agent, head);
      if (batch.length === BATCH) await setImmediate();
    }
  }

  /** The last message among the frames after `since`, as far as it came. */
  lastReply(agent: string, since: number): string {
    const newest = (where: string): string =>
      `coalesce((SELECT seq FROM frames WHERE agent = ?1 AND seq > ?2 AND ${where} ORDER BY seq DESC LIMIT 1), ?2)`;
    const lastPiece = newest("type IN ('text', 'restart')");
    const start = newest(`type IN ('prompt', 'tool_call', 'check', 'fallback', 'restart') AND seq <= ${lastPiece}`);
    const sql = `SELECT body FROM frames WHERE agent = ?1 AND seq > ${start} AND type = 'text' ORDER BY seq`;
    const rows = this.database.query<{ body: string }, [string, number]>(sql).all(agent, since);
    return rows.map(({ body }) => JSON.parse(body).text).join("");
  }

  /** Deletes an agent's frames and gives their space back, while other calls go on. */
  async clear(agent: string): Promise<void> {
    const oldest = this.database.query(
      `DELETE FROM frames WHERE rowid IN (SELECT rowid FROM frames WHERE agent = ? ORDER BY seq LIMIT ${5 * BATCH})`,
    );
    while (oldest.run(agent).changes) {
      this.database.run("PRAGMA incremental_vacuum");
      await setImmediate();
    }
  }

  /** One batch of the frames between the two, newest first, each read only when it is reached. */
  *backwards(agent: string, after: number, before: number): Generator<Sized> {
    const heads = this.database.query<Frame, [string, number, number]>(
      `SELECT seq, turn, at, type FROM frames WHERE agent = ? AND seq > ? AND seq < ? ORDER BY seq DESC LIMIT ${BATCH}`,
    );
    for (const head of heads.all(agent, after, before)) yield this.#whole(agent, head);
  }

  /** A project's newest events from the time `since` on, oldest first. The list of types is that of the index. */
  events(project: string, since: number, most: number): TimelineEvent[] {
    const rows = this.database.query<TimelineEvent & { fields: string }, [number, string, number]>(
      `SELECT key, seq, at, type,
         CASE type WHEN 'lock' THEN body WHEN 'end' THEN json_object('outcome', body ->> 'outcome') ELSE '{}' END AS fields
       FROM frames CROSS JOIN agents ON key = agent
       WHERE type IN ('prompt', 'quota', 'end', 'lock') AND at >= ? AND project = ? AND owner IS NULL
       ORDER BY at DESC LIMIT ?`,
    );
    const events = rows.all(since, project, most).map(({ fields, ...head }) => ({ ...head, ...JSON.parse(fields) }));
    return events.sort((a, b) => a.at - b.at || a.seq - b.seq);
  }

  #whole(agent: string, head: Frame): Sized {
    const sql = "SELECT body FROM frames WHERE agent = ? AND seq = ?";
    const body = this.database.query<{ body: string }, [string, number]>(sql).get(agent, head.seq)?.body ?? "{}";
    return { frame: { ...head, ...JSON.parse(body) }, size: body.length + JSON.stringify(head).length };
  }
}
