import { Database } from "bun:sqlite";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { MIGRATIONS } from "../../../registry/store/format.ts";

// Writes the dump of the newest format by migrating the one before it. Run it whenever that migration changes.

const version = MIGRATIONS.length;
const fileOf = (format) => join(import.meta.dir, `format-${format}.sql`);
const database = new Database(":memory:");
database.run(readFileSync(fileOf(version - 1), "utf8"));
database.run(MIGRATIONS.at(-1));

function inserts(table) {
  const columns = database.query(`SELECT name FROM pragma_table_info('${table}')`).values();
  const quoted = columns.map(([name]) => `quote("${name}")`);
  const rows = database.query(`SELECT ${quoted} FROM "${table}"`).values();
  return rows.map((values) => `INSERT INTO "${table}" VALUES(${values})`);
}

const schema = database.query("SELECT type, name, sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%'").all();
const statements = [
  "PRAGMA journal_mode = WAL",
  `PRAGMA user_version = ${version}`,
  "BEGIN TRANSACTION",
  ...schema.flatMap(({ type, name, sql }) => [sql, ...(type === "table" ? inserts(name) : [])]),
  'DELETE FROM "sqlite_sequence"',
  ...inserts("sqlite_sequence"),
  "COMMIT",
];
writeFileSync(fileOf(version), `${statements.join(";\n")};\n`);
