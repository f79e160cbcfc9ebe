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
  UPDATE turns SET record = json_remove(json_set(record, '$.change.own', record -> 'own'), '$.own')
    WHERE record ->> 'own' IS NOT NULL;

  CREATE TABLE edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, turn INTEGER NOT NULL, path TEXT NOT NULL,
    before TEXT NOT NULL, after TEXT NOT NULL, author TEXT NOT NULL, tool INTEGER NOT NULL, open INTEGER NOT NULL,
    undo INTEGER
  );
  CREATE INDEX edits_by_turn ON edits (agent, turn, path);
  CREATE INDEX edits_open ON edits (agent) WHERE open;
  CREATE TABLE undos (id INTEGER PRIMARY KEY AUTOINCREMENT, agent TEXT NOT NULL, turn INTEGER NOT NULL, edits TEXT NOT NULL);
  CREATE INDEX undos_by_agent ON undos (agent);
  CREATE TABLE pins (agent TEXT NOT NULL, version TEXT NOT NULL, PRIMARY KEY (agent, version)) WITHOUT ROWID;
  CREATE TABLE rewrites (id TEXT PRIMARY KEY, plan TEXT NOT NULL);
  CREATE TABLE snapshots (
    root TEXT NOT NULL, path TEXT NOT NULL, stamp TEXT NOT NULL, version TEXT NOT NULL, PRIMARY KEY (root, path)
  ) WITHOUT ROWID;
  CREATE TABLE comparisons (agent TEXT PRIMARY KEY, root TEXT NOT NULL, running INTEGER NOT NULL);

  CREATE TABLE removed (
    key TEXT PRIMARY KEY, project TEXT NOT NULL, name TEXT NOT NULL, at INTEGER NOT NULL, expires INTEGER NOT NULL,
    record TEXT NOT NULL
  );
  CREATE INDEX removed_by_name ON removed (project, name, at);
  CREATE INDEX removed_by_expiry ON removed (expires);
  CREATE TABLE batches (
    project TEXT NOT NULL, name TEXT NOT NULL, record TEXT NOT NULL, brief TEXT NOT NULL, follow_up TEXT,
    PRIMARY KEY (project, name)
  );
  CREATE INDEX agents_by_batch ON agents (project, record ->> '$.spec.batch', state)
    WHERE record ->> '$.spec.batch' IS NOT NULL;
  CREATE TABLE projects (root TEXT PRIMARY KEY, identity TEXT NOT NULL);

  CREATE TABLE worktrees (key TEXT PRIMARY KEY, stage TEXT NOT NULL, record TEXT NOT NULL);
  CREATE TABLE merged (number INTEGER PRIMARY KEY AUTOINCREMENT, piece TEXT NOT NULL UNIQUE);
  CREATE TABLE committed (
    piece TEXT NOT NULL, id TEXT NOT NULL, branch TEXT NOT NULL, agent TEXT NOT NULL, PRIMARY KEY (piece, id)
  ) WITHOUT ROWID;
  `,
  `
  ALTER TABLE notices ADD COLUMN mentioned INTEGER NOT NULL DEFAULT 0;
  UPDATE turns SET record = json_set(record, '$.result.violations', json((
    SELECT json_group_array(json_object('code', 'refused', 'cause', value, 'ways_out', json_array()))
    FROM json_each(record, '$.result.violations')
  )));
  -- These errors have the way out in their text.
  UPDATE turns SET record = json_set(record, '$.result.problem', json_object('code', record ->> '$.result.outcome', 'ways_out', json_array()))
    WHERE record ->> '$.result.error' IS NOT NULL;

  CREATE TABLE dependants (agent TEXT PRIMARY KEY REFERENCES agents ON DELETE CASCADE, list TEXT NOT NULL) WITHOUT ROWID;
  CREATE INDEX dependants_by_list ON dependants (list);
  CREATE TABLE predecessors (
    list TEXT NOT NULL, key TEXT NOT NULL, name TEXT NOT NULL, project TEXT NOT NULL, worktree INTEGER NOT NULL,
    report TEXT, UNIQUE (list, key)
  );
  CREATE INDEX predecessors_pending ON predecessors (list) WHERE report IS NULL;
  CREATE TRIGGER last_dependant AFTER DELETE ON dependants
    WHEN NOT EXISTS (SELECT 1 FROM dependants WHERE list = old.list)
    BEGIN DELETE FROM predecessors WHERE list = old.list; END;
  INSERT INTO dependants SELECT key, key FROM agents WHERE json_array_length(record, '$.spec.after') > 0;
  INSERT OR IGNORE INTO predecessors
    SELECT agents.key, value ->> '$.place.key', value ->> '$.place.agent', value ->> '$.place.project.root',
      value ->> '$.place.worktree', value ->> 'report'
    FROM agents, json_each(record, '$.spec.after') AS item ORDER BY agents.rowid, item.key;
  -- The last line of a report could say where the work is, which is now added for each reader. This rtrim cuts it off.
  UPDATE predecessors SET report = rtrim(rtrim(report, replace(report, char(10), '')), char(10))
    WHERE substr(report, length(rtrim(report, replace(report, char(10), ''))) + 1) GLOB 'Its work is not in your folder*';
  UPDATE agents SET record = json_remove(record, '$.spec.after');
  UPDATE removed SET record = json_remove(record, '$.spec.after');
  UPDATE agents SET record = json_remove(
    json_patch(record, json_object('hasReplied', record -> 'heard', 'savedConversation', record -> 'carried')),
    '$.heard', '$.carried'
  );
  UPDATE removed SET record = json_remove(
    json_patch(record, json_object('hasReplied', record -> 'heard', 'savedConversation', record -> 'carried')),
    '$.heard', '$.carried'
  );

  UPDATE batches SET record = json_remove(json_set(record, '$.firstFailures', json((
      SELECT json_group_array(json_object('names', json_array(), 'error', error))
      FROM (SELECT record ->> '$.alike.error' AS error FROM json_each('[1, 2, 3]') WHERE value <= record ->> '$.alike.count')
    ))), '$.alike')
    WHERE record ->> 'alike' IS NOT NULL;

  ALTER TABLE agents ADD COLUMN owner TEXT;
  CREATE INDEX agents_by_owner ON agents (owner) WHERE owner IS NOT NULL;
  DROP INDEX agents_by_state;
  CREATE INDEX agents_by_state ON agents (project, state, since, expires, owner, input, output, usd, unpriced, cached, estimated);

  UPDATE agents SET record = json_set(record, '$.spec.fallback', json_array(json_object(
      'backend', record ->> '$.spec.backend', 'choice', json_object('model', record ->> '$.spec.fallback')
    )))
    WHERE record ->> '$.spec.fallback' IS NOT NULL;
  ALTER TABLE spending RENAME TO spending_by_hour;
  CREATE TABLE spending (
    project TEXT NOT NULL, hour INTEGER NOT NULL, backend TEXT NOT NULL, model TEXT NOT NULL, input INTEGER NOT NULL,
    output INTEGER NOT NULL, usd REAL NOT NULL, unpriced INTEGER NOT NULL, cached INTEGER NOT NULL, estimated REAL NOT NULL,
    PRIMARY KEY (project, hour, backend, model)
  ) WITHOUT ROWID;
  INSERT INTO spending SELECT project, hour, '', '', input, output, usd, unpriced, cached, estimated FROM spending_by_hour;
  DROP TABLE spending_by_hour;

  CREATE TABLE pull_requests (id TEXT PRIMARY KEY, project TEXT NOT NULL, branch TEXT NOT NULL, record TEXT NOT NULL);
  CREATE TABLE pull_request_authors (agent TEXT PRIMARY KEY REFERENCES agents ON DELETE CASCADE, id TEXT NOT NULL);
  `,
];
