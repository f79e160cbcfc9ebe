import { join, relative } from "node:path";
import { Journal, namesOf } from "../changes/journal.ts";
import { journalPatch, type Restate } from "../changes/patch.ts";
import { Tree } from "../changes/tree.ts";
import { planUndo, redo, type Undone, type UndoRequest, undo } from "../changes/undo.ts";
import { joined, pathsOf } from "../changes/versions.ts";
import { toPath } from "../git/byte-paths.ts";
import { serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { Place } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { orUndo } from "../waiting.ts";
import { filesIn } from "./apply.ts";
import { BranchDraft } from "./branch-draft.ts";
import type { Draft, Offer } from "./draft.ts";
import { upgradeAgent } from "./format-1/upgrade.ts";
import { FilesDraft, offerFromCheckout, offerFromWorktree, workInCheckout } from "./merge.ts";
import { makePlace, removePlace, worktreeRoot } from "./place.ts";
import { type Preparation, prepare } from "./prepare.ts";
import { redirectedVariables } from "./redirect.ts";
import { fillScratch, newScratchKey, passOnDependencies, removeScratch, type TrialFiles } from "./scratch.ts";
import { putAway, removeUnneededSpares } from "./spares.ts";
import { planInWorktree, redoInWorktree, undoInWorktree } from "./unmerge.ts";
import { editPins, ownUnmerged, piecesOf, unmerged } from "./work.ts";
import { type Remains, Worktree } from "./worktree.ts";

export interface WorkspaceOptions extends Place {
  home: Home;
  store: Store;
  env: Env;
}

/** The tree that one agent works in, which is the user's checkout or a worktree, and all that is done with its work. */
export class Workspace {
  readonly #options: WorkspaceOptions;
  #journal?: Journal;

  constructor(options: WorkspaceOptions) {
    this.#options = options;
  }

  /** The top of the tree. A worktree's is settled by `create`. */
  get root(): string {
    const { key, project, worktree, home } = this.#options;
    return worktree ? worktreeRoot(home, key) : project.root;
  }

  get cwd(): string {
    return join(this.root, relative(this.#options.project.root, this.#options.cwd));
  }

  /** For a worktree, not before `create`. */
  get tree(): Tree {
    return this.journal.tree;
  }

  get journal(): Journal {
    const { key, home, store, env } = this.#options;
    this.#journal ??= Journal.of(Tree.at(this.root, home, store, env), key);
    return this.#journal;
  }

  get worktree(): Worktree | undefined {
    const { key, project, cwd, worktree, home, store, env } = this.#options;
    if (!worktree) return undefined;
    const checkout = Tree.at(project.root, home, store, env);
    return new Worktree(key, this.root, checkout, env, toPath(relative(project.root, cwd)), () => this.journal);
  }

  /** What an earlier release stored waits for its project, if that was missing when the daemon started. */
  async #open(): Promise<Worktree | undefined> {
    await upgradeAgent(this.#options);
    return this.worktree;
  }

  requireGit(feature: string): void {
    const { project } = this.#options;
    if (project.git) return;
    throw new Refusal(
      "no_repository",
      `${feature} needs a git repository, and ${project.root} is not in one. Run \`git init\` there first.`,
      project.root,
    );
  }

  /**
   * Called once, at `spawn`. Fixes the files that a worktree starts from. Leaves nothing behind if it rejects. `like` is
   * the key of another worktree: this one starts from the same files as that did, and gets them when it starts.
   */
  async create(like?: string): Promise<void> {
    if (!this.#options.worktree) return;
    this.requireGit("A worktree");
    await orUndo(makePlace(this.#options, like), () => removePlace(this.#options));
    const worktree = this.worktree as Worktree;
    await orUndo(worktree.create(like), async () => {
      await worktree.remove(this.#options.agent);
      await removePlace(this.#options);
      forgetAgent(worktree.store, worktree.key);
    });
  }

  /** Called before each turn. Gives what the agent must be told about its files, which is mostly nothing. */
  async prepare(steps: Preparation, signal: AbortSignal): Promise<string> {
    const worktree = await this.#open();
    if (!worktree) return "";
    const other = (key: string): Worktree => new Workspace({ ...this.#options, key }).worktree as Worktree;
    return prepare(worktree, steps, (key) => other(key).handOver(), signal);
  }

  /** What the agent's commands and checks get on top of `env`, so that they run a worktree's code and never the user's. */
  variables(): Env {
    const worktree = this.worktree;
    return worktree ? redirectedVariables(this.#options.env, worktree.roots) : {};
  }

  /** A failed check's output, with the reason if it asked for the user's checkout. */
  explained(output: string): string {
    const { project, worktree } = this.#options;
    if (!worktree || !output.replaceAll(this.root, "").includes(`${project.root}/`)) return output;
    const why = "is the user's checkout. A check must not pass on that code, so it is hidden from checks in a worktree";
    return `${output}\n\n${project.root} ${why}. Use a path inside the worktree.`;
  }

  /** The agent's work that has been neither merged nor undone, as a patch. It takes in a running turn. */
  async diff(restate?: Restate): Promise<string> {
    const worktree = await this.#open();
    return worktree ? worktree.diff(restate) : journalPatch(this.tree, await this.journal.entries(), restate);
  }

  /** Takes a turn back, or with `redo` the last undo. Work that was merged is taken out of the user's files too. */
  async undo({ redo: again, ...request }: UndoRequest & { redo?: boolean } = {}): Promise<Undone> {
    const worktree = await this.#open();
    if (worktree) return again ? redoInWorktree(worktree) : undoInWorktree(worktree, request);
    const { journal } = this;
    return serially(`undo of ${journal.agent}`, async () => {
      using _ = journal.tree.kept.protect();
      return await (again ? redo(journal) : undo(journal, await planUndo(journal, request)));
    });
  }

  /** What `undo` would do now. `merged` are the files that it would take out of the user's checkout too. */
  async planUndo(): Promise<Undone & { merged: string[] }> {
    const worktree = await this.#open();
    using _ = this.tree.kept.protect();
    const { plan, edits } = worktree
      ? await worktree.exclusively(() => planInWorktree(worktree, {}))
      : { plan: await planUndo(this.journal, {}), edits: [] };
    return { ...plan, merged: namesOf(edits) };
  }

  /** The files of the work that `merge` would move now. */
  async planMerge(): Promise<string[]> {
    const worktree = await this.#open();
    if (!worktree) return namesOf(joined((await workInCheckout(this.journal)).work.filter(({ isWanted }) => isWanted)));
    const { record } = await worktree.exclusively(() => worktree.close("stays"));
    return namesOf(joined(unmerged(worktree.store, record.edits)));
  }

  /** The user's files, or this branch, for work to be added to. */
  async draft(branch?: string): Promise<Draft> {
    const { project, home, store, env } = this.#options;
    this.requireGit(branch ? "A branch" : "Merging");
    const checkout = Tree.at(project.root, home, store, env);
    return branch === undefined ? new FilesDraft(checkout) : BranchDraft.open(checkout, env, branch);
  }

  /** The agent's work, for a draft of the user's files or of this branch. */
  async offer(branch?: string): Promise<Offer> {
    const worktree = await this.#open();
    if (worktree) return offerFromWorktree(worktree, branch !== undefined);
    if (branch) return offerFromCheckout(this.journal);
    throw new Refusal(
      "invalid_input",
      `${this.#options.agent} has no worktree, so its work is in your files already. To commit it alone, name a branch.`,
      "branch",
    );
  }

  /** A new scratch worktree with these files, which goes when it is disposed of. `copy` is as for a worktree. */
  async scratch(files: TrialFiles, copy: string[]): Promise<Workspace & AsyncDisposable> {
    this.requireGit("A trial");
    const scratch = new Workspace({ ...this.#options, key: newScratchKey(), worktree: true });
    await makePlace(scratch.#options);
    const worktree = scratch.worktree as Worktree;
    const remove = (): Promise<void> =>
      removePlace(scratch.#options).then(() => removeScratch(this.#options.home, worktree.store, worktree.key));
    const copies = await orUndo(
      worktree.exclusively(() => fillScratch(worktree, files, copy, this.worktree)),
      remove,
    );
    const dispose = (): Promise<void> => passOnDependencies(worktree, copies).then(remove, remove);
    return Object.assign(scratch, { [Symbol.asyncDispose]: dispose });
  }

  /** Frees the space of a worktree's unchanged dependencies, until its next turn. */
  async putAwayDependencies(): Promise<void> {
    const { worktree } = this;
    await worktree?.exclusively(() => putAway(worktree));
  }

  /** Removes a worktree. Gives where its unmerged work is kept, also when repeated. The journal stays. */
  async dispose(): Promise<Remains> {
    await upgradeAgent(this.#options, "removal");
    const remains = await this.worktree?.remove(this.#options.agent);
    if (remains) await removePlace(this.#options);
    if (remains) await removeUnneededSpares(this.#options.home, this.#options.store);
    return remains ?? {};
  }
}

/** Starts no process and writes nothing, so a workspace can be opened again at any time. */
export function openWorkspace(options: WorkspaceOptions): Workspace {
  return new Workspace(options);
}

/** Whether an agent has done work that is neither merged, committed nor undone. It goes by the store, so it is quick. */
export function hasUnmergedWork(store: Store, key: string): boolean {
  const record = store.worktrees.get(key);
  if (!record || record.stage.startsWith("remov")) return false;
  const entries = store.journal.standing(key).filter(({ author }) => author !== "build");
  if (filesIn(joined(entries.filter(({ id }) => id > record.lastEntry))).length > 0) return true;
  const [edits, paths] = [ownUnmerged(store, record), new Set(pathsOf(entries))];
  const committed = new Set(store.worktrees.commitsOf(piecesOf(edits)).map(({ piece }) => piece));
  return (
    joined(edits.filter(({ path, pieces }) => paths.has(path) && !pieces.every((piece) => committed.has(piece))))
      .length > 0
  );
}

/** Deletes all that is stored of a removed agent's work. */
export function forgetAgent(store: Store, key: string): void {
  store.atomically(() => {
    store.journal.forget(key);
    for (const gone of store.worktrees.expire(key)) store.journal.unpin(editPins(gone));
  });
}
