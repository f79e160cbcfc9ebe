import { Rows } from "./rows.ts";

/** A script that names its calls may be run again long after it was killed. */
const KEPT_MS = 30 * 24 * 3_600_000;

/** What calls have done, by their ids, so that one that is tried again after a crash does not do it twice. */
export class ReceiptRows extends Rows {
  put(call: string, value: unknown): void {
    this.run("DELETE FROM receipts WHERE at < ?", Date.now() - KEPT_MS);
    this.run("REPLACE INTO receipts VALUES (?, ?, ?)", call, Date.now(), JSON.stringify(value));
  }

  /** An agent's record and turns are the receipts of `spawn` and `send`. These take their place when it is removed. */
  keepCallsOf(agent: string): void {
    const sql = `REPLACE INTO receipts SELECT call, ?2, 'true' FROM
           (SELECT call FROM turns WHERE agent = ?1 UNION SELECT record ->> 'call' FROM agents WHERE key = ?1)`;
    this.run(sql, agent, Date.now());
  }

  delete(call: string): void {
    this.run("DELETE FROM receipts WHERE call = ?", call);
  }

  get<Value>(call: string): Value | undefined {
    return this.parsed<Value>("SELECT value FROM receipts WHERE call = ?", call)[0];
  }
}
