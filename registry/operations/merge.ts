import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import type { Tree } from "../changes/tree.ts";
import { admitToMerge } from "../checks/merging.ts";
import type { Published } from "../forge/publish.ts";
import { foldersAbove, type Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import { leftNote, planDelivery } from "../pipeline/landing/deliver.ts";
import { runPutOff } from "../pipeline/landing/put-off.ts";
import type { Landed } from "../pipeline/landing/queue.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { filesView, whileResting } from "../requests/moving-work.ts";
import type { Merged, MergedAgent, MergeInput } from "../schemas/merge.ts";
import type { Code } from "../schemas/problems.ts";
import { redactProblem } from "../secrets.ts";
import { clip, someOf } from "../text.ts";
import { compact } from "../views/agent.ts";
import { fitting } from "../views/batch.ts";

const ERROR_LENGTH = 1500;
/** With more files than this left behind in one folder, the folder is named. */
const MOST_IN_FOLDER = 3;

/** Names an ignored folder in place of the many files in it. */
async function shortened(tree: Tree, paths: Path[]): Promise<Path[]> {
  const byFolder = new Map<Path, Path[]>();
  await paced(paths, async (path) => {
    let top = path;
    for (const folder of foldersAbove(path)) if ((await tree.kindOf(folder, true)) !== "source") top = folder;
    byFolder.getOrInsert(top, []).push(path);
  });
  return [...byFolder].flatMap(([folder, files]) => (files.length > MOST_IN_FOLDER ? `${folder}/` : files));
}

interface Outcome {
  result: MergedAgent;
  left: Path[];
  /** The agents whose checks earlier merges have broken. */
  broken: string[];
  putOff?: Landed["putOff"];
}

async function outcomeOf(
  call: Call,
  agent: Agent,
  done: Landed & Published,
  warning: string,
  isToBranch: boolean,
): Promise<Outcome> {
  const { files, commit, pr, note: checked, doubt, broken, putOff, pushNote = "" } = done;
  const left = await shortened(agent.workspace(call.caller.env).tree, done.left);
  const notes =
    files.length > 0
      ? [warning, doubt ?? "", checked ?? ""]
      : [`There was nothing to ${isToBranch ? "commit" : "merge"}.`];
  const view = filesView(call, agent.record.name, files, ...notes, pushNote, leftNote(left));
  return {
    result: { ...view, ...compact({ commit, pr }) },
    left,
    broken: broken.map(({ owner }) => owner.name),
    putOff,
  };
}

/** Keeps agents from starting a turn, until it is disposed of. */
class Hold implements AsyncDisposable {
  readonly #released = Promise.withResolvers<void>();
  readonly #ends: Promise<void>[] = [];

  /** Resolves once the agent rests. */
  add(call: Call, agent: Agent): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const rest = (): Promise<void> => Promise.try(resolve).then(() => this.#released.promise);
    this.#ends.push(whileResting(call, agent, "merge", rest).catch(reject));
    return promise;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#released.resolve();
    await Promise.all(this.#ends);
  }
}

/** All the work for one target enters its queue at once, so that it is checked together. Targets take turns. */
async function mergeAll(
  call: Call,
  agents: Agent[],
  input: MergeInput,
  named: string[],
): Promise<PromiseSettledResult<Outcome>[]> {
  await using hold = new Hold();
  const held = await Promise.allSettled(
    agents.map(async (agent) => {
      const { name, outcome, state } = agent.record;
      if (!named.includes(name) && outcome !== "completed")
        throw new Refusal("unfinished", `Left out, as it is ${outcome ?? state}. To merge it anyway, name it.`, name);
      await hold.add(call, agent);
    }),
  );
  const results: PromiseSettledResult<Outcome>[] = [];
  /** Of the work that changed the present target last. */
  let last: Outcome | undefined;
  const byTarget = new Map<string | undefined, (() => Promise<void>)[]>();
  for (const [index, agent] of agents.entries()) {
    const refused = (reason: unknown): void => {
      results[index] = { status: "rejected", reason };
    };
    const plan = async (): Promise<void> => {
      if (held[index]?.status === "rejected") throw held[index].reason;
      const warning = admitToMerge(call.fleet.store, agent.record, named);
      const { branch, start } = await planDelivery(call, agent, input, {
        named,
        mayGoUnchecked: named.includes(agent.record.name),
      });
      const deliver = async (): Promise<void> => {
        const value = await outcomeOf(call, agent, await start(), warning, !!branch);
        results[index] = { status: "fulfilled", value };
        if (value.putOff) last = value;
      };
      byTarget.getOrInsert(branch, []).push(() => deliver().catch(refused));
    };
    await plan().catch(refused);
  }
  for (const [branch, deliveries] of byTarget) {
    call.cancelled.throwIfAborted();
    await Promise.all(deliveries.map((deliver) => deliver()));
    const broken = await runPutOff(call.fleet, last?.putOff ?? [], branch, call.cancelled);
    last?.broken.push(...broken.map(({ owner }) => owner.name));
    last = undefined;
  }
  return results;
}

/** Of several agents, one that is refused does not hold up the next. Of a batch, only those that completed are merged. */
export async function merge(call: Call, input: MergeInput): Promise<Merged> {
  const { fleet } = call;
  const names = [...new Set([input.agent_id ?? input.agent_ids ?? []].flat())];
  const isOne = names.length === 1 && !fleet.batches.get(names[0]);
  const agents = fleet.expand(names, input.agent_id || isOne ? "agent_id" : "agent_ids");
  const outcomes = await mergeAll(call, agents, input, names);
  const allLeft = new Set(outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value.left : [])));
  const results = outcomes.map((outcome, index): MergedAgent & { error?: string; code?: Code } => {
    if (outcome.status === "fulfilled") return outcome.value.result;
    const { reason } = outcome;
    if (isOne) throw reason;
    const agent_id = agents[index]?.record.name as string;
    const refusal = redactProblem(reason);
    const error = clip(messageOf(reason), ERROR_LENGTH);
    return { agent_id, files: [], error, code: refusal.code, ...(call.caller.whole && { refusal }) };
  });
  if (isOne) return results[0] as MergedAgent;
  const { refused = [], done = [] } = Object.groupBy(results, ({ error }) => (error ? "refused" : "done"));
  const detailed = results.filter(({ agent_id, error }) => error || input.pr || names.includes(agent_id));
  const { shown, more } = fitting(call, detailed, (result) => result);
  const broken = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value.broken : []));
  const failing = broken.length > 0 ? `These agents' checks now fail: ${someOf(broken)}. Send to them with sync.` : "";
  if (shown.length === results.length) return { agents: shown, ...compact({ note: failing }) };
  const rest = more ? ` Results left out: ${more}.` : "";
  const counts = `Agents merged: ${done.filter(({ files }) => files.length > 0).length}. Agents not merged: ${refused.length}.${rest}`;
  return { agents: shown, note: [counts, failing, leftNote([...allLeft])].filter(Boolean).join(" ") };
}
