import type { Edit, JournalEntry } from "../schemas/edits.ts";
import { Rows } from "./rows.ts";

const COLUMNS = "id, turn, path, before, after, author, tool";
const BUILT = "author = 'build' AND (before = '' OR after != '')";

/** What one `undo` did, by the top of each tree that it changed. `redo` does the opposite. */
export interface UndoRecord {
  id: number;
  turn: number;
  edits: Record<string, Edit[]>;
}

/** Each agent's edits. They outlast the agent, so they are deleted by `forget` and not with its record. */
export class JournalRows extends Rows {
  /** An entry is `open` while its file is being written, and its `after` may then be out of date. */
  add(agent: string, { turn, path, before, after, author, tool }: Omit<JournalEntry, "id">, open: boolean): number {
    const sql =
      "INSERT INTO edits (agent, turn, path, before, after, author, tool, open) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    const { lastInsertRowid } = this.run(sql, agent, turn, path, before, after, author, tool ?? false, open);
    return Number(lastInsertRowid);
  }

  /** A closed entry that changed nothing goes. */
  save({ id, turn, before, after, author }: JournalEntry, open: boolean): void {
    const update = "UPDATE edits SET (turn, after, author, open) = (?, ?, ?, ?) WHERE id = ?";
    if (!open && before === after) this.run("DELETE FROM edits WHERE id = ?", id);
    else this.run(update, turn, after, author, open, id);
  }

  /** The newest entry for a path in a turn, unless it is a build's or has been undone. */
  last(agent: string, turn: number, path: string): JournalEntry | undefined {
    const where = "agent = ? AND turn = ? AND path = ? AND undo IS NULL AND author != 'build'";
    return this.#select(where, agent, turn, path).at(-1);
  }

  /** The newest entry for a path in any turn up to this one. The turns are spelled out so that the index is used. */
  newest(agent: string, turn: number, path: string): JournalEntry | undefined {
    const turns = JSON.stringify([...Array(turn + 1).keys()]);
    const where = "agent = ? AND turn IN (SELECT value FROM json_each(?)) AND path = ? AND undo IS NULL";
    return this.#select(where, agent, turns, path).at(-1);
  }

  /** Whether one of these agents has created this path. */
  wasMade(agents: string[], path: string): boolean {
    const where = "agent IN (SELECT value FROM json_each(?)) AND path = ? AND before = ''";
    return this.#select(where, JSON.stringify(agents), path).length > 0;
  }

  /** What commands have built, which `standing` leaves out. */
  built(agent: string): JournalEntry[] {
    return this.#select(`agent = ? AND undo IS NULL AND ${BUILT}`, agent);
  }

  /** Those that have not been undone, oldest first: of one turn, or of all. */
  standing(agent: string, turn?: number): JournalEntry[] {
    if (turn === undefined) return this.#select(`agent = ? AND undo IS NULL AND NOT (${BUILT})`, agent);
    return this.#select(`agent = ? AND turn = ? AND undo IS NULL AND NOT (${BUILT})`, agent, turn);
  }

  open(agent: string): JournalEntry[] {
    return this.#select("agent = ? AND open", agent);
  }

  ifOpen(id: number): JournalEntry | undefined {
    return this.#select("id = ? AND open", id)[0];
  }

  addUndo(agent: string, { turn, edits }: Omit<UndoRecord, "id">, entries: JournalEntry[]): void {
    const sql = "INSERT INTO undos (agent, turn, edits) VALUES (?, ?, ?)";
    const { lastInsertRowid } = this.run(sql, agent, turn, JSON.stringify(edits));
    const ids = JSON.stringify(entries.map(({ id }) => id));
    this.run("UPDATE edits SET undo = ? WHERE id IN (SELECT value FROM json_each(?))", lastInsertRowid, ids);
  }

  lastUndo(agent: string): UndoRecord | undefined {
    const sql = "SELECT id, turn, edits FROM undos WHERE agent = ? ORDER BY id DESC LIMIT 1";
    const row = this.rows<{ id: number; turn: number; edits: string }>(sql, agent)[0];
    return row ? { ...row, edits: JSON.parse(row.edits) } : undefined;
  }

  undoneTurns(agent: string): number[] {
    return this.column("SELECT turn FROM undos WHERE agent = ?", agent);
  }

  deleteUndo(agent: string, id: number): void {
    this.run("UPDATE edits SET undo = NULL WHERE agent = ? AND undo = ?", agent, id);
    this.run("DELETE FROM undos WHERE id = ?", id);
  }

  /** Keeps the content of these versions for as long as the agent's journal. */
  pin(agent: string, versions: Iterable<string>): void {
    this.run("INSERT OR IGNORE INTO pins SELECT ?, value FROM json_each(?)", agent, JSON.stringify([...versions]));
  }

  unpin(agent: string): void {
    this.run("DELETE FROM pins WHERE agent = ?", agent);
  }

  /** Every version whose content is still wanted. */
  wanted(): string[] {
    const sql = `SELECT before FROM edits UNION SELECT after FROM edits UNION SELECT version FROM pins
                 UNION SELECT version FROM snapshots`;
    return this.column(sql);
  }

  forget(agent: string): void {
    for (const table of ["edits", "undos", "pins", "comparisons"]) {
      this.run(`DELETE FROM ${table} WHERE agent = ?`, agent);
    }
  }

  #select(where: string, ...values: (string | number)[]): JournalEntry[] {
    const sql = `SELECT ${COLUMNS} FROM edits WHERE ${where} ORDER BY id`;
    return this.rows<JournalEntry>(sql, ...values);
  }
}
