import type { Window } from "../schemas/caller.ts";
import type { PullRequest } from "../schemas/results.ts";
import { Rows } from "./rows.ts";

/** Who mends a pull request's failed checks and conflicts. */
export interface Follow {
  /** The key of the agent that last published there. */
  author: string;
  /** Names the environment of the caller who had it published, as a turn's label does. */
  label: string;
  window: Window;
  /** How many turns it has been given for that. */
  rounds: number;
  /** Until it is stopped, or the user is asked. */
  isOn: boolean;
}

/** Selects the pull requests that are being followed. */
export const FOLLOWED = `record ->> '$.pull.state' = 'open' AND record ->> '$.follow.isOn'
  AND record ->> '$.follow.author' IN (SELECT agent FROM pull_request_authors)`;

/** A branch that deleg8 pushes, and its pull request. It is stored as JSON, so a change needs a migration. */
export interface PullRequestRecord {
  id: string;
  branch: string;
  pushRemote: string;
  baseRemote: string;
  base: string;
  /** When deleg8 first set out to push the branch. */
  at: number;
  /** The commit with which it made the branch, and the newest that it has pushed or is about to. */
  first: string;
  head: string;
  pull?: PullRequest & { number: number };
  /** The ids of the news that has been acted on. */
  told: string[];
  follow?: Follow;
}

export class PullRequestRows extends Rows {
  /** Stores it, unless it is there, and makes it this agent's. */
  add(project: string, record: PullRequestRecord, agent: string): void {
    const { id, branch } = record;
    this.run("INSERT OR IGNORE INTO pull_requests VALUES (?, ?, ?, ?)", id, project, branch, JSON.stringify(record));
    this.run("REPLACE INTO pull_request_authors VALUES (?, ?)", agent, id);
  }

  update(id: string, change: Partial<PullRequestRecord>): void {
    this.run("UPDATE pull_requests SET record = json_patch(record, ?) WHERE id = ?", JSON.stringify(change), id);
  }

  ofAgent(key: string): PullRequestRecord | undefined {
    return this.#select("id = (SELECT id FROM pull_request_authors WHERE agent = ?)", key)[0];
  }

  /** As a caller is shown it. */
  shown(key: string): PullRequest | undefined {
    const pull = this.ofAgent(key)?.pull;
    return pull && { url: pull.url, state: pull.state };
  }

  /** The newest, since a branch's name can be used again. */
  ofBranch(project: string, branch: string): PullRequestRecord | undefined {
    return this.#select("project = ? AND branch = ? ORDER BY rowid DESC LIMIT 1", project, branch)[0];
  }

  /** The project's open ones that still have an agent, or the one of them with this id. */
  open(project: string, id?: string): PullRequestRecord[] {
    const isOpen = "id IN (SELECT id FROM pull_request_authors) AND record ->> '$.pull.state' = 'open'";
    return id ? this.#select(`id = ? AND ${isOpen}`, id) : this.#select(`project = ? AND ${isOpen}`, project);
  }

  followed(project: string): Follow[] {
    return this.parsed(
      `SELECT record -> 'follow' AS record FROM pull_requests WHERE project = ? AND ${FOLLOWED}`,
      project,
    );
  }

  projectsWithFollowed(): string[] {
    return this.column(`SELECT DISTINCT project FROM pull_requests WHERE ${FOLLOWED}`);
  }

  /** For the agent or batch of this name, or else for all. */
  stopFollowing(project: string, name?: string): void {
    const meant = "SELECT key FROM agents WHERE project = ?1 AND ?2 IN ('', name, record ->> '$.spec.batch')";
    const sql = `UPDATE pull_requests SET record = json_set(record, '$.follow.isOn', json('false'))
      WHERE project = ?1 AND record ->> '$.follow.author' IN (${meant})`;
    if (this.followed(project).length > 0) this.run(sql, project, name ?? "");
  }

  #select(where: string, ...values: string[]): PullRequestRecord[] {
    return this.parsed(`SELECT record FROM pull_requests WHERE ${where}`, ...values);
  }
}
