import { Database, SQLiteError } from "bun:sqlite";
import { appendFileSync, truncateSync } from "node:fs";
import { type Home, inState } from "../registry/schemas/home.ts";

/**
 * Makes this process the home's only daemon until the result is closed, or gives nothing if another is.
 * SQLite's lock is the kernel's, so it goes with its holder: no file or pid can be stale.
 */
export function takeLock(home: Home): Database | undefined {
  const file = inState(home, "daemon.lock");
  appendFileSync(file, "", { mode: 0o600 });
  const lock = new Database(file);
  try {
    lock.run("PRAGMA busy_timeout = 20; PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE");
    return lock;
  } catch (error) {
    lock.close();
    const code = error instanceof SQLiteError ? error.code : undefined;
    if (code === "SQLITE_NOTADB") truncateSync(file);
    else if (code !== "SQLITE_BUSY") throw error;
    return undefined;
  }
}
