import type { Database } from "bun:sqlite";
import type { Frame } from "../schemas/results.ts";

const BATCH = 200;

export interface Sized {
  frame: Frame;
  /** Characters, as stored. */
  size: number;
}

/** Each agent's transcript: frames numbered from 1. */
export class FrameRows {
  constructor(private readonly database: Database) {}

  /** Gives the frame's size. */
  append(agent: string, turn: number, type: string, body: object): number {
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

  /** The frames after `since`, each read only when it is reached. */
  *after(agent: string, since: number, except: string[] = []): Generator<Sized> {
    const heads = this.database.query<Frame, [string, number]>(
      `SELECT seq, turn, at, type FROM frames WHERE agent = ? AND seq > ? ORDER BY seq LIMIT ${BATCH}`,
    );
    const bodies = this.database.query<{ body: string }, [string, number]>(
      "SELECT body FROM frames WHERE agent = ? AND seq = ?",
    );
    for (let batch = heads.all(agent, since); batch.length; batch = heads.all(agent, batch.at(-1)?.seq ?? 0)) {
      for (const head of batch.filter(({ type }) => !except.includes(type))) {
        const body = bodies.get(agent, head.seq)?.body ?? "{}";
        yield { frame: { ...head, ...JSON.parse(body) }, size: body.length + JSON.stringify(head).length };
      }
    }
  }
}
