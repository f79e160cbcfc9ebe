import type { Database } from "bun:sqlite";
import type { Place } from "./records.ts";

/** The worktrees that are being made for agents not yet stored. Those that a crash leaves are removed at the start. */
export class NewWorktreeRows {
  constructor(private readonly database: Database) {}

  add(place: Place): void {
    this.database.query("INSERT INTO arrivals VALUES (?, ?)").run(place.key, JSON.stringify(place));
  }

  delete({ key }: Place): void {
    this.database.query("DELETE FROM arrivals WHERE key = ?").run(key);
  }

  all(): Place[] {
    const rows = this.database.query<{ place: string }, []>("SELECT place FROM arrivals").all();
    return rows.map(({ place }) => JSON.parse(place));
  }
}
