import type { Window } from "../schemas/caller.ts";
import type { Prompt } from "../schemas/conversation.ts";
import type { Budget, State } from "../schemas/options.ts";
import type { Outcome } from "../schemas/results.ts";
import type { AgentRecord, Spent } from "./records.ts";
import { Rows } from "./rows.ts";

/** What the agents of one `spawn` with `each` share. Stored as JSON, so a change to it needs a migration. */
export interface BatchRecord {
  name: string;
  /** The call that spawned it. */
  call: string;
  budget?: Budget;
  /** By all its agents, the removed ones too. */
  spent: Spent;
  /** While all its turns so far have failed in the same way: the first few of them. Absent once that is no longer so. */
  firstFailures?: Failure[];
  /** Its work has landed here, on a branch or in the user's files, and its agents' checks have yet to run together. */
  putOff?: { branch?: string; window: Window };
}

export interface Failure {
  /** The agent's name and its item. */
  names: string[];
  error: string;
  /** Of the check that failed. */
  output?: string;
}

/** As much of one of a batch's agents as its counts need. The numbers are of its last turn. */
export interface Member {
  name: string;
  state: State;
  outcome: Outcome | null;
  doubts: number | null;
  /** 1 if a rejection of its work stands. */
  rejected: number | null;
  changed: number | null;
  violations: number | null;
  messages: number | null;
}

const IN_BATCH = "project = ?1 AND agents.record ->> '$.spec.batch' = ?2";

export class BatchRows extends Rows {
  /** `brief` is sealed, and still has `{item}` in it. */
  add(project: string, batch: BatchRecord, brief: Prompt | undefined): void {
    const sql = "INSERT INTO batches VALUES (?, ?, ?, ?, NULL)";
    this.run(sql, project, batch.name, JSON.stringify(batch), JSON.stringify(brief ?? null));
  }

  save(project: string, batch: BatchRecord): void {
    const sql = "UPDATE batches SET record = ? WHERE project = ? AND name = ?";
    this.run(sql, JSON.stringify(batch), project, batch.name);
  }

  get(project: string, name: string): BatchRecord | undefined {
    return this.parsed<BatchRecord>("SELECT record FROM batches WHERE project = ? AND name = ?", project, name)[0];
  }

  brief(project: string, name: string): Prompt | undefined {
    const sql = "SELECT brief FROM batches WHERE project = ? AND name = ?";
    return this.parsed<Prompt>(sql, project, name)[0] ?? undefined;
  }

  /** The last message that was sent to it, sealed and with `{item}` still in it. */
  followUp(project: string, name: string): string | undefined {
    const sql = "SELECT json_quote(follow_up) FROM batches WHERE project = ? AND name = ?";
    return this.parsed<string>(sql, project, name)[0] ?? undefined;
  }

  saveFollowUp(project: string, name: string, text: string): void {
    this.run("UPDATE batches SET follow_up = ? WHERE project = ? AND name = ?", text, project, name);
  }

  names(project: string): string[] {
    return this.column("SELECT name FROM batches WHERE project = ?", project);
  }

  /** In the order of the items. */
  agents(project: string, name: string): AgentRecord[] {
    return this.parsed(`SELECT record FROM agents WHERE ${IN_BATCH} ORDER BY rowid`, project, name);
  }

  memberNames(project: string, name: string): string[] {
    return this.column(`SELECT name FROM agents WHERE ${IN_BATCH}`, project, name);
  }

  members(project: string, name: string): Member[] {
    const count = (list: string): string => `json_array_length(turns.record, '$.result.${list}') AS ${list}`;
    const rejected =
      "agents.record ->> '$.review.verdict' = 'request_changes' AND agents.record ->> '$.review.superseded' IS NULL";
    const sql = `SELECT name, state, agents.record ->> 'outcome' AS outcome, ${rejected} AS rejected, ${["doubts", "changed", "violations", "messages"].map(count)}
         FROM agents LEFT JOIN turns ON turns.id = agents.record ->> 'shown' WHERE ${IN_BATCH} ORDER BY agents.rowid`;
    return this.rows(sql, project, name);
  }

  /** How many different files its agents' last turns changed. */
  changedFiles(project: string, name: string): number {
    const sql = `SELECT count(DISTINCT file.value) FROM agents JOIN turns ON turns.id = agents.record ->> 'shown',
                 json_each(turns.record, '$.result.changed') AS file WHERE ${IN_BATCH}`;
    return Number(this.column(sql, project, name)[0]);
  }

  hasAny(project: string, name: string, state: State): boolean {
    return (
      this.column(`SELECT 1 FROM agents WHERE ${IN_BATCH} AND state = ?3 LIMIT 1`, project, name, state).length > 0
    );
  }

  /** Gives whether it went. */
  deleteIfEmpty(project: string, name: string): boolean {
    const sql = `DELETE FROM batches WHERE project = ?1 AND name = ?2 AND NOT EXISTS (SELECT 1 FROM agents WHERE ${IN_BATCH})`;
    return this.run(sql, project, name).changes > 0;
  }
}
