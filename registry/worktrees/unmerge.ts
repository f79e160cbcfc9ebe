import type { Rewrite } from "../changes/rewrite.ts";
import {
  chooseTurn,
  type InPlaceOf,
  planUndo,
  redo,
  type Undone,
  type UndoPlan,
  type UndoRequest,
  undo,
  type WithoutEdit,
} from "../changes/undo.ts";
import { joined, pathsOf, reversed } from "../changes/versions.ts";
import { inWords, type Path, toPath, toText } from "../git/byte-paths.ts";
import { isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, JournalEntry } from "../schemas/edits.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { someOf } from "../text.ts";
import { applyEdit, filesIn, planEdits } from "./apply.ts";
import { betweenMerges, requireBranch } from "./checkout.ts";
import { hasMarkers } from "./conflicts.ts";
import { saveRecord, unmerged } from "./work.ts";
import type { Worktree } from "./worktree.ts";

// `undo` and `redo` for an agent with a worktree, whose work may be in the user's files too.

/** The paths at which a turn's work has reached the user's files. */
function mergedPaths({ store }: Worktree, { pieces }: WorktreeRecord, turn: number): Set<Path> {
  const merged = store.worktrees.mergedAmong(pieces.map(({ id }) => id));
  return new Set(pieces.filter((piece) => piece.turn >= turn && merged.has(piece.id)).flatMap(({ paths }) => paths));
}

/**
 * The journal has an agent's settling of a conflict as an edit of the file with markers, which the user never had.
 * So for merged work in such a file, what the merge changed is taken back, as the worktree's record has it.
 */
function asMerged(worktree: Worktree, record: WorktreeRecord): InPlaceOf {
  const { checkout, store, key } = worktree;
  const isSettling = ({ before }: Edit): boolean => hasMarkers(checkout.kept, before);
  const entries = Map.groupBy(store.journal.standing(key), ({ path }) => path);
  const own = Map.groupBy(
    [...record.absorbed, ...record.edits].filter(({ author, pieces }) => author === key && pieces.length > 0),
    ({ path }) => path,
  );
  return (chain) => {
    const { path, turn } = chain[0] as JournalEntry;
    const edits = own.get(path) ?? [];
    if (!chain.some(isSettling) && !edits.some(({ tried }) => tried)) return chain;
    if (entries.get(path)?.some((entry) => entry.turn > turn) || unmerged(store, edits).length > 0) return chain;
    const since = new Set(record.pieces.filter((piece) => piece.turn >= turn).map(({ id }) => id));
    const first = edits.findIndex(({ pieces }) => pieces.some((id) => since.has(id)));
    return first < 0 ? chain : joined(edits.slice(edits.findLastIndex((edit, at) => at <= first && !isSettling(edit))));
  };
}

/** The other agents whose work in these files was merged after this one's. */
function mergedAfter({ store, checkout }: Worktree, { key, mergedAt = 0 }: WorktreeRecord, edits: Edit[]): string[] {
  const paths = new Set(pathsOf(edits));
  const hasChanged = (other: string): boolean =>
    other !== key && !!store.worktrees.get(other)?.pieces.some((piece) => piece.paths.some((path) => paths.has(path)));
  const keys = store.worktrees.mergedSince(checkout.root, mergedAt).filter(hasChanged);
  return keys.flatMap((other) => store.agents.byKey(other)?.name ?? []);
}

async function planInCheckout(worktree: Worktree, record: WorktreeRecord, edits: Edit[]): Promise<Rewrite> {
  const { checkout, folder } = worktree;
  if (edits.length > 0) await requireBranch(checkout, record.base, edits);
  const marked = pathsOf(
    edits.filter(({ before, after }) => hasMarkers(checkout.kept, after) && !hasMarkers(checkout.kept, before)),
  );
  if (marked.length > 0)
    throw new Refusal(
      "conflict",
      `Nothing was undone, because that would put the markers of a settled conflict into your files: ${inWords(marked)}.`,
      marked.map(toText),
      "name_files",
    );
  const refusal = (files: string): string => {
    const others = mergedAfter(worktree, record, edits);
    const whose = others.length > 0 ? ` Work in its files has since landed from: ${someOf(others)}.` : "";
    return `Nothing was undone, because the merged work has since been changed in your files: ${files}.${whose} Take those changes back first.`;
  };
  return planEdits(checkout, edits, folder, refusal, "name_files");
}

/** Stores edits that are being made to both the worktree and the user's files. */
function saveAsMerged({ store, key }: Worktree, record: WorktreeRecord, edits: Edit[]): void {
  if (edits.length === 0) return;
  const pieces = [crypto.randomUUID()];
  saveRecord(store, {
    ...record,
    edits: [...record.edits, ...edits.map((edit) => ({ ...edit, author: key, pieces }))],
  });
  store.worktrees.markMerged(pieces);
}

/** With the worktree gone, only what was merged is left to take back. */
async function undoRemoved(worktree: Worktree, record: WorktreeRecord, request: UndoRequest): Promise<Undone> {
  const journal = worktree.journal();
  const turns = Map.groupBy(await journal.entries(request.turn), ({ turn }) => turn);
  for (const [turn, entries] of [...turns].sort(([a], [b]) => b - a)) {
    const paths = mergedPaths(worktree, record, turn);
    const isNamed = ({ path }: Edit): boolean =>
      request.files?.some((name) => !name || isWithin(path, toPath(name))) ?? true;
    if (!joined(entries).some((edit) => paths.has(edit.path) && isNamed(edit))) continue;
    const { taken } = await chooseTurn(journal, { ...request, turn });
    const merged = taken.flatMap(asMerged(worktree, record)).filter(({ path }) => paths.has(path));
    const edits = filesIn(joined(merged).reverse().map(reversed));
    const part = await planInCheckout(worktree, record, edits);
    if (part.edits.length === 0) continue;
    const plan: UndoPlan = { turn, entries: taken.flat(), edits: [], files: [], left: [], lost: [] };
    return undo(journal, plan, [part], () => saveAsMerged(worktree, record, edits));
  }
  const kept = record.keptOn ? ` Its unmerged work is on the branch ${record.keptOn}.` : "";
  throw new Refusal(
    "nothing_to_do",
    `There is nothing to undo: the worktree is gone, and your files hold none of that work.${kept}`,
  );
}

/** Takes an edit out of a file that a sync has changed since. The newer lines stay, and untouched conflict markers go. */
function withoutEdit({ tree }: Worktree, { edits }: WorktreeRecord): WithoutEdit {
  const marked = new Map(edits.filter(({ tried }) => tried?.length).map((edit) => [edit.path, edit]));
  return async (present, edit) => {
    const conflict = marked.get(edit.path);
    const first = conflict?.tried?.[0];
    if (!first || conflict.after !== present) return applyEdit(tree, present, reversed(edit));
    // Turns before this one are in the conflict too, and must stay.
    return applyEdit(tree, conflict.before, { path: edit.path, before: first.before, after: edit.before });
  };
}

/** What `undo` would do, and the part of that which it would do in the user's files too. */
export async function planInWorktree(
  worktree: Worktree,
  request: UndoRequest,
): Promise<{ record: WorktreeRecord; plan: UndoPlan; edits: Edit[] }> {
  const stored = await worktree.record();
  const plan = await planUndo(worktree.journal(), request, withoutEdit(worktree, stored), asMerged(worktree, stored));
  const paths = mergedPaths(worktree, stored, plan.turn);
  const merged = filesIn(plan.edits).filter(({ path }) => paths.has(path));
  if (merged.length === 0) return { record: stored, plan, edits: [] };
  // The record alone does not show that an earlier undo took unmerged work back.
  const { record } = await worktree.close();
  const pending = new Set(pathsOf(joined(unmerged(worktree.store, record.edits))));
  const mixed = pathsOf(merged).filter((path) => pending.has(path));
  if (mixed.length === 0) return { record, plan, edits: merged };
  throw new Refusal(
    "conflict",
    `Nothing was undone, because turn ${plan.turn} is merged and later work on these files is not: ${inWords(mixed)}. ` +
      "Merge or undo that work first.",
    mixed.map(toText),
    "name_files",
  );
}

export function undoInWorktree(worktree: Worktree, request: UndoRequest): Promise<Undone> {
  const run = async (): Promise<Undone> => {
    const stored = worktree.store.worktrees.get(worktree.key);
    if (stored?.stage === "removed") return undoRemoved(worktree, stored, request);
    const { record, plan, edits } = await planInWorktree(worktree, request);
    return undo(worktree.journal(), plan, [await planInCheckout(worktree, record, edits)], () =>
      saveAsMerged(worktree, record, edits),
    );
  };
  return worktree.exclusively(() => betweenMerges(worktree.checkout, run));
}

export function redoInWorktree(worktree: Worktree): Promise<Undone> {
  const { checkout, store, key } = worktree;
  const run = async (): Promise<Undone> => {
    const stored = store.worktrees.get(key);
    const isRemoved = stored?.stage === "removed";
    const record = isRemoved ? stored : await worktree.record();
    const last = store.journal.lastUndo(key);
    const inCheckout = filesIn(last?.edits[checkout.root] ?? []);
    if (inCheckout.length > 0) await requireBranch(checkout, record.base, inCheckout);
    else if (last && isRemoved)
      throw new Refusal("nothing_to_do", "There is nothing to redo: the last undo was in the worktree, which is gone.");
    const paths = new Set(pathsOf(inCheckout));
    const again = filesIn(last?.edits[worktree.root] ?? inCheckout)
      .filter(({ path }) => paths.has(path))
      .map(reversed);
    const trees = isRemoved ? [checkout] : [worktree.tree, checkout];
    return redo(worktree.journal(), trees, () => saveAsMerged(worktree, record, again));
  };
  return worktree.exclusively(() => betweenMerges(checkout, run));
}
