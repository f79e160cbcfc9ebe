import { readdirSync } from "node:fs";
import { mergeFile } from "../changes/merge-file.ts";
import type { Rewrite } from "../changes/rewrite.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, isFile, isFolder, joined, modeOf, partsOf, pathsOf } from "../changes/versions.ts";
import { foldersAbove, inWords, type Path, toText } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { WayOut } from "../schemas/problems.ts";

/** Like `mergeFile`, but a change of mode alone does not stand in the way of a deletion. */
export async function applyEdit(tree: Tree, present: Version, edit: Edit): Promise<Version | undefined> {
  const isDeleted = edit.after === ABSENT && isFile(present) && partsOf(present).id === partsOf(edit.before).id;
  return isDeleted ? ABSENT : mergeFile(tree, present, edit);
}

/** Makes one file's edits in order. Gives nothing if any conflicts. */
export async function applyEdits(tree: Tree, present: Version, edits: Edit[]): Promise<Version | undefined> {
  let version: Version | undefined = present;
  for (const edit of edits) if (version !== undefined) version = await applyEdit(tree, version, edit);
  return version;
}

/** The removal of the folders that these edits empty or put a file in place of, other than `stays` and those around it. */
function clearFolders(tree: Tree, edits: Edit[], stays: Path): Edit[] {
  const { leaving = [], arriving = [] } = Object.groupBy(edits, ({ after }) =>
    after === ABSENT ? "leaving" : "arriving",
  );
  const gone = new Set(leaving.map(({ path }) => path));
  const needed = new Set(arriving.flatMap(({ path }) => [path, ...foldersAbove(path)]));
  const namesIn = (folder: Path): Path[] => readdirSync(tree.file(folder), "latin1").map((name) => `${folder}/${name}`);
  const removals: Edit[] = [];
  const remove = (path: Path): void => {
    const stats = tree.lstat(path);
    if (!stats || gone.has(path)) return;
    if (!stats.isDirectory())
      throw new Refusal("conflict", `Nothing was changed, because ${inWords([path])} is in the way.`, [toText(path)]);
    namesIn(path).forEach(remove);
    gone.add(path);
    removals.push({ path, before: modeOf(stats), after: ABSENT });
  };
  for (const { path, before } of arriving) if (isFolder(before)) namesIn(path).forEach(remove);
  for (const folder of [...new Set(leaving.flatMap(({ path }) => foldersAbove(path)))].sort().reverse()) {
    if (!needed.has(folder) && !isWithin(stays, folder) && namesIn(folder).every((path) => gone.has(path)))
      remove(folder);
  }
  return removals;
}

/** Names the folders that new files need, so that taking the edits back removes them. */
function withNewFolders(tree: Tree, edits: Edit[]): Edit[] {
  const byPath = new Map(edits.map((edit) => [edit.path, edit]));
  const after = (0o40777 & ~process.umask()).toString(8);
  for (const path of new Set(edits.filter(({ after }) => after !== ABSENT).flatMap(({ path }) => foldersAbove(path)))) {
    const edit = byPath.get(path);
    if (edit ? edit.after === ABSENT : !tree.lstat(path))
      byPath.set(path, { path, before: edit?.before ?? ABSENT, after });
  }
  return [...byPath.values()];
}

/**
 * Plans to make edits, three-way, to the files that are in a tree now. `refusal` words a conflict, and the folder `stays`
 * is left even if it is emptied. The plan's content is kept only while the caller holds `kept.protect()`.
 */
export async function planEdits(
  tree: Tree,
  work: Edit[],
  stays: Path,
  refusal: (files: string) => string,
  ...ways: WayOut["action"][]
): Promise<Rewrite> {
  const edits: Edit[] = [];
  const conflicts: Path[] = [];
  await paced(
    Map.groupBy(joined(work), ({ path }) => path),
    async ([path, chain]) => {
      const present = await tree.versionAt(path);
      const file = asFile(present);
      const wanted = await applyEdits(tree, file, chain);
      if (wanted === undefined) conflicts.push(path);
      else if (wanted !== file) edits.push({ path, before: present, after: wanted });
    },
  );
  // Where the disk ignores case, a new file may meet one that is spelled otherwise.
  const leaving = new Set(pathsOf(edits.filter(({ after }) => after === ABSENT)));
  await paced(edits, ({ path, before }) => {
    const other = before === ABSENT ? tree.spelled(path) : path;
    if (other !== path && tree.lstat(other)?.isDirectory() === false && !leaving.has(other)) conflicts.push(path);
  });
  if (conflicts.length > 0) throw new Refusal("conflict", refusal(inWords(conflicts)), conflicts.map(toText), ...ways);
  return { tree, edits: [...withNewFolders(tree, edits), ...clearFolders(tree, edits, stays)] };
}

export const asFile = (version: Version): Version => (isFolder(version) ? ABSENT : version);

/** Without the folders. */
export function filesIn(edits: Edit[]): Edit[] {
  return edits
    .map(({ path, before, after }) => ({ path, before: asFile(before), after: asFile(after) }))
    .filter(({ before, after }) => before !== after);
}
