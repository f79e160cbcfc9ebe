import { joined, pathsOf } from "../changes/versions.ts";
import { type Path, toText } from "../git/byte-paths.ts";
import type { Edit } from "../schemas/edits.ts";
import type { Store } from "../store/store.ts";
import type { WorkEdit } from "../store/worktrees.ts";
import { filesIn } from "./apply.ts";
import { exceptionName, ownEdits, ownUnmerged, piecesOf, saveRecord } from "./work.ts";
import type { Worktree } from "./worktree.ts";

/** Where an agent's work has got to. It goes by the store, so it is quick. */

export interface Whereabouts {
  /** The user's files have it. */
  merged: boolean;
  /** It was committed to these. */
  branches: string[];
}

const isFile = (edit: Edit): boolean => filesIn([edit]).length > 0;

/** By file. A file that is no work, such as an ignored one that a command wrote, is not among them. */
export function whereIsWork(store: Store, key: string): Map<string, Whereabouts> {
  const record = store.worktrees.get(key);
  const entries = store.journal.standing(key).filter(({ author }) => author !== "build");
  const edits: Pick<WorkEdit, "path" | "pieces">[] = record
    ? ownEdits(record)
    : entries.filter(isFile).map(({ path, id, after }) => ({ path, pieces: [`${id} ${after}`] }));
  const names = [...piecesOf(edits), ...edits.map(exceptionName)];
  const commits = Map.groupBy(store.worktrees.commitsOf(names), ({ piece }) => piece);
  const times = (name: string, branch: string): number =>
    commits.get(name)?.filter((each) => each.branch === branch).length ?? 0;
  const branchesWith = (edit: (typeof edits)[number]): string[] =>
    [...new Set(commits.get(edit.pieces.at(-1) ?? "")?.map(({ branch }) => branch))].filter(
      (branch) => times(exceptionName(edit), branch) % 2 === 0,
    );
  const pending = new Set<Path>(record && pathsOf(joined(ownUnmerged(store, record))));
  const open = record ? pathsOf(filesIn(joined(entries.filter(({ id }) => id > record.lastEntry)))) : [];
  const standing = new Set(pathsOf(entries));
  const work = new Map<string, Whereabouts>();
  for (const edit of edits.filter(({ path }) => standing.has(path)))
    work.set(toText(edit.path), { merged: !pending.has(edit.path), branches: branchesWith(edit) });
  for (const path of open) work.set(toText(path), { merged: false, branches: [] });
  return work;
}

export function branchesOf(work: Map<string, Whereabouts>): string[] {
  return [...new Set(work.values().flatMap(({ branches }) => branches))];
}

/** The store takes each file that an agent wrote for work. If a command wrote an ignored one, this tells it better. */
export async function recordWorkIfIgnored(worktree: Worktree): Promise<void> {
  const { store, key, tree } = worktree;
  const lastEntry = store.worktrees.get(key)?.lastEntry ?? 0;
  for (const { id, path, author } of store.journal.standing(key).filter(isFile)) {
    if (id <= lastEntry || author === "build" || (await tree.kindOf(path)) === "source") continue;
    return worktree.exclusively(async () => saveRecord(store, (await worktree.close()).record));
  }
}
