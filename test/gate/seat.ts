import { chmodSync } from "node:fs";
import { join } from "node:path";
import { AgentGate } from "../../registry/gate/gate.ts";
import { Locks } from "../../registry/gate/locks.ts";
import { DEFAULT_DENYLIST } from "../../registry/gate/rules.ts";
import { findProject } from "../../registry/git/project.ts";
import { newTag } from "../../registry/processes/tags.ts";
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

/** An agent's gate over a real workspace, in a running turn, driven as a backend drives it. */
export async function seat(place, options = {}) {
  const { agent = "a", env = place.env, folder = "", worktree = false, confinement = "command", ...more } = options;
  const { locks = new Locks(), ...rules } = more;
  const { home, project: projectRoot } = place;
  const project = findProject(projectRoot);
  const key = crypto.randomUUID();
  const workspace = openWorkspace({ key, agent, project, cwd: join(projectRoot, folder), worktree, home, env });
  await workspace.create();
  await workspace.prepare({ after: [], copy: [] }, new AbortController().signal);
  const { cwd, root } = workspace;
  const tag = newTag();
  const setting = { cwd, root, projectRoot, home, env, rules: { ...defaultRules, ...rules } };
  const gate = new AgentGate({ ...setting, agent, locks, tag, confinement });
  const standing = confinement === "conversation" ? await gate.confine({ writable: [], readOnly: [] }) : [];

  let record;
  let turns = 0;
  const self = {
    gate,
    tag,
    workspace,
    violations: [],
    lockEvents: [],
    startTurn() {
      record = workspace.beginTurn(++turns, (path) => gate.mayWrite(path));
      gate.startTurn({
        record,
        violation: (text) => self.violations.push(text),
        lock: (event) => self.lockEvents.push(event),
      });
    },
    async endTurn() {
      await gate.endTurn();
      return record.finish();
    },
    /** `meanwhile` runs after the command is allowed and before its result. */
    async run(command, meanwhile) {
      const verdict = await gate.admit({ kind: "command", command });
      if (!verdict.allowed) return { refused: verdict.reason };
      await meanwhile?.();
      const argv = [...standing, ...verdict.wrapper, "bash", "-c", `exec 2>&1\n${command}`];
      const child = Bun.spawn(argv, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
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
    [Symbol.asyncDispose]: () => self.endTurn(),
  };
  self.startTurn();
  return self;
}
