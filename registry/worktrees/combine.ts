import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { inWords, type Path } from "../git/paths.ts";
import { Refusal } from "../refusal.ts";
import { type Edit, isUnsaved, joined, partsOf, pathsOf, type Version } from "./edits.ts";
import { rewrite } from "./rewrite.ts";
import type { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

/** The side that changed, or nothing if both did, in different ways. */
function pick(ours: string, base: string, theirs: string): string | undefined {
  if (ours === base || ours === theirs) return theirs;
  return theirs === base ? ours : undefined;
}

async function mergeLines(vault: Vault, versions: Version[]): Promise<string | undefined> {
  const folder = await mkdtemp(join(vault.folder, "merge-"));
  try {
    const files = versions.map((_, index) => join(folder, `${index}`));
    await Promise.all(
      versions.map(async (version, index) => writeFile(files[index] as string, await vault.read(version), "latin1")),
    );
    // It fails alike for conflicting lines and for binary files.
    const merged = await vault.git(["merge-file", "--stdout", ...files]).catch(() => undefined);
    if (merged === undefined) return undefined;
    const { oid, saved } = vault.put(Buffer.from(merged, "latin1"));
    await saved;
    return oid;
  } finally {
    await rm(folder, { recursive: true });
  }
}

/** Makes an edit to a file that may have changed since. Gives nothing on a conflict. */
export async function mergeFile(vault: Vault, present: Version, { before, after }: Edit): Promise<Version | undefined> {
  const whole = pick(present, before, after);
  const versions = [present, before, after];
  if (whole !== undefined || !versions.every((version) => version.startsWith("100"))) return whole;
  const [ours, base, theirs] = [partsOf(present), partsOf(before), partsOf(after)];
  const mode = pick(ours.mode, base.mode, theirs.mode);
  const oid = mode && (pick(ours.oid, base.oid, theirs.oid) ?? (await mergeLines(vault, versions)));
  return oid && `${mode} ${oid}`;
}

/** Merges edits, three-way, into the files that are on disk, ignored ones too. `refusal` words a conflict. */
export function combine(tree: Tree, work: Edit[], kept: Path, refusal: (files: string) => string): Promise<Path[]> {
  const edits = joined(work);
  const tooLarge = edits.filter(({ after }) => isUnsaved(after));
  if (tooLarge.length > 0) {
    throw new Refusal(
      `Nothing was changed, because these are too large to carry over: ${inWords(pathsOf(tooLarge))}. ` +
        "Have the agent ignore or delete them, or stop it, which keeps all its work on a branch.",
    );
  }
  return rewrite(tree, pathsOf(edits), kept, async (versions) => {
    const conflicts: Path[] = [];
    for (const edit of edits) {
      const merged = await mergeFile(tree.vault, versions.get(edit.path) as Version, edit);
      if (merged === undefined) conflicts.push(edit.path);
      else versions.set(edit.path, merged);
    }
    if (conflicts.length > 0) throw new Refusal(refusal(inWords(conflicts)));
    return versions;
  });
}
