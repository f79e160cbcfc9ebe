import { readText, writeWhole } from "../files.ts";
import { paced } from "../pace.ts";
import type { Edit } from "../schemas/edits.ts";
import { inState } from "../schemas/home.ts";
import { parseJson } from "../text.ts";
import { succeeds } from "../waiting.ts";
import { canRender, render } from "./patch.ts";
import type { Tree } from "./tree.ts";

interface LineCount {
  added: number;
  removed: number;
}

const MOST_REMEMBERED = 20_000;

/** Has git count all the lists in one go. */
async function count(tree: Tree, lists: Edit[][]): Promise<LineCount[]> {
  using _ = tree.kept.protect();
  await tree.fetch(lists.flat().flatMap(({ before, after }) => [before, after]));
  const numbered: Edit[] = [];
  await paced(lists.entries(), async ([list, edits]) => {
    for (const edit of edits) {
      const counts = (await tree.kindOf(edit.path)) === "source" && canRender(tree, edit);
      if (counts) numbered.push({ ...edit, path: `${list}-${numbered.length}` });
    }
  });
  const totals = lists.map(() => ({ added: 0, removed: 0 }));
  const listing = numbered.length > 0 ? await render(tree, numbered, ["--numstat"]) : "";
  // A binary file has a dash for each count, and so does not match.
  for (const [, added, removed, list] of listing.matchAll(/^(\d+)\t(\d+)\t(\d+)-/gm)) {
    const total = totals[Number(list)] as LineCount;
    total.added += Number(added);
    total.removed += Number(removed);
  }
  return totals;
}

/**
 * The lines that each list of edits adds and removes. As in a diff, ignored files do not count. Counts are remembered by
 * the content on both sides, in a file, since the daemon seldom lives from one report to the next.
 */
export async function countLines(tree: Tree, lists: Edit[][]): Promise<(LineCount | undefined)[]> {
  const file = inState(tree.home, "line-counts.json");
  const known = new Map<string, LineCount>(Object.entries(Object(parseJson(readText(file)))));
  const keyed = lists.map((edits) => ({ edits, key: Bun.hash(JSON.stringify(edits)).toString(36) }));
  const unknown = [...new Map(keyed.flatMap(({ key, edits }) => (known.has(key) ? [] : [[key, edits]])))];
  if (unknown.length > 0) {
    const toCount = unknown.map(([, edits]) => edits);
    const counts = await count(tree, toCount);
    for (const [index, [key]] of unknown.entries()) known.set(key, counts[index] as LineCount);
    await succeeds(writeWhole(file, JSON.stringify(Object.fromEntries([...known].slice(-MOST_REMEMBERED)))));
  }
  return keyed.map(({ key }) => known.get(key));
}
