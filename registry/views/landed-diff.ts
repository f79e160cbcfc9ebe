import type { Call } from "../agents/call.ts";
import { patchOf } from "../changes/patch.ts";
import { Tree } from "../changes/tree.ts";
import { joined } from "../changes/versions.ts";
import type { Edit } from "../schemas/edits.ts";
import type { AgentRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { filesIn } from "../worktrees/apply.ts";
import { ownEdits, unmerged } from "../worktrees/work.ts";

/** The work that has gone from an agent's worktree into the user's files, and has not been undone. */
export function landedEdits(store: Store, key: string): Edit[] {
  const record = store.worktrees.get(key);
  const own = record ? ownEdits(record) : [];
  const pending = new Set(unmerged(store, own));
  return filesIn(joined(own.filter((edit) => !pending.has(edit))));
}

/** In the user's own `git diff`, that work is mixed with their edits. `isWanted` picks the files. */
export function landedPatch(
  { fleet: { store, home }, caller: { env } }: Call,
  { key, spec }: AgentRecord,
  isWanted: (edit: Edit) => boolean = () => true,
): Promise<string> {
  const edits = landedEdits(store, key).filter(isWanted);
  return edits.length > 0 ? patchOf(Tree.at(spec.place.project.root, home, store, env), edits) : Promise.resolve("");
}

/** Each agent's landed work under its name. */
export async function landedDiff(
  call: Call,
  agents: AgentRecord[],
  isWanted: (edit: Edit) => boolean,
): Promise<string> {
  let patch = "";
  for (const agent of agents) {
    const part = await landedPatch(call, agent, isWanted);
    if (part) patch += `# Agent ${agent.name}\n${part}`;
  }
  return patch;
}
