import { isAbsolute, normalize, relative } from "node:path";
import type { Undone } from "../changes/undo.ts";
import { isWithin } from "../paths.ts";
import type { UndoInput } from "../schemas/inputs.ts";
import type { UndoResult } from "../schemas/results.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import type { Call } from "./call.ts";
import { filesView, whileResting } from "./files.ts";
import { compact, roomFor } from "./views.ts";

/** Results name files from the top of the tree. An absolute path may lead into the agent's tree or the project. */
function fromTop(file: string, tops: string[]): string {
  const top = isAbsolute(file) && tops.find((folder) => isWithin(file, folder));
  return normalize(top ? relative(top, file) : file).replace(/^\.$|^\.\/|\/$/g, "");
}

/** It works on a removed agent too, for `keep_days`. */
export async function undo(call: Call, { agent_id, files, turn, redo }: UndoInput): Promise<UndoResult> {
  const { fleet, caller } = call;
  const take = (workspace: Workspace): Promise<Undone> =>
    workspace.undo({ redo, turn, files: files?.map((file) => fromTop(file, [workspace.root, fleet.root])) });
  const removed = fleet.lookUp(agent_id) ? undefined : fleet.store.removed.byName(fleet.root, agent_id);
  const done = await (removed
    ? take(fleet.workspace(removed.spec.place, caller.env))
    : whileResting(call, fleet.find(agent_id), "undo", take));
  const { items } = roomFor(call);
  const notes = [
    done.files.length === 0 && !redo
      ? `Nothing was changed, and turn ${done.turn} still stands; turn names an earlier one.`
      : "",
    done.left.length > 0
      ? "Those in left may be someone else's changes. Name them in files to take them back too."
      : "",
    done.lost.length > 0 ? "What those in not_restored held was too large or unreadable, and was not kept." : "",
  ];
  const more = compact({ left: done.left.slice(0, items), not_restored: done.lost.slice(0, items) });
  return { ...filesView(call, agent_id, done.files, ...notes), turn: done.turn, ...more };
}
