import { mkdir } from "node:fs/promises";
import { join, relative } from "node:path";
import type { Agent } from "../agents/agent.ts";
import { type Call, settingOf } from "../agents/call.ts";
import { removeAgent } from "../agents/remove.ts";
import { launchFor } from "../backends/installed.ts";
import { userHome } from "../config/settings-files.ts";
import type { Order } from "../machines/protocol.ts";
import { isWithin, realPath } from "../paths.ts";
import { runShell } from "../processes/shell.ts";
import { Refusal } from "../refusal.ts";
import type { BackendChoice } from "../schemas/conversation.ts";
import type { Rules } from "../schemas/rules.ts";
import { secretsOf, unsealCommand } from "../secrets.ts";
import type { Spec, TurnRecord } from "../store/records.ts";
import { choose } from "../turns/models.ts";
import { checkModel, pickModel } from "./choice.ts";
import { newRecord } from "./spec.ts";

// Turns another machine's order into an agent and a turn here.

/** `tree` is the agent's folder here. */
export type HostedOrder = Order & { tree: string };

/** The other daemon decides when its agents go. */
const CENTURY_MS = 100 * 365 * 24 * 3_600_000;

/** Paths in the other machine's project or home become the same paths in the agent's folder or the home here. */
function pathsHere({ caller }: Call, { origin, spec, tree }: HostedOrder, paths: string[] = []): string[] {
  const moves = [
    [origin.worktree, tree],
    [spec.place.project.root, tree],
    [origin.home, userHome(caller.env)],
  ] as const;
  return paths.map((path) => {
    const [from, to] = moves.find(([folder]) => isWithin(path, folder)) ?? ["", ""];
    return to + path.slice(from.length);
  });
}

function rulesHere(call: Call, order: HostedOrder): Rules {
  const { rules } = order.spec;
  return {
    ...rules,
    ownRepository: true,
    writable: pathsHere(call, order, rules.writable),
    hidden: pathsHere(call, order, rules.hidden),
    readable: pathsHere(call, order, rules.readable),
    alsoReadable: pathsHere(call, order, rules.alsoReadable),
  };
}

const spelled = ({ backend, choice: { model = "", effort = "" } }: BackendChoice): string =>
  `${backend}:${model}#${effort}`;

export async function createHosted(call: Call, order: HostedOrder, signal: AbortSignal): Promise<void> {
  const { fleet, caller } = call;
  const { tree, spec: sent } = order;
  const { place, choice } = sent;
  const cwd = join(tree, relative(place.project.root, place.cwd));
  const spec: Spec = {
    ...sent,
    idle_ttl: CENTURY_MS,
    dead_ttl: CENTURY_MS,
    machine: undefined,
    batch: undefined,
    review: undefined,
    merge: undefined,
    escalate: undefined,
    judges: undefined,
    place: { ...place, project: { root: tree, git: true }, cwd, worktree: false },
    rules: rulesHere(call, order),
  };
  // Only this machine knows its models, so it checks the names.
  const asked = { agent_id: place.agent, ...choice, fallback_model: sent.fallback?.map(spelled) };
  const fallback = await pickModel(spec, settingOf(call), asked, {}, signal);
  if (sent.escalate) await checkModel("escalate_model", spelled(sent.escalate), spec, settingOf(call));
  await mkdir(cwd, { recursive: true });
  const secrets = secretsOf(tree).learnEnv(caller.env);
  const command = spec.setup && unsealCommand(spec.setup, caller.env);
  const { exit_code = 0, output = "" } = command
    ? await runShell({ command, cwd: tree, env: caller.env, signal, secrets })
    : {};
  if (exit_code !== 0)
    throw new Refusal(
      "setup_failed",
      `worktree_setup exited with code ${exit_code}. Fix it, then try again. Its last output:\n${output}`,
    );
  const namesake = fleet.lookUp(place.agent);
  if (namesake) await removeAgent(fleet, namesake, caller.env);
  const agent = fleet.agent({ ...newRecord(call, spec), spent: order.spent });
  agent.fallback = fallback;
  agent.commit([]);
  fleet.keep(agent);
}

/** What changes if the other machine wants another model or backend than the agent has here. */
async function newModel(call: Call, here: Spec, wanted: BackendChoice): Promise<Partial<BackendChoice>> {
  const { backend, choice } = wanted;
  if (backend !== here.backend) return checkModel("model", spelled(wanted), here, settingOf(call));
  if (Bun.deepEquals(choice, here.choice)) return {};
  return { choice: await choose(here, launchFor(backend, settingOf(call)), choice.model, choice.effort) };
}

/** The options of an order's turn. It brings the agent's rules, check and model as they now stand over there. */
export async function hostedTurn(call: Call, { record }: Agent, order: HostedOrder): Promise<Partial<TurnRecord>> {
  const { spec, allow, timeout_ms } = order;
  // Until the other machine has had news of a turn, it knows the model only by the loose name that it sent.
  const model = order.since > 0 && (await newModel(call, record.spec, spec));
  return {
    change: { ...rulesHere(call, order), ...model, verify: spec.verify ?? (record.spec.verify && "") },
    allow: allow && { ...allow, paths: pathsHere(call, order, allow.paths).map((path) => realPath(path)) },
    timeout_ms,
  };
}
