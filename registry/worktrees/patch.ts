import { inWords, type Path, toPath, toText } from "../git/paths.ts";
import type { CreditedEdit } from "./attribution.ts";
import { type Edit, isUnsaved, pathsOf } from "./edits.ts";
import { changesOf, sureEdits } from "./history.ts";
import type { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

async function render(vault: Vault, edits: Edit[]): Promise<string> {
  const treeOf = (side: "before" | "after"): Promise<string> =>
    vault.withIndex(
      edits.map((edit) => [edit.path, edit[side]]),
      async (git) => (await git(["write-tree"])).trim(),
    );
  const trees = await Promise.all([treeOf("before"), treeOf("after")]);
  return toText(await vault.git(["diff-tree", "-p", "-M", "--no-ext-diff", "--no-textconv", ...trees]));
}

/** A file that someone else changed between two of these edits appears once for each. */
export async function patchOf(vault: Vault, edits: Edit[]): Promise<string> {
  const tooLarge = edits.filter(({ before, after }) => isUnsaved(before) || isUnsaved(after));
  const shown = new Set(edits).difference(new Set(tooLarge));
  const rounds = new Map<number, Edit[]>();
  for (const chain of Map.groupBy(shown, ({ path }) => path).values()) {
    for (const [round, edit] of chain.entries()) rounds.getOrInsert(round, []).push(edit);
  }
  let patch = tooLarge.map(({ path }) => `Changed, but too large to show: ${JSON.stringify(toText(path))}\n`).join("");
  for (const round of rounds.values()) patch += await render(vault, round);
  return patch;
}

/** An agent's work in a tree that it shares. What is not surely its own, or is ignored, is only named. */
export async function creditedPatch(tree: Tree, edits: CreditedEdit[]): Promise<string> {
  const sure = sureEdits(edits);
  const ignored = await tree.ignored(pathsOf(sure));
  const shown = sure.filter(({ path }) => !ignored.has(path));
  const leftOut = (paths: Path[], why: string): string =>
    paths.length ? `Left out, as ${why}: ${JSON.stringify(inWords(paths))}\n` : "";
  return [
    leftOut(changesOf(edits).unattributed.map(toPath), "they may be someone else's work"),
    leftOut([...ignored], "git ignores them and they may hold secrets"),
    await patchOf(tree.vault, shown),
  ].join("");
}
