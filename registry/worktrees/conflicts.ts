import { readFileSync } from "node:fs";
import type { Kept } from "../changes/kept.ts";
import { mergeFile } from "../changes/merge-file.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, isFile, joined, partsOf, pathsOf } from "../changes/versions.ts";
import { inWords, type Path, toText } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";

/** These tell deleg8's markers from any that a project has on purpose. */
const [FIRST, BASE, SECOND] = ["deleg8: the other code", "deleg8: before both", "deleg8: this work"];
const MARKER = /^(<{7}|>{7}) deleg8: /m;

/** A side that has no file counts as an empty one. */
async function markLines(tree: Tree, present: Version, { path, before, after }: Edit): Promise<Version | undefined> {
  const versions = [present, before, after];
  if (!versions.every((version) => version === ABSENT || isFile(version))) return undefined;
  const [{ mode }, empty] = [partsOf(after || present), await tree.kept.put(new Uint8Array())];
  const [ours = "", base = "", theirs = ""] = versions.map((version) => `${mode} ${partsOf(version).id || empty}`);
  const marked = await mergeFile(tree, ours, { path, before: base, after: theirs }, [FIRST, BASE, SECOND]);
  return marked && hasMarkers(tree.kept, marked) ? marked : undefined;
}

/** Makes an edit that conflicts, with markers. A file that cannot hold them gets them in a file beside it. */
export async function markConflict(tree: Tree, present: Version, edit: Edit): Promise<Edit[]> {
  const { path, after } = edit;
  const marked = await markLines(tree, present, edit);
  if (marked) return [{ path, before: present, after: marked }];
  const name = toText(path);
  const note = [
    `<<<<<<< ${FIRST}`,
    present === ABSENT
      ? `has deleted ${name}.`
      : `has changed ${name}; \`git checkout HEAD -- FILE\` takes that version.`,
    "=======",
    after === ABSENT ? "It is deleted here." : "The file here is as this work left it.",
    `>>>>>>> ${SECOND}`,
    "Settle it, and then delete this note.\n",
  ];
  const noted = `100644 ${await tree.kept.put(Buffer.from(note.join("\n")))}`;
  return [
    { path, before: present, after },
    { path: `${path}.conflict`, before: ABSENT, after: noted },
  ];
}

export function hasMarkers(kept: Kept, version: Version): boolean {
  const file = isFile(version) && kept.readableFile(version);
  return !!file && MARKER.test(readFileSync(file, "latin1"));
}

/** The files that these edits leave with markers. */
export async function stillMarked(kept: Kept, edits: Edit[]): Promise<Path[]> {
  const marked: Edit[] = [];
  await paced(new Map(joined(edits).map((edit) => [edit.path, edit])).values(), (edit) => {
    if (hasMarkers(kept, edit.after)) marked.push(edit);
  });
  return pathsOf(marked);
}

export function markersRemain(paths: Path[]): Refusal {
  const cause = `Nothing was changed, because conflict markers remain in: ${inWords(paths)}. Have the agent settle them.`;
  return new Refusal("conflict", cause, paths.map(toText), "send");
}
