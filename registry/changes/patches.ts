import { foldersAbove, type Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Journal } from "./journal.ts";
import { ABSENT } from "./versions.ts";

/**
 * Takes out of the journal the patches to dependencies that an install has replaced, and the deletions in the
 * `emptied` folders. Neither is the agent's work any longer, and `undo` would break what is installed now.
 */
export async function dropReplacedPatches(journal: Journal, emptied: Path[] = []): Promise<void> {
  const { tree } = journal;
  const chains = Map.groupBy(tree.store.journal.standing(journal.agent), ({ path }) => path);
  const replaced = new Set(emptied);
  // A folder comes before what is in it.
  await paced([...chains.keys()].sort(), async (path) => {
    if (!(await tree.dependencyFolder(path)) || journal.isOpen(path)) return;
    const chain = chains.get(path) ?? [];
    const left = chain.at(-1)?.after ?? ABSENT;
    const wentWithFolder = left === ABSENT && foldersAbove(path).some((folder) => replaced.has(folder));
    if (!wentWithFolder && left === (await tree.versionAt(path, left))) return;
    replaced.add(path);
    for (const entry of chain)
      tree.store.ifRoom(() => tree.store.journal.save({ ...entry, after: entry.before }, false));
  });
}
