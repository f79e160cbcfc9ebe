import type { TurnRecord } from "./records.ts";
import { Rows } from "./rows.ts";

export class TurnRows extends Rows {
  add(turn: Omit<TurnRecord, "id">): TurnRecord {
    const sql = "INSERT INTO turns (agent, call, phase, record) VALUES (?, ?, ?, ?)";
    const { lastInsertRowid } = this.run(sql, turn.agent, turn.call, turn.phase, JSON.stringify(turn));
    return { ...turn, id: Number(lastInsertRowid) };
  }

  save({ id, ...turn }: TurnRecord): void {
    this.run("UPDATE turns SET phase = ?, record = ? WHERE id = ?", turn.phase, JSON.stringify(turn), id);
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
    const rows = this.rows<{ id: number; record: string }>(`SELECT id, record FROM turns WHERE ${where}`, ...values);
    return rows.map(({ id, record }) => ({ ...JSON.parse(record), id }));
  }
}
