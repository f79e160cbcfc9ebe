import { mkdir } from "node:fs/promises";
import { rewrite } from "../changes/rewrite.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT } from "../changes/versions.ts";
import { onDisk, type Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Edit } from "../schemas/edits.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { planEdits } from "./apply.ts";
import { takeFiles } from "./checkout.ts";
import { removeFolder } from "./folders.ts";
import { linkGitFolder } from "./git-folder.ts";
import { keepListing, readListing, versionIn } from "./listing.ts";
import { saveRecord } from "./work.ts";

interface Unfilled {
  root: string;
  checkout: Tree;
  folder: Path;
  tree: Tree;
}

/**
 * Writes the files of a worktree that was left empty at `spawn`: it copies the user's present ones, and takes back what
 * has changed since. Call it inside `kept.use()`.
 */
export async function fill(worktree: Unfilled, record: WorktreeRecord): Promise<void> {
  const { root, checkout, folder } = worktree;
  const { kept, store } = checkout;
  await removeFolder(root);
  await linkGitFolder(checkout, root);
  const [{ listing, pins }, base] = await Promise.all([
    takeFiles(checkout, { into: root }),
    readListing(kept, record.base.listing),
  ]);
  const since: Edit[] = [];
  await paced(new Set([...listing.keys(), ...base.keys()]), (path) => {
    const [before, after] = [versionIn(listing, path), versionIn(base, path)];
    if (before !== after) since.push({ path, before, after });
  });
  await checkout.fetch(since.map(({ after }) => after));
  // A huge file that git stores through a filter is not kept, so it stays as the user has it now.
  const edits = since.filter(({ after }) => after === ABSENT || kept.has(after));
  for (const { path, after } of edits) {
    if (after === ABSENT) listing.delete(path);
    else listing.set(path, { version: after, inCheckout: "", inWorktree: "" });
  }
  const name = await keepListing(kept, listing);
  const plan = await planEdits(worktree.tree, edits, folder, (files) => `These changed in ${root} just now: ${files}.`);
  await mkdir(onDisk(root, folder), { recursive: true });
  const filled = {
    ...record,
    project: checkout.root,
    base: { ...record.base, listing: name },
    isEmpty: false,
    staleHead: true,
  };
  await rewrite([plan], record.key, () => saveRecord(store, filled, [...pins, name]));
}
