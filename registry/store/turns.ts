import type { Database } from "bun:sqlite";
import type { TurnRecord } from "./records.ts";

export class TurnRows {
  constructor(private readonly database: Database) {}

  add(turn: Omit<TurnRecord, "id">): TurnRecord {
    const { lastInsertRowid } = this.database
      .query("INSERT INTO turns (agent, call, phase, record) VALUES (?, ?, ?, ?)")
      .run(turn.agent, turn.call, turn.phase, JSON.stringify(turn));
    return { ...turn, id: Number(lastInsertRowid) };
  }

  save({ id, ...turn }: TurnRecord): void {
    this.database
      .query("UPDATE turns SET phase = ?, record = ? WHERE id = ?")
      .run(turn.phase, JSON.stringify(turn), id);
  }

  byId(id: number): TurnRecord | undefined {
    return this.#select("id = ?", id)[0];
  }

  byCall(call: string): TurnRecord | undefined {
    return this.#select("call = ?", call)[0];
  }

  /** Those that have not ended, oldest first. */
  open(): TurnRecord[] {
    return this.#select("phase != 'ended' ORDER BY id");
  }

  #select(where: string, ...values: (string | number)[]): TurnRecord[] {
    return this.database
      .query<{ id: number; record: string }, (string | number)[]>(`SELECT id, record FROM turns WHERE ${where}`)
      .all(...values)
      .map(({ id, record }) => ({ ...JSON.parse(record), id }));
  }
}
