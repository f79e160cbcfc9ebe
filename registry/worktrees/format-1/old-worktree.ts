import { ABSENT, hasContent, isUnread, partsOf } from "../../changes/versions.ts";
import type { Git } from "../../git/git.ts";
import { commitOf, entriesOf } from "../../git/repository.ts";
import { paced } from "../../pace.ts";
import type { Version } from "../../schemas/edits.ts";
import type { WorkEdit, WorktreeRecord } from "../../store/worktrees.ts";
import { keepListing, type Listing } from "../listing.ts";
import { outcomeOf } from "../work.ts";
import type { OldContent } from "./content.ts";
import type { OldWorktree } from "./old-files.ts";

/** A worktree's record, and the pins of its base. `turn` is its agent's last, and `git` is the project's. */
export async function recordOf(
  content: OldContent,
  git: Git,
  { key, turn }: { key: string; turn: number },
  old: OldWorktree,
): Promise<{ record: WorktreeRecord; pins: Version[] }> {
  const { tree } = content;
  const isRemoved = old.stage.startsWith("remov");
  const pieceEdits = old.layers.flatMap(({ id, author, edits }) =>
    edits.map((edit) => ({ ...edit, author, pieces: [id] })),
  );
  // A file that was too large is found again as open work.
  const edits: WorkEdit[] = (await content.edits(pieceEdits)).filter(({ after }) => !isUnread(after));
  // Git had the worktree as one of the project's own. Its HEAD is a commit of the files that it started from.
  const commit = isRemoved ? "" : (await commitOf(git, `worktrees/${key}/HEAD`)) || (await commitOf(git, "HEAD"));
  const [files, committed] = await Promise.all([
    isRemoved ? new Map() : content.filesOf(old.base),
    entriesOf(git, commit),
  ]);
  const tooLarge = new Set(pieceEdits.filter(({ after }) => after.startsWith("unsaved")).map(({ path }) => path));
  const versions = new Map<string, Version>();
  await paced(files, async ([path, version]) => {
    const converted = await content.version(path, version);
    if (!isUnread(converted)) return versions.set(path, converted);
    const isAsCopied = !tooLarge.has(path) && (await tree.versionAt(path, converted)) === converted;
    return versions.set(path, isAsCopied ? await tree.versionAt(path) : (committed.get(path) ?? ABSENT));
  });

  // The old base came after the edits, and with what the set-up did.
  const setUp = (path: string, before: Version): WorkEdit => ({
    path,
    before,
    after: versions.get(path) ?? ABSENT,
    author: key,
    pieces: [],
  });
  const recorded = outcomeOf(edits);
  if (!isRemoved) {
    for (const [path, after] of recorded)
      if (!tooLarge.has(path) && after !== (versions.get(path) ?? ABSENT)) edits.push(setUp(path, after));
    for (const path of old.generated) if (!recorded.has(path)) edits.push(setUp(path, ABSENT));
  }
  for (const { path, before } of edits.toReversed()) versions.set(path, before);
  const listing: Listing = new Map();
  const pins = edits.map(({ after }) => after);
  for (const [path, version] of versions) {
    if (!hasContent(version)) continue;
    listing.set(path, { version, inCheckout: "", inWorktree: "" });
    if (partsOf(version).id !== partsOf(committed.get(path) ?? "").id) pins.push(version);
  }
  await content.keep(pins);

  const name = await keepListing(tree.kept, listing);
  const own = old.layers.filter(({ author }) => author === key);
  const record: WorktreeRecord = {
    key,
    stage: old.stage,
    project: "",
    after: [],
    base: {
      listing: name,
      commit,
      branch: old.branch,
      uncommitted: [],
      merged: tree.store.worktrees.lastMerged(old.included),
      at: 0,
    },
    edits,
    absorbed: [],
    pieces: own.map(({ id, edits }) => ({ id, turn, paths: edits.map(({ path }) => path) })),
    lastEntry: 0,
    staleHead: true,
  };
  return { record, pins: old.stage === "removed" ? [] : [...pins, name] };
}
