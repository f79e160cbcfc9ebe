/** Each entry takes a store from one format version to the next. Released entries never change. */
export const MIGRATIONS: string[] = [
  `
  CREATE TABLE agents (
    key TEXT PRIMARY KEY, project TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL, since INTEGER NOT NULL,
    expires INTEGER, input INTEGER NOT NULL, output INTEGER NOT NULL, usd REAL NOT NULL, unpriced INTEGER NOT NULL,
    record TEXT NOT NULL, UNIQUE (project, name)
  );
  CREATE INDEX agents_by_state ON agents (project, state, since, expires, input, output, usd, unpriced);
  CREATE INDEX agents_by_expiry ON agents (project, expires) WHERE expires IS NOT NULL;

  CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE,
    call TEXT NOT NULL UNIQUE, phase TEXT NOT NULL, record TEXT NOT NULL
  );
  CREATE INDEX turns_by_agent ON turns (agent);
  CREATE INDEX turns_open ON turns (id) WHERE phase != 'ended';

  CREATE TABLE frames (
    agent TEXT NOT NULL REFERENCES agents ON DELETE CASCADE, seq INTEGER NOT NULL, turn INTEGER NOT NULL,
    at INTEGER NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (agent, seq)
  );
  CREATE INDEX frames_by_time ON frames (at, agent) WHERE type IN ('prompt', 'quota', 'end', 'lock');

  CREATE TABLE notices (
    id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, agent TEXT NOT NULL, pid INTEGER NOT NULL,
    host INTEGER NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, UNIQUE (project, agent, pid, kind)
  );

  CREATE TABLE spending (
    project TEXT NOT NULL, hour INTEGER NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL, usd REAL NOT NULL,
    unpriced INTEGER NOT NULL, PRIMARY KEY (project, hour)
  ) WITHOUT ROWID;

  CREATE TABLE receipts (call TEXT PRIMARY KEY, at INTEGER NOT NULL, value TEXT NOT NULL);
  CREATE INDEX receipts_by_time ON receipts (at);

  CREATE TABLE arrivals (key TEXT PRIMARY KEY, place TEXT NOT NULL);
  `,
  `
  ALTER TABLE agents ADD COLUMN cached INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE agents ADD COLUMN estimated REAL NOT NULL DEFAULT 0;
  ALTER TABLE spending ADD COLUMN cached INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE spending ADD COLUMN estimated REAL NOT NULL DEFAULT 0;
  DROP INDEX agents_by_state;
  CREATE INDEX agents_by_state ON agents (project, state, since, expires, input, output, usd, unpriced, cached, estimated);
  UPDATE agents SET record = json_set(record, '$.spent.cached', 0, '$.spent.estimated', 0);
  UPDATE turns SET record = json_set(record, '$.result.spent.cached', 0, '$.result.spent.estimated', 0);
  `,
];
