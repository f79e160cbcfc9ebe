import type { Agent } from "../agents/agent.ts";
import type { Call } from "../agents/call.ts";
import { namesOf } from "../changes/journal.ts";
import { redactDiff } from "../gate/secret-files.ts";
import { Refusal } from "../refusal.ts";
import type { Details, FilePatch, Inspected, InspectInput, KeyedInput, Patch } from "../schemas/page.ts";
import type { Frame } from "../schemas/results.ts";
import { redactError, unseal } from "../secrets.ts";
import { clip } from "../text.ts";
import { problemIn, type Turn } from "../turns/turn.ts";
import { agentView, clipFields, roomFor } from "../views/agent.ts";
import { landedPatch } from "../views/landed-diff.ts";
import { stagesOf } from "../views/stages.ts";
import { branchesOf, whereIsWork } from "../worktrees/whereabouts.ts";
import { whenChanged } from "./overview.ts";

/** One agent for the page, in portions that a browser can draw. Nothing here uses up a notice. */

/** Characters: read from the store for one call, and shown of one field, of a waiting message and of a diff. */
const READ = 500_000;
const FIELD = 20_000;
const MESSAGE = 600;
const DIFF = 2_000_000;

export function findByKey({ fleet }: Call, { agent_id, key }: KeyedInput): Agent {
  if (!key) return fleet.find(agent_id);
  const agent = fleet.lookUpSame({ name: agent_id, key });
  if (!agent) throw new Refusal("removed", `${agent_id} has been removed.`, agent_id);
  return agent;
}

export function messageText({ record }: Turn): string {
  return clip(redactError(unseal(record.prompt.text, {})), MESSAGE);
}

/** The newest frames between the two, so that a viewer skips a flood and does not fall behind it. */
function newestFrames({ fleet }: Call, key: string, { agent_id, after, before }: InspectInput): Frame[] {
  const frames: Frame[] = [];
  let read = 0;
  for (const { frame, size } of fleet.store.frames.backwards(key, after, before ?? Number.MAX_SAFE_INTEGER)) {
    const rest = (): string => `deleg8 output ${agent_id} --format raw --since-seq ${frame.seq - 1} has it all`;
    frames.push(size > FIELD && frame.type !== "end" ? clipFields(frame, FIELD, rest) : frame);
    read += size;
    if (read > READ) break;
  }
  return frames.reverse();
}

function detailsOf(call: Call, agent: Agent): Details {
  const { store } = call.fleet;
  const { key, runs, spec, review, doubts } = agent.record;
  const turn = call.fleet.shownTurn(agent);
  const { activity_ms: _, ...view } = agentView(call, agent, turn);
  // A running agent's work cannot be moved, and reading its journal at each change would slow it.
  const standing = agent.queue.active ? [] : store.journal.standing(key);
  const undoneTurns = store.journal.undoneTurns(key);
  const kept = new Set(namesOf(standing.filter((entry) => entry.turn === turn?.number)));
  const work = agent.queue.active ? undefined : whereIsWork(store, key);
  const stateOf = (file: string): string => {
    if (!work) return "";
    if (undoneTurns.includes(turn?.number ?? 0) && !kept.has(file)) return "undone";
    const { merged, branches = [] } = work.get(file) ?? {};
    const onBranch = branches.length > 0 ? `on ${branches.join(", ")}` : "";
    if (!spec.place.worktree) return onBranch;
    return merged === undefined ? "nothing to merge" : merged ? "merged" : onBranch || "unmerged";
  };
  const can = {
    merge: Boolean(work?.values().some(({ merged }) => !merged)),
    commit: Boolean(work?.size) && spec.place.project.git,
    undo: standing.length > 0,
    redo: !agent.queue.active && undoneTurns.length > 0,
  };
  return {
    agent: { ...view, text: undefined, doubts },
    problem: turn && problemIn(turn.result),
    refusals: turn?.result.violations.slice(0, roomFor(call).items),
    worktree: spec.place.worktree,
    waiting: agent.queue.waiting
      .filter(({ record }) => record.number === undefined)
      .map((each) => ({ turn: each.record.id, text: messageText(each) })),
    file_states: view.changed_files?.map(stateOf) ?? [],
    branches: work ? branchesOf(work) : [],
    can,
    review: review && { verdict: review.verdict, findings: review.findings, outdated: review.runs !== runs },
    earlier_reviews: (review?.digest && turn?.result.earlierReviews) || [],
    stages: stagesOf(agent, turn),
    work: [runs, !agent.queue.active, standing.length, can.merge].join(),
  };
}

export async function inspect(call: Call, input: InspectInput): Promise<Inspected> {
  const { key } = findByKey(call, input).record;
  const { details, version } = await whenChanged(call, input.seen, () => ({
    details: detailsOf(call, findByKey(call, input)),
    last: call.fleet.store.frames.last(key),
  }));
  return { details, version, frames: newestFrames(call, key, input) };
}

/** Every file is listed and counted. Its lines are given if they fit in what the files before it have left. */
function filesOf(patches: string[]): FilePatch[] {
  let room = DIFF;
  return patches.map((text) => {
    const start = `${text}\n@@ `.indexOf("\n@@ ") + 1;
    const count = (sign: string): number => text.slice(start).split(`\n${sign}`).length - 1;
    const cut = text.length > room && start < text.length;
    if (!cut) room -= text.length;
    return { text: cut ? text.slice(0, start) : text, added: count("+"), removed: count("-"), cut };
  });
}

export async function patch(call: Call, input: KeyedInput): Promise<Patch> {
  const agent = findByKey(call, input);
  const pending = await agent.workspace(call.caller.env).diff();
  const landed = pending ? "" : await landedPatch(call, agent.record);
  const whole = await redactDiff(pending || landed, agent.record.spec.place.project.root, call.caller.env);
  // Notes on what was left out stand before the first file.
  const start = `${whole}\ndiff --git `.search(/^diff --git /m);
  const notes = whole.slice(0, start).split("\n").filter(Boolean);
  if (landed) notes.push("This work has been merged into your files.");
  if (agent.queue.active && !agent.record.spec.place.worktree)
    notes.push("The running turn may have changed more since.");
  const patches = whole.slice(start).split(/(?<=\n)(?=diff --git )/);
  return { files: filesOf(patches.filter(Boolean)), notes };
}
