import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { removeAgent } from "../agents/remove.ts";
import { messageOf } from "../refusal.ts";
import { cleanMachines, unlessAway } from "../requests/machines.ts";
import type { UninstallInput } from "../schemas/inputs.ts";
import { state } from "../schemas/options.ts";
import type { UninstalledAgent, UninstallResult } from "../schemas/results.ts";

async function inspect(agent: Agent, { caller }: Call): Promise<Partial<UninstalledAgent>> {
  if (!agent.record.spec.place.worktree) return {};
  const workspace = agent.workspace(caller.env);
  return { worktree: workspace.root, unmerged: (await workspace.diff()) !== "" };
}

/** Lists the agents of every project or, with `yes`, removes them. Their unmerged work is then kept on branches. */
export async function uninstall(call: Call, { yes }: UninstallInput): Promise<UninstallResult> {
  const { supervisor } = call;
  const { agents: rows } = supervisor.store;
  const agents: UninstalledAgent[] = [];
  const projects = rows.projects();
  for (const project of projects) {
    // The queued come first, so that none starts in the place of one that was running.
    for (const { name } of state.options.flatMap((each) => rows.inState(project, each))) {
      const fleet = supervisor.fleet(project);
      const agent = fleet.lookUp(name);
      if (!agent) continue;
      const known = { project, agent_id: name, state: agent.record.state };
      const learning = yes
        ? unlessAway({ ...call, fleet }, agent, true, removeAgent(fleet, agent, call.caller.env)).then(
            ({ branch, error }) => ({ branch, error }),
          )
        : inspect(agent, call);
      agents.push({ ...known, ...(await learning.catch((error) => ({ error: messageOf(error) }))) });
    }
  }
  if (yes && !agents.some(({ error }) => error))
    agents.push(...(await cleanMachines(call, [...projects, call.fleet.root])));
  return { agents };
}
