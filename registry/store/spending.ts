import type { Database } from "bun:sqlite";
import type { Spent } from "./records.ts";

const TODAY = "date('now', 'localtime')";

/** Each project's usage by day. It stays when agents are removed. */
export class SpendingRows {
  constructor(private readonly database: Database) {}

  add(project: string, spent: Spent): void {
    this.database
      .query(
        `INSERT INTO spending VALUES ($project, ${TODAY}, $input, $output, $usd, $unpriced) ON CONFLICT DO UPDATE
         SET input = input + $input, output = output + $output, usd = usd + $usd, unpriced = unpriced + $unpriced`,
      )
      .run({ project, ...spent });
  }

  today(project: string): Spent | undefined {
    const sql = `SELECT input, output, usd, unpriced FROM spending WHERE project = ? AND day = ${TODAY}`;
    return this.database.query<Spent, [string]>(sql).get(project) ?? undefined;
  }
}
