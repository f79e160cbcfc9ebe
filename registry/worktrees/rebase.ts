import type { Tree } from "../changes/tree.ts";
import type { Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { WorkEdit, WorktreeRecord } from "../store/worktrees.ts";
import { applyEdit } from "./apply.ts";
import type { Taken } from "./checkout.ts";
import { markConflict } from "./conflicts.ts";
import { type Listing, versionIn } from "./listing.ts";
import { outcomeOf, piecesOf, unmerged } from "./work.ts";

export interface Rebased {
  record: WorktreeRecord;
  /** What takes the worktree's files there. */
  edits: Edit[];
  conflicts: Path[];
}

/** Markers that nobody has touched give way to the edits behind them, which may apply by now. */
function unmarked(edits: WorkEdit[]): WorkEdit[] {
  const last = new Map(edits.map((edit) => [edit.path, edit]));
  const touched = piecesOf(edits.filter((edit) => edit.tried && last.get(edit.path) !== edit));
  return edits.flatMap((edit) => (edit.tried && !touched.has(edit.pieces.at(-1) ?? "") ? edit.tried : edit));
}

/** By path. An edit that holds all the pieces of others, as one that settled their conflict does, takes their place. */
function chainsOf(present: WorkEdit[], incoming: WorkEdit[]): Map<Path, WorkEdit[]> {
  const chains = Map.groupBy(present, ({ path }) => path);
  for (const edit of incoming) {
    const [chain, pieces] = [chains.get(edit.path) ?? [], new Set(edit.pieces)];
    if (pieces.isSubsetOf(piecesOf(chain))) continue;
    const isHeld = (other: WorkEdit): boolean =>
      other.pieces.length > 0 && other.pieces.every((piece) => pieces.has(piece));
    const first = chain.findIndex(isHeld);
    chains.set(edit.path, chain.filter((other) => !isHeld(other)).toSpliced(first < 0 ? chain.length : first, 0, edit));
  }
  return chains;
}

/** Makes one file's edits again, from another version of it. */
async function replay(checkout: Tree, start: Version, chain: WorkEdit[], key: string): Promise<WorkEdit[]> {
  const made: WorkEdit[] = [];
  let present = start;
  for (let edit = chain.shift(); edit; edit = chain.shift()) {
    const tried = [edit];
    let after = await applyEdit(checkout, present, edit);
    // What the set-up did gives way.
    if (after === undefined && edit.pieces.length === 0) continue;
    // Later edits may have settled the conflict. If not, the markers should show the newest text.
    while (after === undefined && chain[0]?.before === edit.after) {
      tried.push(chain.shift() as WorkEdit);
      const author: string = tried.some(({ author }) => author === key) ? key : edit.author;
      edit = { ...edit, after: (tried.at(-1) as WorkEdit).after, author, pieces: [...piecesOf(tried)] };
      after = await applyEdit(checkout, present, edit);
    }
    if (after === undefined) {
      const rest = { author: edit.author, pieces: [...edit.pieces, crypto.randomUUID()] };
      const marked = await markConflict(checkout, present, edit);
      made.push(...marked.map((each, at) => ({ ...each, ...rest, tried: at === 0 ? tried : [] })));
      present = (marked[0] as Edit).after;
    } else {
      made.push({ path: edit.path, before: present, after, author: edit.author, pieces: edit.pieces });
      present = after;
    }
  }
  return made;
}

/**
 * Puts a worktree's edits, and the `incoming` ones that it lacks, on a `next` base, which may be the same one. Nothing is
 * written. The record has no open work. Merged content is kept only while the caller holds `kept.protect()`.
 */
export async function rebase(
  checkout: Tree,
  record: WorktreeRecord,
  listing: Listing,
  next: Pick<Taken, "base" | "listing">,
  incoming: WorkEdit[],
): Promise<Rebased> {
  const { base } = next;
  const [ours, theirs] = [unmarked(record.edits), unmarked(incoming)];
  const lacking = new Set(unmerged(checkout.store, [...ours, ...theirs], base.merged));
  const { stay = [], absorbed = [] } = Object.groupBy(ours, (edit) =>
    lacking.has(edit) || edit.pieces.length === 0 ? "stay" : "absorbed",
  );
  const work: WorkEdit[] = [];
  await paced(
    chainsOf(
      stay,
      theirs.filter((edit) => lacking.has(edit)),
    ),
    async ([path, chain]) => {
      work.push(...(await replay(checkout, versionIn(next.listing, path), chain, record.key)));
    },
  );

  const [was, is] = [outcomeOf(record.edits), outcomeOf(work)];
  const edits = new Map<Path, Edit>();
  for (const paths of [listing.keys(), next.listing.keys(), was.keys(), is.keys()]) {
    await paced(paths, (path) => {
      const [before, after] = [
        was.get(path) ?? versionIn(listing, path),
        is.get(path) ?? versionIn(next.listing, path),
      ];
      if (before !== after) edits.set(path, { path, before, after });
    });
  }
  const uncommitted = new Set(base.uncommitted);
  return {
    record: {
      ...record,
      base,
      edits: work,
      absorbed: [...record.absorbed, ...absorbed].filter(({ path }) => uncommitted.has(path)),
      staleHead: record.staleHead || edits.size > 0 || absorbed.length > 0 || base.commit !== record.base.commit,
    },
    edits: [...edits.values()],
    conflicts: work.filter(({ tried }) => tried?.length).map(({ path }) => path),
  };
}
