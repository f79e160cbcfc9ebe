import type { Confinement } from "../gate/contract.ts";
import { AgentGate } from "../gate/gate.ts";
import type { Locks } from "../gate/locks.ts";
import type { Tag } from "../processes/tags.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { RunOwner } from "../turns/run.ts";
import { takePort } from "./ports.ts";

/** The gate for one of an agent's processes. The agent gets its port with it. */
export function newGate(
  agent: RunOwner,
  { locks, home }: { locks: Locks; home: Home },
  process: { env: Env; tag: Tag; confinement: Confinement },
): AgentGate {
  const { name, spec } = agent.record;
  const workspace = agent.workspace(process.env);
  const { root, cwd, journal } = workspace;
  const port = takePort(agent.record);
  // The briefing names the port.
  if (port !== agent.record.port) agent.update({ port, briefed: false });
  const place = { cwd, root, projectRoot: spec.place.project.root, home };
  const variables = { ...workspace.variables(), PORT: `${port}` };
  return new AgentGate({
    agent: name,
    ...place,
    ...process,
    rules: spec.rules,
    author: spec.owner?.key,
    locks,
    journal,
    variables,
  });
}
