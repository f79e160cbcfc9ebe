import { Disk } from "./disk.ts";
import { ABSENT, type Edit, joined, pathsOf } from "./edits.ts";
import { standingTurns } from "./history.ts";
import { type Layer, mergedLayers, type WorktreeState } from "./ledger.ts";
import { editsBetween } from "./snapshot.ts";
import type { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

export function editsIn(layers: Layer[]): Edit[] {
  return layers.flatMap(({ edits }) => edits);
}

/** A worktree's state as it would be with the open work closed as a layer. */
export async function closeLayer(tree: Tree, key: string, state: WorktreeState): Promise<WorktreeState> {
  if (state.stage !== "ready") return state;
  const { vault } = tree;
  // An ignored file is work if a file tool made it. One that was copied here is not, and may hold secrets.
  const turns = await standingTurns(vault.agentFolder(key));
  const made = joined(turns.flatMap(({ edits }) => edits)).filter(({ before, named }) => named && before === ABSENT);
  const base = await tree.snapshot(key, pathsOf(made));
  const disk = new Disk(tree.root);
  const generated = new Set(state.generated);
  const edits = (await editsBetween(vault, state.base, base))
    // A file that has come to be ignored was not deleted.
    .filter(({ path, after }) => after !== ABSENT || !disk.file(path))
    .map((edit) => (generated.delete(edit.path) ? { ...edit, before: ABSENT } : edit))
    .filter(({ before, after }) => before !== after);
  const layers = edits.length > 0 ? [...state.layers, { id: crypto.randomUUID(), author: key, edits }] : state.layers;
  return { ...state, base, layers, generated: [...generated] };
}

/** The agent's own work that has yet to reach the user's tree. */
export async function ownUnmerged(vault: Vault, key: string, { layers }: WorktreeState): Promise<Edit[]> {
  const merged = await mergedLayers(vault);
  return joined(editsIn(layers.filter(({ id, author }) => author === key && !merged.includes(id))));
}
