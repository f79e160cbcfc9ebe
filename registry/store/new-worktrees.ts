import type { Place } from "./records.ts";
import { Rows } from "./rows.ts";

/** The worktrees that are being made for agents not yet stored. Those that a crash leaves are removed at the start. */
export class NewWorktreeRows extends Rows {
  add(place: Place): void {
    this.run("INSERT INTO arrivals VALUES (?, ?)", place.key, JSON.stringify(place));
  }

  delete({ key }: Place): void {
    this.run("DELETE FROM arrivals WHERE key = ?", key);
  }

  all(): Place[] {
    return this.parsed("SELECT place FROM arrivals");
  }
}
