import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { isBusy } from "../agents/lifecycle.ts";
import { STOPPED } from "../agents/remove.ts";
import { namesOf } from "../changes/journal.ts";
import { Refusal } from "../refusal.ts";
import { earlierTurn } from "../requests/messages.ts";
import type { Acted, ActInput, MessageInput, Plan, PlanInput } from "../schemas/page.ts";
import type { StoppedAgent } from "../schemas/results.ts";
import { counted } from "../text.ts";
import type { Turn } from "../turns/turn.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import { findByKey, messageText } from "./inspect.ts";
import { merge } from "./merge.ts";
import { send } from "./send.ts";
import { stop } from "./stop.ts";
import { undo } from "./undo.ts";

/** The page's buttons. A dialog shows a plan, and the action then touches what the plan names or nothing. */

interface PageStep {
  plan: Omit<Plan, "stamp">;
  /** What else must stay the same until the user has answered. */
  depends?: unknown;
  /** Gives what happened, in words. */
  run(input: ActInput): Promise<string>;
}

function endTurn(agent: Agent, turn: Turn | undefined): PageStep {
  if (!turn) throw new Refusal("outdated", "Nothing was stopped: that turn is no longer running or waiting.");
  const { queue } = agent;
  const { id, number } = turn.record;
  const waiting = queue.waiting.filter((other) => other !== turn).map(messageText);
  return {
    plan: { turn: number, message: number ? undefined : messageText(turn), waiting },
    depends: id,
    async run() {
      await queue.stop(turn, STOPPED);
      const { outcome } = turn.record.result;
      if (outcome !== "aborted") return `Nothing was stopped: the turn had just ended, as ${outcome}.`;
      if (!number) return "The message was withdrawn, and never ran.";
      return `Turn ${number} was stopped.${queue.all.length ? " The next message goes ahead." : ""}`;
    },
  };
}

function remove(call: Call, { record, queue, run }: Agent): PageStep {
  return {
    plan: { turn: run?.turn.record.number, waiting: queue.waiting.map(messageText) },
    depends: record.runs,
    async run() {
      const { dropped } = (await stop(call, { agent_id: record.name, remove: true })) as StoppedAgent;
      return `Removed.${dropped ? ` ${counted(dropped, "waiting message")} never ran.` : ""}`;
    },
  };
}

async function mergeWork(call: Call, agent_id: string, workspace: Workspace): Promise<PageStep> {
  const files = await workspace.planMerge();
  if (files.length === 0) throw new Refusal("nothing_to_do", "There is nothing to merge.");
  return {
    plan: { files },
    async run({ branch, message }) {
      const { files: moved = [], commit, note } = await merge(call, { agent_id, branch, message });
      if (moved.length === 0) return note ?? "";
      const what = counted(moved.length, "file");
      return commit ? `Committed ${what} to ${branch}, as ${commit.slice(0, 10)}.` : `Merged ${what}. ${note ?? ""}`;
    },
  };
}

async function undoTurn(call: Call, { record }: Agent, workspace: Workspace): Promise<PageStep> {
  const { turn, files, merged, left, lost } = await workspace.planUndo();
  const earlier = turn < call.fleet.store.frames.last(record.key).turn;
  return {
    plan: { turn, earlier, files, merged, left: [...left, ...lost] },
    async run() {
      const done = await undo(call, { agent_id: record.name, turn });
      return done.files.length ? `Undid turn ${turn}: ${counted(done.files.length, "file")}.` : "Nothing was changed.";
    },
  };
}

function redoTurn(call: Call, { record }: Agent): PageStep {
  const { store, root } = call.fleet;
  const last = store.journal.lastUndo(record.key);
  if (!last) throw new Refusal("nothing_to_do", "There is nothing to redo.");
  const { turn, edits } = last;
  const merged = record.spec.place.worktree ? namesOf(edits[root] ?? []) : [];
  return {
    plan: { turn, files: namesOf(Object.values(edits).flat()), merged },
    depends: last.id,
    async run() {
      const done = await undo(call, { agent_id: record.name, redo: true });
      return `Brought turn ${turn} back: ${counted(done.files.length, "file")}.`;
    },
  };
}

function stepFor(call: Call, agent: Agent, { action, turn }: PlanInput): PageStep | Promise<PageStep> {
  const { record, queue } = agent;
  if (action === "stop") return endTurn(agent, queue.all[0]);
  const named = queue.waiting.find((each) => each.record.id === turn);
  if (action === "withdraw") return endTurn(agent, named);
  if (action === "remove") return remove(call, agent);
  if (isBusy(record.state) && !agent.held)
    throw new Refusal(
      "busy",
      `Nothing was changed: ${record.name} is ${record.state}. Wait for it, or press Stop.`,
      record.name,
    );
  if (action === "redo") return redoTurn(call, agent);
  const workspace = agent.workspace(call.caller.env);
  return action === "undo" ? undoTurn(call, agent, workspace) : mergeWork(call, record.name, workspace);
}

async function stamped(call: Call, input: PlanInput): Promise<PageStep & { stamp: string }> {
  const agent = findByKey(call, input);
  const step = await stepFor(call, agent, input);
  return { ...step, stamp: Bun.hash(JSON.stringify([step.plan, step.depends, agent.record.runs])).toString(36) };
}

export async function plan(call: Call, input: PlanInput): Promise<Plan> {
  const { plan, stamp } = await stamped(call, input);
  return { ...plan, stamp };
}

export async function act(call: Call, input: ActInput): Promise<Acted> {
  const { stamp, run } = await stamped(call, input);
  if (stamp !== input.stamp)
    throw new Refusal(
      "outdated",
      `Nothing was done: ${input.agent_id} has moved on since you were asked. Look, and try again.`,
      input.agent_id,
    );
  return { said: (await run(input)).trim() };
}

export async function message(call: Call, { key, turn, send: input }: MessageInput): Promise<Record<string, never>> {
  const agent = key ? findByKey(call, { agent_id: input.agent_id, key }) : undefined;
  if (agent && input.mode !== "queue" && !earlierTurn(call, agent) && agent.run?.turn.record.id !== turn)
    throw new Refusal("outdated", `Nothing was sent: the turn that you meant to ${input.mode} has ended.`);
  await send(call, { ...input, background: true });
  return {};
}
