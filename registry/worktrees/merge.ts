import { basename } from "node:path";
import { type Journal, namesOf } from "../changes/journal.ts";
import { rewrite } from "../changes/rewrite.ts";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, hasContent, joined, pathsOf } from "../changes/versions.ts";
import { inWords, type Path, sortedNames, toText } from "../git/byte-paths.ts";
import { records } from "../git/git.ts";
import { uncommittedIn } from "../git/repository.ts";
import { paced } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Edit } from "../schemas/edits.ts";
import { type Base, FROM_BRANCH, type WorktreeRecord } from "../store/worktrees.ts";
import { applyEdits, asFile, filesIn, planEdits } from "./apply.ts";
import { betweenMerges, requireBranch, type Taken, takeFiles } from "./checkout.ts";
import { markersRemain, stillMarked } from "./conflicts.ts";
import { NEVER_WORK } from "./dependencies.ts";
import type { BranchEdit, Delivered, Draft, Offer } from "./draft.ts";
import { hasManifest, installedBy, usersDependencies } from "./installs.ts";
import { leftBehind } from "./leftovers.ts";
import { type Listing, readListing, versionIn } from "./listing.ts";
import type { TrialFiles } from "./scratch.ts";
import { differences, filesOf } from "./sync.ts";
import { piecesOf, saveRecord, unmerged } from "./work.ts";
import type { Worktree } from "./worktree.ts";

function conflictIn(files: string): string {
  return `Nothing was merged, because your files and the agent's conflict in: ${files}. A sync marks the conflicts for it to settle.`;
}

/** The user's files with worktrees' work merged into them, uncommitted. */
export class FilesDraft implements Draft {
  /** Each leads from the user's file. */
  readonly #edits = new Map<Path, Edit>();
  readonly #pieces = new Set<string>();
  readonly #added: { worktree: Worktree; base: Base; needsInstall?: true }[] = [];
  /** The user's files as the checks get them. */
  #checked?: Taken;

  constructor(private readonly checkout: Tree) {}

  async add(offer: Offer): Promise<Delivered> {
    const { checkout } = this;
    const merged = checkout.store.worktrees.mergedAmong(piecesOf(offer.work));
    const work = offer.work.filter(({ pieces }) => pieces.some((id) => !merged.has(id) && !this.#pieces.has(id)));
    const { worktree } = offer;
    if (!worktree || work.length === 0) return { files: [] };
    const { base } = await worktree.record();
    const branch = await requireBranch(checkout, base, work);
    const [edits, conflicts] = [[] as Edit[], [] as Path[]];
    await paced(
      Map.groupBy(joined(work), ({ path }) => path),
      async ([path, chain]) => {
        const before = this.#edits.get(path)?.after ?? asFile(await checkout.versionAt(path));
        const after = await applyEdits(checkout, before, chain);
        if (after === undefined) conflicts.push(path);
        else if (after !== before) edits.push({ path, before, after });
      },
    );
    if (conflicts.length > 0)
      throw new Refusal("conflict", conflictIn(inWords(conflicts)), conflicts.map(toText), "sync");
    for (const edit of edits)
      this.#edits.set(edit.path, { ...(this.#edits.get(edit.path) ?? edit), after: edit.after });
    for (const piece of piecesOf(work)) this.#pieces.add(piece);
    const installed = hasManifest(pathsOf(edits)) ? await installedBy(checkout, worktree.env, [worktree.key]) : [];
    const needsInstall = installed.length > 0 || undefined;
    this.#added.push({ worktree, base: { ...base, branch }, needsInstall });
    return { files: namesOf(edits), needsInstall };
  }

  async combined(worktree: Worktree): Promise<TrialFiles | undefined> {
    const authors = this.#added.map(({ worktree }) => worktree.key);
    const { files, newer } = await this.#filesFor(worktree, [...this.#edits.values()], authors);
    return newer.length > 0 ? files : undefined;
  }

  async alone(worktree: Worktree): Promise<TrialFiles> {
    return (await this.#filesFor(worktree, [], [])).files;
  }

  /** `newer` is how the files differ from the worktree's. */
  async #filesFor(worktree: Worktree, work: Edit[], authors: string[]): Promise<{ files: TrialFiles; newer: Edit[] }> {
    const { checkout, env } = worktree;
    const record = await worktree.record();
    const own = await readListing(checkout.kept, record.base.listing);
    this.#checked ??= await this.#usersFiles(own);
    const { base, listing } = this.#checked;
    const bySetUp = record.edits.filter(
      ({ pieces, path, before }) => !pieces.length && before === versionIn(listing, path),
    );
    const edits = [...bySetUp, ...work];
    const newer = differences(filesOf(own, record.edits), filesOf(listing, edits));
    const dependencies = hasManifest(pathsOf(newer))
      ? [...(await usersDependencies(checkout, env, base)), ...(await installedBy(checkout, env, authors))]
      : [];
    return { files: { source: { base, listing, edits }, dependencies }, newer };
  }

  #usersFiles(earlier: Listing): Promise<Taken> {
    return betweenMerges(this.checkout, () => takeFiles(this.checkout, { earlier }));
  }

  async savedSince(): Promise<{ paths: Path[]; overlaps: boolean }> {
    if (!this.#checked) return { paths: [], overlaps: false };
    const { listing } = this.#checked;
    const saved = pathsOf(differences(filesOf(listing), filesOf((await this.#usersFiles(listing)).listing)));
    const overlapping: Path[] = [];
    await paced(this.#edits.values(), async ({ path, before }) => {
      if (asFile(await this.checkout.versionAt(path)) !== before) overlapping.push(path);
    });
    return { paths: [...new Set([...overlapping, ...saved])], overlaps: overlapping.length > 0 };
  }

  async land(): Promise<void> {
    const { checkout } = this;
    const { store } = checkout;
    const [first] = this.#added;
    if (!first) return;
    const edits = [...this.#edits.values()];
    await betweenMerges(checkout, async () => {
      if (this.#checked) await requireBranch(checkout, first.base, edits);
      const plan = await planEdits(checkout, edits, first.worktree.folder, conflictIn, "sync");
      await rewrite([plan], first.worktree.key, () => {
        store.worktrees.markMerged(this.#pieces);
        for (const { worktree, base, needsInstall } of this.#added) {
          store.worktrees.update(worktree.key, { base, mergedAt: Date.now(), isRefused: false, needsInstall });
          // What is replaced must outlast the removal of the first agent.
          const own = pathsOf(store.worktrees.get(worktree.key)?.edits ?? []);
          store.journal.pin(
            worktree.key,
            own.map((path) => this.#edits.get(path)?.before ?? ABSENT).filter(hasContent),
          );
        }
      });
    });
  }
}

/** What a branch should have of a worktree's work, with the code that it came after. */
async function workForBranch({ checkout, store, tree }: Worktree, record: WorktreeRecord): Promise<BranchEdit[]> {
  const pending = new Set(unmerged(store, record.edits));
  const [edited, listed] = await Promise.all([uncommittedIn(checkout.git), checkout.git(["ls-files", "-z"])]);
  const tracked = new Set(records(listed));
  const work: BranchEdit[] = [];
  for (const edit of [...record.absorbed, ...record.edits]) {
    // Merged work that the user has since committed is theirs.
    const isCommitted = !pending.has(edit) && !edited.has(edit.path) && tracked.has(edit.path);
    if (edit.pieces.length === 0 || isCommitted || edit.author === FROM_BRANCH) continue;
    work.push({ ...edit, isWanted: tracked.has(edit.path) || (await tree.kindOf(edit.path)) === "source" });
  }
  return work;
}

export function offerFromWorktree(worktree: Worktree, isForBranch: boolean): Promise<Offer> {
  const { checkout, store, key } = worktree;
  return worktree.exclusively(async () => {
    const { record } = await worktree.close();
    const pending = unmerged(store, record.edits);
    const marked = await stillMarked(checkout.kept, pending);
    if (marked.length > 0) throw markersRemain(marked);
    saveRecord(store, record);
    const work = isForBranch
      ? await workForBranch(worktree, record)
      : pending.map((edit) => ({ ...edit, isWanted: true }));
    return { key, worktree, work, left: await leftBehind(worktree.journal(), record, isForBranch) };
  });
}

/** The edits of an agent that has no worktree, each as a piece of its own, and the ignored files that it wrote. */
export async function workInCheckout(journal: Journal): Promise<{ work: BranchEdit[]; left: Path[] }> {
  const { tree, agent } = journal;
  const standing = new Set(await journal.entries());
  const entries = [...standing, ...tree.store.worktrees.undoneEntries(agent)].sort((a, b) => a.id - b.id);
  const [work, doubtful, left] = [[] as BranchEdit[], [] as Path[], [] as Edit[]];
  for (const entry of entries) {
    const [edit] = filesIn([entry]);
    if (!edit) continue;
    const isSource = (await tree.kindOf(edit.path)) === "source" && !NEVER_WORK.includes(basename(edit.path));
    const isWanted = isSource && standing.has(entry);
    if (isWanted && entry.author !== "known") doubtful.push(edit.path);
    if (!isSource && standing.has(entry)) left.push(edit);
    work.push({ ...edit, author: agent, pieces: [`${entry.id} ${entry.after}`], isWanted });
  }
  if (doubtful.length > 0) {
    throw new Refusal(
      "unattributed",
      `Nothing was committed, because these changes may not be the agent's: ${inWords(doubtful)}. Someone else may have ` +
        "saved them while it worked. Commit by hand, and give the next agent a worktree.",
      sortedNames(doubtful),
    );
  }
  return { work, left: pathsOf(joined(left).filter(({ after }) => after !== ABSENT)) };
}

/** The content that it names is kept only while the caller holds `kept.protect()`. */
export async function offerFromCheckout(journal: Journal): Promise<Offer> {
  const { tree, agent } = journal;
  const { work, left } = await workInCheckout(journal);
  // A huge file is not kept while it is on the disk.
  for (const { path, after } of joined(work.filter(({ isWanted }) => isWanted)))
    if (after && !tree.kept.has(after)) await tree.kept.capture(tree.file(path), "changes");
  return { key: agent, work, left };
}
