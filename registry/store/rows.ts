import type { Changes, Database, SQLQueryBindings as Value } from "bun:sqlite";

/** The ways to ask that the store's tables share. The database prepares each statement only once. */
export class Rows {
  constructor(protected readonly database: Database) {}

  protected run(sql: string, ...values: Value[]): Changes {
    return this.database.query(sql).run(...values);
  }

  protected rows<Row>(sql: string, ...values: Value[]): Row[] {
    return this.database.query<Row, Value[]>(sql).all(...values);
  }

  /** For a query of one column. */
  protected column<Cell = string>(sql: string, ...values: Value[]): Cell[] {
    const rows = this.database.query(sql).values(...values);
    return rows.map(([cell]) => cell as Cell);
  }

  /** For a query of one column that holds JSON. */
  protected parsed<Stored>(sql: string, ...values: Value[]): Stored[] {
    return this.column(sql, ...values).map((json) => JSON.parse(json));
  }
}
