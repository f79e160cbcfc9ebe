import type { Database } from "bun:sqlite";
import type { Edit, JournalEntry } from "../schemas/edits.ts";

const COLUMNS = "id, turn, path, before, after, author, tool";

/** What one `undo` did, by the top of each tree that it changed. `redo` does the opposite. */
export interface UndoRecord {
  id: number;
  turn: number;
  edits: Record<string, Edit[]>;
}

/** Each agent's edits. They outlast the agent, so they are deleted by `forget` and not with its record. */
export class JournalRows {
  constructor(private readonly database: Database) {}

  /** An entry is `open` while its file is being written, and its `after` may then be out of date. */
  add(agent: string, { turn, path, before, after, author, tool }: Omit<JournalEntry, "id">, open: boolean): number {
    const { lastInsertRowid } = this.database
      .query("INSERT INTO edits (agent, turn, path, before, after, author, tool, open) VALUES (?, ?, ?, ?, ?, ?, ?, ?)")
      .run(agent, turn, path, before, after, author, tool ?? false, open);
    return Number(lastInsertRowid);
  }

  /** A closed entry that changed nothing goes. */
  save({ id, before, after, author }: JournalEntry, open: boolean): void {
    if (!open && before === after) this.database.query("DELETE FROM edits WHERE id = ?").run(id);
    else
      this.database
        .query("UPDATE edits SET (after, author, open) = (?, ?, ?) WHERE id = ?")
        .run(after, author, open, id);
  }

  /** The newest entry for a path in a turn, unless it has been undone. */
  last(agent: string, turn: number, path: string): JournalEntry | undefined {
    return this.#select("agent = ? AND turn = ? AND path = ? AND undo IS NULL", agent, turn, path).at(-1);
  }

  /** Those that have not been undone, oldest first: of one turn, or of all. */
  standing(agent: string, turn?: number): JournalEntry[] {
    if (turn === undefined) return this.#select("agent = ? AND undo IS NULL", agent);
    return this.#select("agent = ? AND turn = ? AND undo IS NULL", agent, turn);
  }

  open(agent: string): JournalEntry[] {
    return this.#select("agent = ? AND open", agent);
  }

  ifOpen(id: number): JournalEntry | undefined {
    return this.#select("id = ? AND open", id)[0];
  }

  addUndo(agent: string, { turn, edits }: Omit<UndoRecord, "id">, entries: JournalEntry[]): void {
    const { lastInsertRowid } = this.database
      .query("INSERT INTO undos (agent, turn, edits) VALUES (?, ?, ?)")
      .run(agent, turn, JSON.stringify(edits));
    this.database
      .query("UPDATE edits SET undo = ? WHERE id IN (SELECT value FROM json_each(?))")
      .run(lastInsertRowid, JSON.stringify(entries.map(({ id }) => id)));
  }

  lastUndo(agent: string): UndoRecord | undefined {
    const sql = "SELECT id, turn, edits FROM undos WHERE agent = ? ORDER BY id DESC LIMIT 1";
    const row = this.database.query<{ id: number; turn: number; edits: string }, [string]>(sql).get(agent);
    return row ? { ...row, edits: JSON.parse(row.edits) } : undefined;
  }

  undoneTurns(agent: string): number[] {
    return this.database.query("SELECT turn FROM undos WHERE agent = ?").values(agent).flat().map(Number);
  }

  deleteUndo(agent: string, id: number): void {
    this.database.query("UPDATE edits SET undo = NULL WHERE agent = ? AND undo = ?").run(agent, id);
    this.database.query("DELETE FROM undos WHERE id = ?").run(id);
  }

  /** Keeps the content of these versions for as long as the agent's journal. */
  pin(agent: string, versions: Iterable<string>): void {
    this.database
      .query("INSERT OR IGNORE INTO pins SELECT ?, value FROM json_each(?)")
      .run(agent, JSON.stringify([...versions]));
  }

  unpin(agent: string): void {
    this.database.query("DELETE FROM pins WHERE agent = ?").run(agent);
  }

  /** Every version whose content is still wanted. */
  wanted(): string[] {
    const sql = `SELECT before FROM edits UNION SELECT after FROM edits UNION SELECT version FROM pins
                 UNION SELECT version FROM snapshots`;
    return this.database.query(sql).values().flat().map(String);
  }

  forget(agent: string): void {
    for (const table of ["edits", "undos", "pins", "comparisons"]) {
      this.database.query(`DELETE FROM ${table} WHERE agent = ?`).run(agent);
    }
  }

  #select(where: string, ...values: (string | number)[]): JournalEntry[] {
    const sql = `SELECT ${COLUMNS} FROM edits WHERE ${where} ORDER BY id`;
    return this.database.query<JournalEntry, (string | number)[]>(sql).all(...values);
  }
}
