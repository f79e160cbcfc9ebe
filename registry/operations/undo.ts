import { isAbsolute, normalize, relative } from "node:path";
import type { Call } from "../agents/call.ts";
import type { Undone } from "../changes/undo.ts";
import { isWithin } from "../paths.ts";
import { problemOf, Refusal } from "../refusal.ts";
import { filesView, whileResting } from "../requests/moving-work.ts";
import type { UndoInput } from "../schemas/inputs.ts";
import type { UndoResult } from "../schemas/results.ts";
import { redactError } from "../secrets.ts";
import type { AgentRecord } from "../store/records.ts";
import { compact, roomFor } from "../views/agent.ts";
import { fitting } from "../views/batch.ts";
import type { Workspace } from "../worktrees/workspace.ts";

/** Results name files from the top of the tree. An absolute path may lead into the agent's tree or the project. */
function fromTop(file: string, tops: string[]): string {
  const top = isAbsolute(file) && tops.find((folder) => isWithin(file, folder));
  return normalize(top ? relative(top, file) : file).replace(/^\.$|^\.\/|\/$/g, "");
}

function undoOne(call: Call, record: AgentRecord, { files, turn, redo }: UndoInput): Promise<Undone> {
  const { fleet, caller } = call;
  const take = (workspace: Workspace): Promise<Undone> =>
    workspace.undo({ redo, turn, files: files?.map((file) => fromTop(file, [workspace.root, fleet.root])) });
  const agent = fleet.lookUp(record.name);
  return agent?.record.key === record.key
    ? whileResting(call, agent, "undo", take)
    : take(fleet.workspace(record.spec.place, caller.env));
}

/** Takes back the last turn of each, the newest first. One that is refused does not hold up the next. */
async function undoBatch(call: Call, records: AgentRecord[], input: UndoInput): Promise<UndoResult> {
  const { agent_id, files, redo } = input;
  const { journal } = call.fleet.store;
  if (files)
    throw new Refusal(
      "is_batch",
      `files: ${agent_id} is a batch. Name the agent that changed them; output lists each one's files.`,
      agent_id,
    );
  const busy = call.fleet.busy.find(({ record, held }) => record.spec.batch === agent_id && !held);
  if (busy) throw new Refusal("busy", `${agent_id} is still at work.`, agent_id, "wait", "stop_turn");
  const authors = records
    .filter(({ key }) => (redo ? journal.lastUndo(key) : journal.standing(key).length > 0))
    .sort((a, b) => ((b.ended ?? 0) - (a.ended ?? 0)) * (redo ? -1 : 1));
  if (authors.length === 0)
    throw new Refusal(
      "nothing_to_do",
      `There is nothing to ${redo ? "redo" : "undo"} for any agent of ${agent_id}.`,
      agent_id,
    );
  const done: Undone[] = [];
  const refused: NonNullable<UndoResult["refused"]> = [];
  for (const record of authors) {
    call.cancelled.throwIfAborted();
    await undoOne(call, record, input).then(
      (each) => done.push(each),
      (error) => refused.push({ agent_id: record.name, error: redactError(error), code: problemOf(error).code }),
    );
  }
  const all = (list: "files" | "left" | "lost"): string[] => [...new Set(done.flatMap((each) => each[list]))];
  const { shown, more } = fitting(call, refused, (each) => each);
  const lists = { files: all("files"), left: all("left"), lost: all("lost") };
  return {
    ...undoneView(call, agent_id, lists, more ? `${more} more were refused.` : ""),
    ...compact({ refused: shown }),
  };
}

/** It works on a removed agent or batch too, for `keep_days`. */
export async function undo(call: Call, input: UndoInput): Promise<UndoResult> {
  const { fleet } = call;
  const { store, root } = fleet;
  const { agent_id, redo } = input;
  const live = fleet.lookUp(agent_id)?.record;
  const members = fleet.batches.get(agent_id) && store.batches.agents(root, agent_id);
  const removed = live || members ? undefined : store.removed.byName(root, agent_id);
  // A batch's agents may have been removed one by one. Those of an older batch of its name ended before it began.
  const began = members?.[0]?.created ?? 0;
  const gone = live ? [] : store.removed.ofBatch(root, agent_id).filter((record) => (record.removed?.at ?? 0) >= began);
  if (members || (gone[0]?.removed?.at ?? 0) > (removed?.removed?.at ?? 0))
    return undoBatch(call, [...(members ?? []), ...gone], input);
  const done = await undoOne(call, live ?? removed ?? fleet.find(agent_id).record, input);
  const unchanged = `Nothing was changed, and turn ${done.turn} still stands; turn names an earlier one.`;
  return { ...undoneView(call, agent_id, done, done.files.length === 0 && !redo ? unchanged : ""), turn: done.turn };
}

function undoneView(call: Call, agent_id: string, done: Omit<Undone, "turn">, note: string): UndoResult {
  const { items } = roomFor(call);
  const notes = [
    note,
    done.left.length > 0
      ? "Those in left may be someone else's changes. Name them in files to take them back too."
      : "",
    done.lost.length > 0 ? "What those in not_restored held was too large or unreadable, and was not kept." : "",
  ];
  const more = compact({ left: done.left.slice(0, items), not_restored: done.lost.slice(0, items) });
  return { ...filesView(call, agent_id, done.files, ...notes), ...more };
}
