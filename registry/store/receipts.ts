import type { Database } from "bun:sqlite";

/** A client tries again as soon as a daemon is back, unless its machine sleeps. */
const KEPT_MS = 24 * 3_600_000;

/** What calls have done, by their ids, so that one that is tried again after a crash does not do it twice. */
export class ReceiptRows {
  constructor(private readonly database: Database) {}

  put(call: string, value: unknown): void {
    this.database.query("DELETE FROM receipts WHERE at < ?").run(Date.now() - KEPT_MS);
    this.database.query("REPLACE INTO receipts VALUES (?, ?, ?)").run(call, Date.now(), JSON.stringify(value));
  }

  /** An agent's record and turns are the receipts of `spawn` and `send`. These take their place when it is removed. */
  keepCallsOf(agent: string): void {
    this.database
      .query(
        `REPLACE INTO receipts SELECT call, ?2, 'true' FROM
           (SELECT call FROM turns WHERE agent = ?1 UNION SELECT record ->> 'call' FROM agents WHERE key = ?1)`,
      )
      .run(agent, Date.now());
  }

  get<Value>(call: string): Value | undefined {
    const row = this.database.query<{ value: string }, [string]>("SELECT value FROM receipts WHERE call = ?").get(call);
    return row ? JSON.parse(row.value) : undefined;
  }
}
