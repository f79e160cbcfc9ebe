import type { State } from "../schemas/options.ts";
import { FOLLOWED } from "./pull-requests.ts";
import type { AgentRecord, Spent } from "./records.ts";
import { Rows } from "./rows.ts";
import { SUMS } from "./spending.ts";

const NEVER = Number.MAX_SAFE_INTEGER;
/** An agent holds a conversation that it adopts from the start, though it may open it much later. */
const SESSION =
  "coalesce(record ->> 'session', iif(record ->> '$.spec.from.fork', NULL, record ->> '$.spec.from.session'))";

/** When the agent's own ttl runs out, or null if it follows the config's. */
function expiry({ state, since, spec, outcome }: AgentRecord): number | null {
  if (outcome === "blocked") return NEVER;
  const ttl = { idle: spec.idle_ttl, dead: spec.dead_ttl, queued: undefined, running: undefined }[state];
  return ttl === undefined ? null : ttl === 0 ? NEVER : since + ttl;
}

/** The pipeline's reviewers are in no list or count of a project's agents. Their usage is in their authors'. */
const LISTED = "project = ? AND owner IS NULL";

/** An agent that follows a pull request outlasts its ttl. */
const NOT_FOLLOWING = `key NOT IN (SELECT record ->> '$.follow.author' FROM pull_requests WHERE ${FOLLOWED})`;

type Due = { key: string; at: number };

export class AgentRows extends Rows {
  save(record: AgentRecord): void {
    const { key, project, name, state, since, spent } = record;
    const sql = `INSERT INTO agents (key, project, name, owner, state, since, expires, input, output, cached, usd, estimated, unpriced, record)
         VALUES ($key, $project, $name, $owner, $state, $since, $expires, $input, $output, $cached, $usd, $estimated, $unpriced, $record)
         ON CONFLICT (key) DO UPDATE SET (state, since, expires, input, output, cached, usd, estimated, unpriced, record)
           = ($state, $since, $expires, $input, $output, $cached, $usd, $estimated, $unpriced, $record)`;
    const columns = {
      key,
      project,
      name,
      owner: record.spec.owner?.key ?? null,
      state,
      since,
      expires: expiry(record),
      ...spent,
    };
    this.run(sql, { ...columns, record: JSON.stringify(record) });
  }

  /** Its turns go with it. */
  delete(key: string): void {
    this.run("DELETE FROM agents WHERE key = ?", key);
  }

  byKey(key: string): AgentRecord | undefined {
    return this.#select("key = ?", key)[0];
  }

  byName(project: string, name: string): AgentRecord | undefined {
    return this.#select("project = ? AND name = ?", project, name)[0];
  }

  /** Those that entered the state last come first. */
  inState(project: string, state: State, limit = -1, skip = 0): AgentRecord[] {
    return this.#select(`${LISTED} AND state = ? ORDER BY since DESC LIMIT ? OFFSET ?`, project, state, limit, skip);
  }

  /** The resting agents that have a worktree, doubts or a rejection, or did not complete, newest first. */
  mayNeedUser(project: string): AgentRecord[] {
    const signs =
      "record ->> 'outcome' != 'completed' OR record ->> '$.spec.place.worktree' OR json_array_length(record, '$.doubts') OR record ->> '$.review.verdict' = 'request_changes'";
    return this.#select(`${LISTED} AND state IN ('idle', 'dead') AND (${signs}) ORDER BY since DESC`, project);
  }

  count(project: string, state: State): number {
    return Number(this.column(`SELECT count(*) FROM agents WHERE ${LISTED} AND state = ?`, project, state)[0]);
  }

  names(project: string): string[] {
    return this.column(`SELECT name FROM agents WHERE ${LISTED}`, project);
  }

  ownedBy(author: string): AgentRecord[] {
    return this.#select("owner = ?", author);
  }

  /** The keys of the authors that have reviewers. */
  owners(): { project: string; owner: string }[] {
    return this.rows("SELECT DISTINCT project, owner FROM agents WHERE owner IS NOT NULL");
  }

  projects(): string[] {
    return this.column("SELECT DISTINCT project FROM agents");
  }

  sessions(): unknown[] {
    return this.column(`SELECT ${SESSION} FROM agents`);
  }

  bySession(session: string): AgentRecord | undefined {
    return this.#select(`${SESSION} = ?`, session)[0];
  }

  spent(project: string): Spent {
    return this.database.query(`SELECT ${SUMS} FROM agents WHERE ${LISTED}`).get(project) as Spent;
  }

  /** The agent whose ttl runs out first. `ttls` are for those with none of their own. */
  nextToExpire(project: string, ttls: { idle?: number; dead?: number }): Due | undefined {
    const own = `SELECT key, expires AS at FROM agents WHERE project = ? AND expires < ? AND ${NOT_FOLLOWING} ORDER BY expires LIMIT 1`;
    const common = `SELECT key, since + ? AS at FROM agents WHERE project = ? AND state = ? AND expires IS NULL AND ${NOT_FOLLOWING} ORDER BY since LIMIT 1`;
    const set = Object.entries(ttls).filter(([, ttl]) => ttl);
    const others = set.flatMap(([state, ttl]) => this.rows<Due>(common, ttl, project, state));
    return [...this.rows<Due>(own, project, NEVER), ...others].sort((a, b) => a.at - b.at)[0];
  }

  #select(where: string, ...values: (string | number)[]): AgentRecord[] {
    return this.parsed(`SELECT record FROM agents WHERE ${where}`, ...values);
  }
}
