import { Database, SQLiteError } from "bun:sqlite";
import { appendFileSync } from "node:fs";
import { messageOf, Refusal } from "../refusal.ts";
import { MIGRATIONS } from "./format.ts";

/** Opens the store and brings it to this release's format. One that is newer or damaged is left as it is. */
export function openDatabase(file: string, migrations: string[] = MIGRATIONS): Database {
  // SQLite would make the file readable by all. Its journal takes the file's mode.
  appendFileSync(file, "", { mode: 0o600 });
  const database = new Database(file, { strict: true });
  try {
    const version = Number(database.query("PRAGMA user_version").values()[0]?.[0]);
    if (version > migrations.length) {
      throw new Refusal(
        "disk",
        `The store ${file} has format ${version}, from a newer deleg8; this one reads up to ${migrations.length}. ` +
          "It was not changed. Update deleg8.",
        file,
      );
    }
    database.run("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    database.run("PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 8000000");
    if (version < migrations.length) {
      database.transaction(() => {
        for (const migration of migrations.slice(version)) database.run(migration);
        database.run(`PRAGMA user_version = ${migrations.length}`);
      })();
    }
    return database;
  } catch (error) {
    database.close();
    throw explained(error, file);
  }
}

/** Turns SQLite's errors into ones that say what to do, and leaves others as they are. */
export function explained(error: unknown, file: string): unknown {
  if (!(error instanceof SQLiteError)) return error;
  if (/CORRUPT|NOTADB/.test(error.code ?? "")) {
    return new Refusal(
      "disk",
      `The store ${file} is damaged (${messageOf(error)}) and has been kept as it is. Run \`deleg8 daemon stop --force\` ` +
        "and move it away to start afresh; `deleg8 list --adoptable` then finds the agents' conversations.",
      file,
    );
  }
  if (!/FULL|IOERR|READONLY|CANTOPEN/.test(error.code ?? "")) return error;
  return new Refusal(
    "disk",
    `The store ${file} cannot be written (${messageOf(error)}). If its disk is full, free some space and try again.`,
    file,
  );
}
