import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { serially } from "../pace.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { keepOnBranch } from "./branch.ts";
import { addWorktree, adopt, populate, removeWorktree, worktreeGit } from "./checkout.ts";
import { combine } from "./combine.ts";
import { Disk } from "./disk.ts";
import { ABSENT, type Edit, joined, pathsOf } from "./edits.ts";
import type { Git } from "./git.ts";
import { standingTurns } from "./history.ts";
import { type Layer, leave, markMerged, mergedLayers, readState, type WorktreeState, writeState } from "./ledger.ts";
import { inWords, onDisk, type Path, toText } from "./paths.ts";
import { copyIgnored, runSetup } from "./setup.ts";
import { editsBetween, type Snapshot } from "./snapshot.ts";
import { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

function editsIn(layers: Layer[]): Edit[] {
  return layers.flatMap(({ edits }) => edits);
}

/** An agent's own checkout, and the ledger of what in it the user's tree has yet to get. */
export class Worktree {
  readonly tree: Tree;
  readonly #vault: Vault;
  readonly #shared: Tree;
  readonly #key: string;
  readonly #kept: Path;

  /** `kept` is the agent's folder, which stays even when it is emptied. */
  constructor(shared: Tree, key: string, kept: Path) {
    this.#shared = shared;
    this.#key = key;
    this.#kept = kept;
    this.#vault = shared.vault;
    this.tree = new Tree(this.#vault, join(this.#vault.home.worktrees, key), this.#git, key);
  }

  readonly #git: Git = async (args, options) =>
    worktreeGit(this.#vault, this.tree.root, (await this.#state()).gitFolder)(args, options);

  async #state(): Promise<WorktreeState> {
    const state = await readState(this.#vault, this.#key);
    if (state && state.stage !== "removed" && existsSync(this.tree.root)) return state;
    throw new Refusal(`The worktree ${this.tree.root} is gone. Stop this agent and spawn another.`);
  }

  /** Runs `task` on this worktree's state, with no other such task under way. */
  #withState<T>(task: (state: WorktreeState) => Promise<T>): Promise<T> {
    return serially(this.tree.root, async () => {
      const state = await this.#state();
      await this.#vault.enter(this.#key);
      return task(state);
    });
  }

  /** Runs `task` with no merge under way, so that the user's files and the list of merged layers agree. */
  #betweenMerges<T>(task: (merged: string[]) => Promise<T>): Promise<T> {
    return serially(`${this.#vault.folder}/merged`, async () => task(await mergedLayers(this.#vault)));
  }

  #usersFiles(): Promise<{ base: Snapshot; included: string[] }> {
    return this.#betweenMerges(async (included) => ({ included, base: await this.#shared.snapshot(this.#key) }));
  }

  async #usersBranch(): Promise<string> {
    return toText(await this.#vault.projectGit(["branch", "--show-current"])).trim();
  }

  async #requireBranch({ branch }: WorktreeState, edits: Edit[]): Promise<void> {
    const now = await this.#usersBranch();
    if (now === branch) return;
    const [was, is] = [branch, now].map((name) => (name ? `branch ${name}` : "a detached HEAD"));
    throw new Refusal(
      `Nothing was changed: the agent started from ${was}, and the checkout is now on ${is}. ` +
        `Switch back and try again. The files concerned: ${inWords(pathsOf(edits))}.`,
    );
  }

  async create(): Promise<void> {
    const [vault, key, tree] = [this.#vault, this.#key, this.tree];
    await vault.enter(key);
    await mkdir(vault.home.worktrees, { recursive: true, mode: 0o700 });
    const [files, branch] = await Promise.all([this.#usersFiles(), this.#usersBranch()]);
    const { gitFolder, head } = await addWorktree(vault, tree.root);
    await populate(tree, gitFolder, head, files.base);
    await mkdir(onDisk(tree.root, this.#kept), { recursive: true });
    await writeState(vault, key, { ...files, gitFolder, branch, layers: [], generated: [], stage: "created" });
  }

  /** `after` has nothing in place of an agent that works in the user's tree. */
  async prepare(
    after: (Worktree | undefined)[],
    copy: string[],
    setup: string | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const [vault, key, tree] = [this.#vault, this.#key, this.tree];
    const { stage } = await this.#state();
    if (stage === "ready") return;
    const handed = stage === "created" ? await Promise.all(after.map((other) => other?.handOver())) : [];
    await this.#withState(async (state) => {
      if (state.stage === "ready") return;
      if (state.stage === "created") await this.#inherit(state, handed);
      await copyIgnored(vault, tree.root, copy);
      if (setup) await runSetup(setup, tree.root, vault.env, signal);
      // The user's files past the limits are here with other times, or not at all.
      const untouched = !setup && copy.length + after.length + state.base.leftOut.length === 0;
      const base = untouched ? state.base : await tree.snapshot(key);
      const generated = pathsOf(
        (await editsBetween(vault, state.base, base)).filter(({ before }) => before === ABSENT),
      );
      await writeState(vault, key, { ...state, base, generated, stage: "ready" });
    });
  }

  async #inherit(state: WorktreeState, handed: (Layer[] | undefined)[]): Promise<void> {
    if (handed.length === 0) return;
    let catchUp: Edit[] = [];
    if (handed.includes(undefined)) {
      const { base, included } = await this.#usersFiles();
      catchUp = await editsBetween(this.#vault, { ...state.base, leftOut: [] }, base);
      catchUp = catchUp.filter(({ path }) => !base.leftOut.some(([name]) => name === path));
      await this.#requireBranch(state, catchUp);
      state.included = included;
    }
    const layers = new Map(handed.flatMap((some) => some ?? []).map((layer) => [layer.id, layer]));
    state.layers = [...layers.values()].filter(({ id }) => !state.included.includes(id));
    const edits = [...catchUp, ...editsIn(state.layers)];
    await combine(
      this.tree,
      edits,
      this.#kept,
      (files) =>
        `The code of the agents that this one comes after conflicts in: ${files}. ` +
        "Merge one of them and settle the conflict, then spawn this agent again.",
    );
    await adopt(this.#git, this.tree.root, pathsOf(edits), "Work of earlier agents");
    Object.assign(state, { base: await this.tree.snapshot(this.#key), stage: "inherited" });
    await writeState(this.#vault, this.#key, state);
  }

  /** The state as it would be with the open work closed as a layer. */
  async #closed(state: WorktreeState): Promise<WorktreeState> {
    if (state.stage !== "ready") return state;
    const [vault, key] = [this.#vault, this.#key];
    // An ignored file is work if a file tool made it. One that was copied here is not, and may hold secrets.
    const turns = await standingTurns(vault.agentFolder(key));
    const made = joined(turns.flatMap(({ edits }) => edits)).filter(({ before, named }) => named && before === ABSENT);
    const base = await this.tree.snapshot(key, pathsOf(made));
    const disk = new Disk(this.tree.root);
    const generated = new Set(state.generated);
    const edits = (await editsBetween(vault, state.base, base))
      // A file that has come to be ignored was not deleted.
      .filter(({ path, after }) => after !== ABSENT || !disk.file(path))
      .map((edit) => (generated.delete(edit.path) ? { ...edit, before: ABSENT } : edit))
      .filter(({ before, after }) => before !== after);
    const layers = edits.length > 0 ? [...state.layers, { id: crypto.randomUUID(), author: key, edits }] : state.layers;
    return { ...state, base, layers, generated: [...generated] };
  }

  /** All the layers here, for an agent that comes after. Nothing if only the user's tree can have them. */
  handOver(): Promise<Layer[] | undefined> {
    return serially(this.tree.root, async () => {
      const state = await readState(this.#vault, this.#key);
      if (state?.stage !== "ready") return state?.layers;
      await this.#vault.enter(this.#key);
      const closed = await this.#closed(state);
      await writeState(this.#vault, this.#key, closed);
      return closed.layers;
    });
  }

  async #ownUnmerged({ layers }: WorktreeState): Promise<Edit[]> {
    const merged = await mergedLayers(this.#vault);
    return joined(editsIn(layers.filter(({ id, author }) => author === this.#key && !merged.includes(id))));
  }

  work(): Promise<Edit[]> {
    return this.#withState(async (state) => this.#ownUnmerged(await this.#closed(state)));
  }

  merge(): Promise<Path[]> {
    return this.#withState(async (open) => {
      const state = await this.#closed(open);
      return this.#betweenMerges(async (merged) => {
        const layers = state.layers.filter(({ id }) => !merged.includes(id));
        if (layers.length === 0) return [];
        await this.#requireBranch(state, editsIn(layers));
        const files = await combine(
          this.#shared,
          editsIn(layers),
          this.#kept,
          (files) =>
            `Nothing was merged, because your files and the agent's conflict in: ${files}. ` +
            "Make them agree there and merge again, or stop the agent, which keeps its work on a branch.",
        );
        await writeState(this.#vault, this.#key, state);
        await markMerged(this.#vault, layers);
        return files;
      });
    });
  }

  /** Undoes a turn here, and in the user's tree as well if all of the agent's work has gone there. */
  async takeBack(undoTurn: () => Promise<Path[]>): Promise<Path[]> {
    const allMerged = await this.#withState(async (open) => {
      const merged = await mergedLayers(this.#vault);
      const someMerged = open.layers.some(({ id, author }) => author === this.#key && merged.includes(id));
      return someMerged && (await this.#ownUnmerged(await this.#closed(open))).length === 0;
    });
    const files = await undoTurn();
    if (!allMerged) return files;
    await this.merge().catch((error) => {
      throw new Refusal(`The turn was undone in the worktree, but your files still have it. ${messageOf(error)}`);
    });
    return files;
  }

  dispose(agent: string): Promise<string | undefined> {
    const [vault, key, tree] = [this.#vault, this.#key, this.tree];
    return serially(tree.root, async () => {
      if (!existsSync(vault.agentFolder(key))) return undefined;
      await vault.enter(key).catch(() => {});
      let state = await readState(vault, key);
      let branch: string | undefined;
      if (state?.stage === "ready" && existsSync(tree.root)) {
        state = await this.#closed(state);
        const paths = pathsOf(editsIn(state.layers.filter(({ author }) => author === key)));
        if ((await this.#ownUnmerged(state)).length > 0) branch = await keepOnBranch(tree, this.#git, paths, agent);
      }
      if (state) await writeState(vault, key, { ...state, stage: "removed" });
      await removeWorktree(vault, tree.root);
      await leave(vault, key);
      return branch;
    });
  }
}
