import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { runShell } from "../processes/shell.ts";
import { newTag } from "../processes/tags.ts";
import { messageOf, problemOf, Refusal } from "../refusal.ts";
import { filesView, whileResting } from "../requests/moving-work.ts";
import { enforcementFor } from "../sandbox/probe.ts";
import type { Merged, MergedAgent, MergeInput } from "../schemas/merge.ts";
import type { Code } from "../schemas/problems.ts";
import { secretsOf, unsealCommand } from "../secrets.ts";
import { clip, duration } from "../text.ts";
import { fitting } from "../views/batch.ts";
import type { Workspace } from "../worktrees/workspace.ts";

/** Other merges wait for a check, so it must end even where the agent has no `timeout_ms`. */
const LONGEST_CHECK_MS = 3_600_000;
const ERROR_LENGTH = 1500;

/** Runs `verify` as a turn would: in the agent's sandbox, and under its locks. */
async function check(
  { fleet, caller: { env }, cancelled }: Call,
  agent: Agent,
  workspace: Workspace,
  command: string,
): Promise<void> {
  const { key, spec } = agent.record;
  const secrets = secretsOf(spec.place.project.root);
  const limit = spec.timeout_ms ?? LONGEST_CHECK_MS;
  const ending = new AbortController();
  const cut = (why: string): void => ending.abort(new Refusal("check_failed", `Nothing was merged: ${why}`));
  using _ = setTimeout(cut, limit, `verify took over ${duration(limit)}.`);
  const signal = AbortSignal.any([cancelled, ending.signal]);
  const gate = agent.newGate(env, newTag(), "command");
  try {
    await gate.startTurn(fleet.store.frames.last(key).turn, { violation() {}, lock() {}, cut });
    const verdict = await gate.admitCheck(command, signal);
    if (!verdict.allowed)
      throw new Refusal("check_failed", `Nothing was merged, because verify could not run: ${verdict.reason}`);
    const running = runShell({ command, wrapper: verdict.wrapper, cwd: workspace.cwd, env, signal, secrets });
    const { exit_code, output } = await running.finally(verdict.done);
    if (exit_code === 0) return;
    throw new Refusal(
      "check_failed",
      `Nothing was merged: with your newer files, \`${secrets.redact(command)}\` fails with exit code ${exit_code}. ` +
        `The last output:\n${workspace.explained(output)}`,
      secrets.redact(command),
      "sync",
    );
  } finally {
    await gate.endTurn().finally(() => gate.close());
  }
}

function mergeOne(call: Call, agent_id: string, { branch, message }: MergeInput): Promise<MergedAgent> {
  const { fleet, caller } = call;
  const agent = fleet.find(agent_id);
  const { verify, rules, place } = agent.record.spec;
  return whileResting(call, agent, "merge", async (workspace) => {
    if (branch) {
      const { files, commit } = await workspace.commit({ branch, message: message ?? `Work of ${agent_id}` });
      if (files.length === 0) return filesView(call, agent_id, files, "There was nothing to commit.");
      return { ...filesView(call, agent_id, files), commit };
    }
    let note = "";
    const run = async (): Promise<void> => {
      await check(call, agent, workspace, unsealCommand(verify ?? "", caller.env));
      note = "verify passed together with your newer files.";
    };
    const isChecked = verify && place.worktree;
    const files = await workspace.merge(
      isChecked ? { run, breaksLinks: (await enforcementFor(rules, fleet.home, caller.env)).watcher } : undefined,
    );
    return filesView(call, agent_id, files, files.length === 0 ? "There was nothing to merge." : note);
  });
}

/** Of several agents, one that is refused does not hold up the next. Of a batch, only those that completed are merged. */
export async function merge(call: Call, input: MergeInput): Promise<Merged> {
  const { fleet } = call;
  const names = [...new Set([input.agent_id ?? input.agent_ids ?? []].flat())];
  if (names.length === 1 && !fleet.batches.get(names[0])) return mergeOne(call, names[0] as string, input);
  const results: (MergedAgent & { error?: string; code?: Code })[] = [];
  for (const { record } of fleet.expand(names, input.agent_id ? "agent_id" : "agent_ids")) {
    const { name: agent_id, outcome, state } = record;
    call.cancelled.throwIfAborted();
    try {
      if (!names.includes(agent_id) && outcome !== "completed") {
        throw new Refusal(
          "unfinished",
          `Left out, as it is ${outcome ?? state}. To merge it anyway, name it.`,
          agent_id,
        );
      }
      results.push(await mergeOne(call, agent_id, input));
    } catch (error) {
      results.push({ agent_id, files: [], error: clip(messageOf(error), ERROR_LENGTH), code: problemOf(error).code });
    }
  }
  const { refused = [], done = [] } = Object.groupBy(results, ({ error }) => (error ? "refused" : "done"));
  const detailed = results.filter(({ agent_id, error }) => error || names.includes(agent_id));
  const { shown, more } = fitting(call, detailed, (result) => result);
  if (shown.length === results.length) return { agents: shown };
  const rest = more ? ` Results left out: ${more}.` : "";
  return { agents: shown, note: `Agents merged: ${done.length}. Agents not merged: ${refused.length}.${rest}` };
}
