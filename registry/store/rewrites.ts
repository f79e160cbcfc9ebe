import { Rows } from "./rows.ts";

/** One step of a rewrite, with enough to take it back. Paths are absolute, and hold bytes, one to a character. */
export type Step =
  /** `stamp` is that of the file when the plan was made. `out` parks a file, and `in` puts one in its place. */
  | { act: "out" | "in"; path: string; parked: string; stamp: string }
  /** `respells` is the folder under another spelling of its name, which is renamed if it is still there. */
  | { act: "mkdir"; path: string; respells?: string }
  /** `was` is the folder's mode before. */
  | { act: "rmdir"; path: string; was: number }
  | { act: "chmod"; path: string; was: number; mode: number };

export interface RewritePlan {
  id: string;
  /** The folders where files wait on their way in and out. */
  staging: string[];
  /** What to take back if the plan is found after a crash. Empty before the first step and after the last. */
  steps: Step[];
}

/** The `undo`s and `merge`s that are under way. */
export class RewriteRows extends Rows {
  save(plan: RewritePlan): void {
    this.run("REPLACE INTO rewrites VALUES (?, ?)", plan.id, JSON.stringify(plan));
  }

  delete(id: string): void {
    this.run("DELETE FROM rewrites WHERE id = ?", id);
  }

  all(): RewritePlan[] {
    return this.parsed("SELECT plan FROM rewrites");
  }
}
