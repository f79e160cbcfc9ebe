import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { stoppedView } from "../agents/remove.ts";
import type { Setting } from "../backends/installed.ts";
import { loadConfig } from "../config/load.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import { ANY, isRemote, type Machine } from "../schemas/machines.ts";
import type { Finding, StoppedAgent, UninstalledAgent } from "../schemas/results.ts";
import { redactError } from "../secrets.ts";
import type { AgentRecord, DraftSpec } from "../store/records.ts";
import { sentVariables } from "../turns/remote-order.ts";
import { findDependencies } from "../worktrees/dependencies.ts";

// What `spawn`, `stop`, `doctor` and `uninstall` do about other machines.

/** Gives a new agent its machine, refusing one that cannot be used. Gives what the caller should know. */
export async function chooseMachine(
  { fleet }: Call,
  spec: DraftSpec,
  input: SpawnInput,
  setting: Setting,
  source: AgentRecord | undefined,
): Promise<string[]> {
  const { machine } = spec;
  if (source && machine !== source.spec.machine) {
    const where = source.spec.machine ?? "this machine";
    throw new Refusal(
      "invalid_input",
      `machine: the conversation of ${source.name} is on ${where}, and stays there. Leave machine out.`,
      "machine",
    );
  }
  if (!machine) return [];
  if (input.worktree === false)
    throw new Refusal("invalid_input", "worktree: an agent with a machine always has one. Leave it out.", "worktree");
  if (machine === ANY && spec.from)
    throw new Refusal("invalid_input", "machine: name the one that has this conversation.", "machine");
  spec.place = { ...spec.place, worktree: true };
  if (isRemote(spec)) await fleet.machines.check(machine, setting);
  const travels = isRemote(spec) || Object.keys(setting.config.machines ?? {}).length > 0;
  const { root, git } = spec.place.project;
  if (!travels || spec.setup || !git || (await findDependencies(root, setting.env)).length === 0) return [];
  return ["Your installed dependencies do not go to another machine. Set worktree_setup, such as to `npm ci`."];
}

/** A turn on a machine that is away ends when that is back. The call does not wait for it. */
export function unlessAway(
  { fleet, caller }: Call,
  agent: Agent,
  remove: boolean,
  stopping: Promise<StoppedAgent>,
): Promise<StoppedAgent> {
  const { record } = agent;
  const host = fleet.machines.hostOf(agent, caller.env);
  if (!host || !record.remote || !agent.run?.turn.record.handedOver) return stopping;
  if (remove) {
    agent.update({ remote: { ...record.remote, removing: true } });
    fleet.store.ifRoom(() => agent.commit([]));
  }
  const stopped = new AbortController();
  const done = stopping.finally(() => stopped.abort());
  const away = host.changes
    .until(() => agent.run && host.problem, stopped.signal)
    .then((problem) => {
      if (!problem) return done;
      const error = `${problem} The agent is ${remove ? "removed" : "stopped"} when that is back, and its work fetched.`;
      return { ...stoppedView(agent), state: record.state, error };
    });
  return Promise.race([done, away]);
}

async function checkMachine({ fleet }: Call, name: string, machine: Machine, setting: Setting): Promise<string> {
  const cluster = machine.kubernetes && fleet.machines.cluster(name, machine.kubernetes, setting.env);
  await cluster?.check();
  const [job] = cluster?.jobs.entries().find(([, { pod }]) => pod) ?? [];
  if (cluster && !job) return "the cluster takes its Job. No pod runs now, so the image is not checked";
  const host = fleet.machines.host(name, machine, job, setting);
  const { backends, checks } = await host.ask("doctor", { env: sentVariables(machine, setting.env) });
  const ready = backends.filter(({ state }) => state === "ok").map(({ name }) => name);
  // The watcher alone holds the rules, as in a pod that may not run bubblewrap.
  const hasWatcher = checks.some(({ name, state }) => name === "watcher" && state === "ok");
  const problems = [...checks, ...(ready.length ? [] : backends)].filter(
    ({ name, state }) => state === "problem" && !(name === "sandbox" && hasWatcher),
  );
  if (problems.length)
    throw new Refusal("machine_failed", problems.map(({ name, detail }) => `${name}: ${detail}`).join(" "));
  if (ready.length === 0) throw new Refusal("no_backend", "No backend is installed there. Install one, and log in.");
  return `ready for ${ready.join(", ")}`;
}

export function checkMachines(call: Call, setting: Setting): Promise<Finding>[] {
  return Object.entries(setting.config.machines ?? {}).map(async ([machine, settings]) => {
    const name = `machine ${machine}`;
    return checkMachine(call, machine, settings, setting).then(
      (detail) => ({ name, state: "ok", detail }),
      (error) => ({ name, state: "problem", detail: redactError(error) }),
    );
  });
}

/** Removes all that deleg8 has put on the machines of these projects. Gives those that could not be reached. */
export async function cleanMachines({ fleet, caller: { env } }: Call, projects: string[]): Promise<UninstalledAgent[]> {
  const failures: UninstalledAgent[] = [];
  const seen = new Set<string>();
  for (const project of projects) {
    const config = await loadConfig(project, env, fleet.home).catch(() => fleet.config);
    for (const [name, machine] of Object.entries(config.machines ?? {})) {
      const place = machine.ssh ?? JSON.stringify([name, machine.kubernetes]);
      if (seen.has(place)) continue;
      seen.add(place);
      const cleaning = machine.kubernetes
        ? fleet.machines.cluster(name, machine.kubernetes, env).deleteAll()
        : fleet.machines.host(name, machine, undefined, { config, env }).ask("uninstall", {});
      await cleaning.catch((error) =>
        failures.push({
          project,
          agent_id: `machine ${name}`,
          state: "dead",
          error: `${messageOf(error)} To leave it as it is, take it out of the config.`,
        }),
      );
    }
  }
  return failures;
}
