import type { Spent } from "./records.ts";
import { Rows } from "./rows.ts";

/** Adds up the columns of a `Spent`. */
export const SUMS: string = ["input", "output", "cached", "usd", "estimated", "unpriced"]
  .map((column) => `total(${column}) AS ${column}`)
  .join();

const HOUR_MS = 3_600_000;
const thisHour = (): number => Math.floor(Date.now() / HOUR_MS);

/** When the oldest hour that counts stops counting. */
export const nextHour = (): number => (thisHour() + 1) * HOUR_MS;

/** Each project's usage by the hour. It stays when agents are removed. */
export class SpendingRows extends Rows {
  add(project: string, spent: Spent): void {
    const sql = `INSERT INTO spending VALUES ($project, $hour, $input, $output, $usd, $unpriced, $cached, $estimated)
         ON CONFLICT DO UPDATE
         SET input = input + $input, output = output + $output, usd = usd + $usd, unpriced = unpriced + $unpriced,
           cached = cached + $cached, estimated = estimated + $estimated`;
    this.run(sql, { project, hour: thisHour(), ...spent });
  }

  /** A day that began at midnight would let one night's work spend its cap twice. */
  lastDay(project: string): Spent {
    const sql = `SELECT ${SUMS} FROM spending WHERE project = ? AND hour >= ?`;
    return this.database.query(sql).get(project, thisHour() - 24) as Spent;
  }
}
