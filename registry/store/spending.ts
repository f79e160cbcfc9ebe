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

/** Each project's usage by the hour and the model. It stays when agents are removed. */
export class SpendingRows extends Rows {
  add(project: string, backend: string, model: string, spent: Spent): void {
    const sql = `INSERT INTO spending VALUES ($project, $hour, $backend, $model, $input, $output, $usd, $unpriced, $cached, $estimated)
         ON CONFLICT DO UPDATE
         SET input = input + $input, output = output + $output, usd = usd + $usd, unpriced = unpriced + $unpriced,
           cached = cached + $cached, estimated = estimated + $estimated`;
    this.run(sql, { project, hour: thisHour(), backend, model, ...spent });
  }

  /** A day that began at midnight would let one night's work spend its cap twice. */
  lastDay(project: string): Spent {
    const sql = `SELECT ${SUMS} FROM spending WHERE project = ? AND hour >= ?`;
    return this.database.query(sql).get(project, thisHour() - 24) as Spent;
  }

  /** From the hour of `since` on, dearest first. Both names are empty for what a store of format 1 or 2 held. */
  byModel(project: string, since: number): (Spent & { backend: string; model: string })[] {
    const sql = `SELECT backend, model, ${SUMS} FROM spending WHERE project = ? AND hour >= ?
                 GROUP BY backend, model ORDER BY total(usd) DESC, total(output) DESC`;
    return this.rows(sql, project, Math.floor(since / HOUR_MS));
  }

  /** From the hour of `since` on, oldest first. A `day` is a local date, such as 2027-01-31. */
  byDay(project: string, since: number): (Spent & { day: string })[] {
    const sql = `SELECT date(hour * 3600, 'unixepoch', 'localtime') AS day, ${SUMS} FROM spending
                 WHERE project = ? AND hour >= ? GROUP BY day ORDER BY day`;
    return this.rows(sql, project, Math.floor(since / HOUR_MS));
  }
}
