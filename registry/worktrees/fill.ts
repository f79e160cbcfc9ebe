import { mkdir } from "node:fs/promises";
import { type Rewrite, rewrite } from "../changes/rewrite.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT } from "../changes/versions.ts";
import { onDisk, type Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { planEdits } from "./apply.ts";
import { type Taken, takeFiles } from "./checkout.ts";
import { removeFolder } from "./folders.ts";
import { linkGitFolder } from "./git-folder.ts";
import { keepListing, readListing, versionIn, versionsIn } from "./listing.ts";
import { saveRecord } from "./work.ts";

interface Unfilled {
  root: string;
  checkout: Tree;
  folder: Path;
  tree: Tree;
}

/**
 * Starts to give an empty folder the files that a listing names: it copies the user's present ones, and plans the edits
 * that are left to make. The listing that it gives has those edits made.
 */
export async function planFiles(
  { root, checkout, folder, tree }: Unfilled,
  wanted: Map<Path, Version>,
): Promise<Taken & { plan: Rewrite }> {
  const taken = await takeFiles(checkout, { into: root });
  const { listing } = taken;
  const since: Edit[] = [];
  await paced(new Set([...listing.keys(), ...wanted.keys()]), (path) => {
    const [before, after] = [versionIn(listing, path), wanted.get(path) ?? ABSENT];
    if (before !== after) since.push({ path, before, after });
  });
  await checkout.fetch(since.map(({ after }) => after));
  // A huge file that git stores through a filter is not kept, so it stays as the user has it now.
  const edits = since.filter(({ after }) => after === ABSENT || checkout.kept.has(after));
  for (const { path, after } of edits) {
    if (after === ABSENT) listing.delete(path);
    else listing.set(path, { version: after, inCheckout: "", inWorktree: "" });
  }
  const plan = await planEdits(tree, edits, folder, (files) => `These changed in ${root} just now: ${files}.`);
  await mkdir(onDisk(root, folder), { recursive: true });
  return { ...taken, plan };
}

/** Writes the files of a worktree that was left empty at `spawn`, as the user had them then. */
export async function fill(worktree: Unfilled, record: WorktreeRecord): Promise<void> {
  const { root, checkout } = worktree;
  const { kept, store } = checkout;
  await removeFolder(root);
  await linkGitFolder(checkout, root);
  const { listing, pins, plan } = await planFiles(worktree, versionsIn(await readListing(kept, record.base.listing)));
  const name = await keepListing(kept, listing);
  const filled = {
    ...record,
    project: checkout.root,
    base: { ...record.base, listing: name },
    isEmpty: false,
    staleHead: true,
  };
  await rewrite([plan], record.key, () => saveRecord(store, filled, [...pins, name]));
}
