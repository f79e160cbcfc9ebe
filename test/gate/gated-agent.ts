import { chmodSync } from "node:fs";
import { join } from "node:path";
import { changedFiles } from "../../registry/changes/journal.ts";
import { checkAllow } from "../../registry/gate/allow.ts";
import { AgentGate } from "../../registry/gate/gate.ts";
import { Locks } from "../../registry/gate/locks.ts";
import { DEFAULT_DENYLIST } from "../../registry/gate/rules.ts";
import { findProject } from "../../registry/git/project.ts";
import { endTagged, newTag } from "../../registry/processes/tags.ts";
import { storeFile } from "../../registry/schemas/home.ts";
import { Store } from "../../registry/store/store.ts";
import { openWorkspace } from "../../registry/worktrees/workspace.ts";
import { writeFiles } from "../support/scratch.ts";

export const defaultRules = {
  sandbox: "workspace-write",
  denylist: DEFAULT_DENYLIST,
  exclusive: [],
  writable: [],
  allowTools: [],
};

/** The environment of a caller whose bwrap fails as it does on Ubuntu 24.04. */
export function withoutSandbox({ root, env }) {
  writeFiles(root, { "broken/bwrap": "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n" });
  chmodSync(join(root, "broken/bwrap"), 0o755);
  return { ...env, PATH: `${join(root, "broken")}:${env.PATH}` };
}

const stores = new WeakMap();
export const storeOf = ({ home }) => stores.getOrInsertComputed(home, () => new Store(storeFile(home)));

/** An agent's gate over a real workspace, in a running turn, driven as a backend drives it. */
export async function gatedAgent(place, options = {}) {
  const { agent = "a", env = place.env, folder = "", worktree = false, confinement = "command", ...more } = options;
  const { locks = new Locks(), key = crypto.randomUUID(), ...rules } = more;
  const { home, project: projectRoot } = place;
  const project = findProject(projectRoot);
  const store = storeOf(place);
  const workspace = openWorkspace({ key, agent, project, cwd: join(projectRoot, folder), worktree, home, store, env });
  await workspace.create();
  await workspace.prepare({ after: [], copy: [] }, new AbortController().signal);
  const { cwd, root, journal } = workspace;
  const tag = newTag();
  const workplace = { cwd, root, projectRoot, home, env, rules: { ...defaultRules, ...rules } };
  const gate = new AgentGate({
    ...workplace,
    agent,
    locks,
    tag,
    confinement,
    journal,
    variables: workspace.variables(),
  });
  const standing = confinement === "conversation" ? await gate.confine({ writable: [], readOnly: [] }) : [];

  let turns = 0;
  const self = {
    gate,
    tag,
    key,
    workspace,
    violations: [],
    lockEvents: [],
    cuts: [],
    startTurn: (allowed) =>
      gate.startTurn(
        ++turns,
        {
          violation: ({ message }) => self.violations.push(message),
          lock: (event) => self.lockEvents.push(event),
          cut: (error) => self.cuts.push(error),
        },
        allowed,
      ),
    /** Begins a new turn, as `send` with `allow` does. */
    async allow(entries, config = {}) {
      await gate.endTurn();
      await self.startTurn(checkAllow(entries, workplace, config));
    },
    changes: async () => changedFiles(await journal.entries(turns)),
    async endTurn() {
      await gate.endTurn();
      return self.changes();
    },
    /** `meanwhile` runs after the command has started, and its result waits for that. */
    async run(command, meanwhile) {
      const verdict = await gate.admit({ kind: "command", command });
      if (!verdict.allowed) return { refused: verdict.reason };
      const argv = [...standing, ...verdict.wrapper, "bash", "-c", `exec 2>&1\n${command}`];
      const child = Bun.spawn(argv, { cwd, env, stdio: ["pipe", "pipe", "inherit"] });
      await meanwhile?.();
      child.stdin.end();
      const [output, code] = await Promise.all([child.stdout.text(), child.exited]);
      return { output, code, note: await verdict.done() };
    },
    /** Gives the reason if the write is refused. */
    async write(path, content = "written\n") {
      const verdict = await gate.admit({ kind: "write", paths: [path] });
      if (!verdict.allowed) return verdict.reason;
      writeFiles(path.startsWith("/") ? "/" : cwd, { [path]: content });
      await verdict.done();
    },
    /** Ends the turn, runs these commands in a new one, and gives its changes. */
    async turn(...commands) {
      await gate.endTurn();
      await self.startTurn();
      for (const command of commands) {
        const { output, code } = await self.run(command);
        if (code !== 0) throw new Error(`${command} failed: ${output}`);
      }
      return self.endTurn();
    },
    undo: (request) => workspace.undo(request),
    async [Symbol.asyncDispose]() {
      await gate.endTurn();
      await endTagged(tag);
      await gate.close();
    },
  };
  await self.startTurn();
  return self;
}
