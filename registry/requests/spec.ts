import { realpathSync, statSync } from "node:fs";
import type { Call } from "../agents/call.ts";
import type { Launch } from "../backends/contract.ts";
import { adapterFor, type Setting } from "../backends/installed.ts";
import { loadExpert } from "../config/experts.ts";
import { resolvePath } from "../config/settings-files.ts";
import { parseGlob } from "../gate/globs.ts";
import { checkEach } from "../gate/rules.ts";
import { findProject } from "../git/project.ts";
import { Refusal, rephrased } from "../refusal.ts";
import type { SpawnInput } from "../schemas/inputs.ts";
import type { AgentRecord, DraftSpec, Place, Spec } from "../store/records.ts";
import { paragraphs } from "../text.ts";
import { checkResultSchema } from "../turns/answers.ts";
import { runnerOf } from "../turns/runner.ts";
import { NOTHING } from "../turns/usage.ts";
import { checkModel, pickBackend, pickModel, splitModel } from "./choice.ts";
import { addMerge } from "./landing.ts";
import { chooseMachine } from "./machines.ts";
import { requireAbility } from "./messages.ts";
import { reviewerRequest } from "./reviewers.ts";
import { notesOnHome, rulesOf } from "./rules.ts";

export interface BuiltSpec {
  spec: Spec;
  launch: Launch;
  /** The agents that it comes after. */
  after: Place[];
  /** The key of an agent whose worktree's base it starts from, in place of the user's present files. */
  startsLike?: string;
  /** That the fallback model took over at once. */
  fallback?: string;
  /** What was done that the caller did not ask for. */
  notes: string[];
}

export const newKey = (): string => crypto.getRandomValues(new Uint8Array(5)).toHex();

export function placeOf({ caller, fleet }: Call, input: SpawnInput): Place {
  const { config, root } = fleet;
  const configured = config.cwd ? resolvePath(config.cwd, root, caller.env) : caller.folder;
  const folder = input.cwd ? resolvePath(input.cwd, caller.folder, caller.env) : configured;
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Refusal("not_found", `cwd: there is no folder ${folder}. Create it, or name one that exists.`, folder);
  }
  const cwd = realpathSync(folder);
  return {
    key: newKey(),
    agent: input.agent_id,
    project: findProject(cwd),
    cwd,
    worktree: input.worktree ?? config.worktree ?? false,
  };
}

function predecessorsOf({ fleet }: Call, { agent_id, initial_prompt }: SpawnInput, names: string[] = []): Place[] {
  if (names.includes(agent_id))
    throw new Refusal(
      "invalid_input",
      `after: ${agent_id} cannot wait for itself; that is a cycle. Take it out.`,
      "after",
    );
  if (names.length && !initial_prompt)
    throw new Refusal("invalid_input", "after: there is nothing to start. Give an initial_prompt.", "after");
  // Only agents that exist can be named, so no longer cycle can form.
  return fleet.expand(names, "after").map(({ record }) => record.spec.place);
}

function forkSource({ fleet }: Call, name: string, backend: string | undefined): AgentRecord & { session: string } {
  const { record } = fleet.find(name, "fork_from");
  const { session, hasReplied, spec } = record;
  if (!session || !hasReplied)
    throw new Refusal("unfinished", `fork_from: ${name} has no conversation yet. Wait for its first reply.`, name);
  if (backend && backend !== spec.backend) {
    throw new Refusal(
      "unsupported",
      `fork_from: ${name} runs on ${spec.backend}, and a conversation cannot move to ${backend}. Leave backend out.`,
      "fork_from",
    );
  }
  return { ...record, session };
}

/** Turns the arguments of `spawn` and the config into all that an agent is, refusing what cannot work. */
export async function buildSpec(call: Call, given: SpawnInput, setting: Setting): Promise<BuiltSpec> {
  const { config, env } = setting;
  const input =
    typeof given.model === "string" && !given.backend ? { ...given, ...splitModel(given.model, config) } : given;
  const options = { ...config, ...input };
  const sealed = (text: string | undefined): string | undefined => text && call.fleet.secrets.seal(text, env);
  if (options.fork_from && options.session_id)
    throw new Refusal("invalid_input", "Give fork_from or session_id, not both.", "fork_from");

  const source = options.fork_from ? forkSource(call, options.fork_from, input.backend?.toLowerCase()) : undefined;
  const { backend, usual } = source
    ? { backend: source.spec.backend, usual: { default_model: source.model, effort: source.spec.choice.effort } }
    : pickBackend(input, setting);
  const machine = source ? (input.machine ?? source.spec.machine) : options.machine;
  const runner = runnerOf({ machine });
  const launch = runner.launch(backend, setting);

  const adapter = await adapterFor(backend);
  if (source) requireAbility(backend, adapter, "fork", "fork_from");
  if (options.session_id) requireAbility(backend, adapter, "sessions", "session_id");
  if (options.images?.length) requireAbility(backend, adapter, "images", "images");

  const session = source?.session ?? options.session_id;
  const expert = options.expert ? await loadExpert(options.expert, setting) : undefined;
  if (input.result_schema) await checkResultSchema(input.result_schema);
  checkEach("check_files", options.check_files ?? [], parseGlob);
  const spec: DraftSpec = {
    backend,
    choice: {},
    from: session ? { session, fork: source !== undefined } : undefined,
    place: placeOf(call, input),
    machine,
    preamble: call.fleet.secrets.seal(paragraphs(expert?.prompt, options.preamble), env),
    rules: rulesOf(input, setting),
    verify: sealed(options.verify) || undefined,
    check_files: options.check_files,
    trials: options.trials,
    result_schema: input.result_schema ?? expert?.schema,
    review: options.review?.length ? [...new Set(options.review)] : undefined,
    judges: (expert?.schema && !input.result_schema) || undefined,
    budget: options.budget,
    copy: config.worktree_copy ?? [],
    setup: sealed(config.worktree_setup),
    timeout_ms: options.timeout_ms,
    idle_ttl: input.idle_ttl,
    dead_ttl: input.dead_ttl,
  };

  await addMerge(call, spec, input, options.merge);
  const after = predecessorsOf(call, input, options.after);
  await runner.checkCommands?.(spec, undefined, setting);
  const aboutMachine = await chooseMachine(call, spec, input, setting, source);
  // Only a worktree can be given another worktree's code.
  const { place } = spec;
  const needsOne =
    !place.worktree && after.some((other) => other.worktree && other.project.root === place.project.root);
  if (needsOne) spec.place = { ...place, worktree: true };
  const notes = needsOne
    ? ["It got a worktree, to have the code that it comes after. merge brings in what it changes."]
    : [];

  const fallback = await pickModel(spec, setting, input, usual, call.cancelled);
  // A reviewer that cannot work is better found now than at night.
  for (const name of spec.review ?? [])
    await buildSpec(
      call,
      ...reviewerRequest(name, { agent_id: input.agent_id, budget: options.budget }, setting),
    ).catch((error) => {
      throw rephrased(error, (why) => `review: ${name}: ${why}`);
    });
  if (options.escalate_model) spec.escalate = await checkModel("escalate_model", options.escalate_model, spec, setting);
  return {
    spec,
    launch,
    after,
    fallback,
    notes: [...notes, ...aboutMachine, ...notesOnHome(spec.rules, place.project.root, env)],
  };
}

export function newRecord({ id, fleet }: Call, spec: Spec): AgentRecord {
  const { key, agent: name } = spec.place;
  const unused = { hasReplied: false, briefed: false, runs: 0, spent: NOTHING, tasks: [] };
  return { key, project: fleet.root, name, call: id, state: "idle", since: Date.now(), spec, ...unused };
}
