import { inWords, type Path } from "../git/paths.ts";
import { Refusal } from "../refusal.ts";
import { mergeFile } from "./combine.ts";
import { ABSENT, type Edit, isUnsaved, joined, pathsOf, type Version } from "./edits.ts";
import { standingTurns, sureEdits, type TurnWork, writeTurn } from "./history.ts";
import { rewrite } from "./rewrite.ts";
import type { Tree } from "./tree.ts";

/** An unattributed change may be a neighbour's work, so it stays. Bringing back a deleted file loses nothing. */
function reversible({ edits }: TurnWork): { own: Edit[]; deleted: Edit[] } {
  const canReverse = ({ path, before }: Edit): boolean => !isUnsaved(before) && !path.endsWith("/");
  const deleted = joined(edits).filter(({ after }) => after === ABSENT);
  const own = sureEdits(edits);
  const ownPaths = new Set(pathsOf(own));
  return {
    own: own.filter(canReverse),
    deleted: deleted.filter((edit) => canReverse(edit) && !ownPaths.has(edit.path)),
  };
}

export async function undo(tree: Tree, key: string, kept: Path): Promise<Path[]> {
  const folder = tree.vault.agentFolder(key);
  const work = (await standingTurns(folder)).findLast(({ edits }) => joined(edits).length > 0);
  if (!work) throw new Refusal("There is nothing to undo: no turn of this agent has changes that still stand.");
  await tree.vault.enter(key);
  const { own, deleted } = reversible(work);

  const files = await rewrite(tree, pathsOf([...own, ...deleted]), kept, async (present) => {
    const wanted = new Map<Path, Version>();
    const changedSince: Path[] = [];
    for (const { path, before, after } of own.toReversed()) {
      const later = wanted.get(path);
      if (later === undefined) {
        if (![before, after].includes(present.get(path) as Version)) changedSince.push(path);
        wanted.set(path, before);
      } else {
        // Someone wrote between two of the agent's edits. Where their lines meet the agent's, theirs stand.
        wanted.set(path, (await mergeFile(tree.vault, later, { path, before: after, after: before })) ?? later);
      }
    }
    if (changedSince.length > 0) {
      throw new Refusal(
        `Nothing was undone, because someone else has changed these files since: ${inWords(changedSince)}. ` +
          "Take those changes back first, or reverse the agent's diff by hand.",
      );
    }
    for (const { path, before } of deleted) if (present.get(path) === ABSENT) wanted.set(path, before);
    return wanted;
  });
  await writeTurn(folder, { ...work, undone: true });
  if (own.length + deleted.length > 0) return files;
  throw new Refusal(
    `Nothing was undone: the changes of turn ${work.turn} may be someone else's, or are too large for a snapshot: ` +
      `${inWords(pathsOf(work.edits))}. The files as they were are in the git tree ${work.start}. ` +
      "Another undo goes on to the turn before.",
  );
}
