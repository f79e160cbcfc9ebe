import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { toText } from "../git/byte-paths.ts";
import { asRecords, gitIn } from "../git/git.ts";
import type { Edit, JournalEntry, Version } from "../schemas/edits.ts";
import { someOf } from "../text.ts";
import { namesOf } from "./journal.ts";
import type { Tree } from "./tree.ts";
import { ABSENT, isFolder, joined, partsOf, pathsOf } from "./versions.ts";

/** Gives the edits that a patch shows in place of these: some of them, or the same changes to other content. */
export type Restate = (edits: Edit[]) => Promise<Edit[]>;

function leftOut(edits: Edit[], why: string): string {
  return edits.length > 0 ? `Left out, as ${why}: ${JSON.stringify(someOf(namesOf(edits)))}\n` : "";
}

/** Whether `render` can take an edit. */
export function canRender({ kept }: Tree, { before, after }: Edit): boolean {
  return [before, after].every((version) => version === ABSENT || kept.readableFile(version));
}

/** Has git compare the two sides, in a repository of its own that reads none of the user's settings. */
export async function render({ kept }: Tree, edits: Edit[], form: string[] = ["-p", "-M"]): Promise<string> {
  const folder = kept.draft();
  const own = { GIT_DIR: folder, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
  const git = gitIn(kept.folder, { PATH: process.env.PATH ?? "" }, own);
  const treeOf = async (side: "before" | "after"): Promise<string> => {
    const files = edits.filter((edit) => edit[side] !== ABSENT);
    const env = { GIT_INDEX_FILE: join(folder, side) };
    const ids = files.map((edit) => `${partsOf(edit[side]).id}\n`).join("");
    await Promise.all([
      git(["hash-object", "-w", "--no-filters", "--stdin-paths"], { input: ids }),
      git(["update-index", "-z", "--index-info"], {
        env,
        input: asRecords(files.map((edit) => `${edit[side]}\t${edit.path}`)),
      }),
    ]);
    return (await git(["write-tree"], { env })).trim();
  };
  try {
    for (const name of ["objects", "refs"]) await mkdir(join(folder, name), { recursive: true });
    await writeFile(join(folder, "HEAD"), "ref: refs/heads/unborn\n");
    await writeFile(join(folder, "config"), "[core]\nquotePath = false\ncompression = 0\n");
    const trees = await Promise.all([treeOf("before"), treeOf("after")]);
    return toText(await git(["diff-tree", ...form, "--no-ext-diff", "--no-textconv", ...trees]));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Ignored files are only named. A file that someone else changed between two of these edits appears once for each. */
export async function patchOf(tree: Tree, edits: Edit[], restate?: Restate): Promise<string> {
  using _ = tree.kept.protect();
  const asFile = (version: Version): Version => (isFolder(version) ? ABSENT : version);
  const files = ((await restate?.(edits)) ?? edits)
    .map(({ path, before, after }) => ({ path, before: asFile(before), after: asFile(after) }))
    .filter(({ before, after }) => before !== after);
  await tree.fetch(files.flatMap(({ before, after }) => [before, after]));
  const ignored: Edit[] = [];
  const large: Edit[] = [];
  const shown: Edit[] = [];
  tree.ignores.clearCache();
  for (const edit of files) {
    if ((await tree.kindOf(edit.path)) !== "source") ignored.push(edit);
    else (canRender(tree, edit) ? shown : large).push(edit);
  }
  const rounds = new Map<number, Edit[]>();
  for (const chain of Map.groupBy(shown, ({ path }) => path).values()) {
    for (const [round, edit] of chain.entries()) rounds.getOrInsert(round, []).push(edit);
  }
  let patch =
    leftOut(ignored, "git ignores them and they may hold secrets") + leftOut(large, "they are too large to show");
  for (const round of rounds.values()) patch += await render(tree, round);
  return patch;
}

/** An agent's work by its journal. What someone else may have written too is only named. */
export async function journalPatch(tree: Tree, entries: JournalEntry[], restate?: Restate): Promise<string> {
  const doubtful = entries.filter(({ author }) => author === "unattributed");
  const paths = new Set(pathsOf(doubtful));
  const credited = joined(entries.filter(({ path }) => !paths.has(path)));
  return leftOut(doubtful, "they may be someone else's work") + (await patchOf(tree, credited, restate));
}
