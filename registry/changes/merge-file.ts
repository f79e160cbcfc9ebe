import type { Edit, Version } from "../schemas/edits.ts";
import type { Tree } from "./tree.ts";
import { isFile, partsOf } from "./versions.ts";

/** git's exit code counts the conflicts, up to this. */
const MOST_CONFLICTS = 127;

/** The side that changed, or nothing if both did, in different ways. */
function pick(ours: string, base: string, theirs: string): string | undefined {
  if (ours === base || ours === theirs) return theirs;
  return theirs === base ? ours : undefined;
}

async function mergeLines(tree: Tree, versions: Version[], labels: string[]): Promise<string | undefined> {
  await tree.fetch(versions);
  // It fails alike for conflicting lines, binary files and content that was not kept.
  const files = versions.map((version) => tree.kept.file(version));
  const conflicts = labels.length > 0 ? Array.from({ length: MOST_CONFLICTS }, (_, count) => count + 1) : [];
  const args = ["merge-file", "--stdout", ...labels.flatMap((label) => ["-L", label]), ...files];
  const merged = await tree.git(args, { answers: conflicts }).catch(() => undefined);
  return merged === undefined ? undefined : tree.kept.put(Buffer.from(merged, "latin1"));
}

/**
 * Makes an edit to a file that may have changed since. Gives nothing on a conflict, unless there are `labels` for the
 * present, the earlier and the edited side, with which conflicting lines are then marked.
 * The result's content is kept only while the caller holds `kept.protect()`.
 */
export async function mergeFile(
  tree: Tree,
  present: Version,
  edit: Edit,
  labels: string[] = [],
): Promise<Version | undefined> {
  const { path, before, after } = edit;
  const whole = pick(present, before, after);
  const versions = [present, before, after];
  if (whole !== undefined || !versions.every(isFile)) return whole;
  if (!tree.kept.has(present)) await tree.kept.capture(tree.file(path), "stays");
  const [ours, base, theirs] = [partsOf(present), partsOf(before), partsOf(after)];
  const mode = pick(ours.mode, base.mode, theirs.mode);
  const id = mode && (pick(ours.id, base.id, theirs.id) ?? (await mergeLines(tree, versions, labels)));
  return id && `${mode} ${id}`;
}
