import { readFileSync } from "node:fs";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, isAnyFolder, isFile, joined, pathsOf, reversed } from "../changes/versions.ts";
import type { Path } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { commitOf, entriesOf } from "../git/repository.ts";
import { SENT } from "../machines/hosted-files.ts";
import { paced } from "../pace.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import { applyEdits, filesIn } from "../worktrees/apply.ts";
import { ownUnmerged } from "../worktrees/work.ts";
import type { Closed } from "../worktrees/worktree.ts";
import type { AgentCheck } from "./trial.ts";

/** An agent's work that is neither merged nor undone. Each edit leads from a file without that work to the file as it is. */
export interface Work {
  /** What is in the user's files already, or what a merge would bring there. */
  delivered: Edit[];
  /** Ignored files that stay behind in a worktree or on another machine. */
  undelivered: Edit[];
  /** Changes inside installed dependencies. The journal has none that a package manager made. */
  patches: Edit[];
  /** The agent's worktree, if it has one. */
  closed?: Closed;
}

export function allEdits({ delivered, undelivered, patches }: Work): Edit[] {
  return [...delivered, ...undelivered, ...patches];
}

/** Takes the edits out of the present files, so that what someone else has changed since is on both sides. */
async function againstPresent(tree: Tree, edits: Edit[]): Promise<Edit[]> {
  const found: Edit[] = [];
  await paced(
    Map.groupBy(filesIn(joined(edits)), ({ path }) => path),
    async ([path, chain]) => {
      const after = await tree.kept.capture(tree.file(path), "stays").catch(() => tree.versionAt(path));
      const before = await applyEdits(tree, after, chain.map(reversed).reverse());
      found.push({ path, before: before ?? (chain[0] as Edit).before, after });
    },
  );
  // A tool's own folder that moved with the one around it has an entry as a whole.
  return filesIn(found).filter(({ before }) => !isAnyFolder(before));
}

/**
 * The journal of another machine begins anew in each pod, and knows nothing of merges. So there, a source file's edit
 * starts from the files that were sent without the agent's work.
 */
async function sinceSent(tree: Tree, entries: Edit[]): Promise<Edit[]> {
  const [without, sent] = await Promise.all([`${SENT}^`, SENT].map((name) => commitOf(tree.git, name)));
  if (!without || !sent) return entries;
  const [earlier, changed] = await Promise.all([
    entriesOf(tree.git, without),
    tree.git(["diff-tree", "-r", "-z", "--name-only", without, sent]).then(records),
  ]);
  const paths = new Set([...changed, ...pathsOf(entries).filter((path) => earlier.has(path))]);
  const edits = entries.filter(({ path }) => !paths.has(path));
  await paced(paths, async (path) =>
    edits.push({ path, before: earlier.get(path) ?? ABSENT, after: await tree.versionAt(path) }),
  );
  return edits;
}

/** The content that it names is kept only while the caller holds `kept.protect()`. */
export async function workOf({ workspace: { worktree, journal, tree }, spec }: AgentCheck): Promise<Work> {
  const closed = await worktree?.exclusively(() => worktree.close("stays"));
  const entries = await journal.entries();
  const isApart = closed !== undefined || spec.rules.ownRepository;
  const merging = new Set(pathsOf(closed ? closed.record.edits : entries.filter(({ tool }) => tool)));
  const work: Work = { delivered: [], undelivered: [], patches: [], closed };
  if (closed) work.delivered = await againstPresent(tree, ownUnmerged(tree.store, closed.record));
  tree.ignores.clearCache();
  let others: Edit[] = entries;
  if (closed) others = entries.filter(({ path }) => !merging.has(path));
  else if (isApart) others = await sinceSent(tree, entries);
  for (const edit of await againstPresent(tree, others)) {
    const kind = await tree.kindOf(edit.path);
    if (kind === "generated") work.patches.push(edit);
    else if (!isApart || merging.has(edit.path) || (kind === "source" && !closed)) work.delivered.push(edit);
    else if (kind !== "source" && !(await tree.isOutput(edit.path))) work.undelivered.push(edit);
  }
  await tree.fetch(allEdits(work).map(({ before }) => before));
  return work;
}

/** Empty for a link, and for a file that is absent or huge. */
export function textOf({ kept }: Tree, version: Version): string {
  const file = isFile(version) && kept.readableFile(version);
  return file ? new TextDecoder().decode(readFileSync(file)) : "";
}

/** What each of these files is without the edits. */
export function takenBack(edits: Edit[]): Map<Path, Version> {
  return new Map(edits.map(({ path, before }) => [path, before]));
}
