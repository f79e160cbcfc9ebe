import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { onDisk, type Path } from "../git/paths.ts";
import type { Git } from "../git/run.ts";
import { serially } from "../pace.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { keepOnBranch, keptBranch } from "./branch.ts";
import { addWorktree, adopt, populate, removeWorktree, worktreeGit } from "./checkout.ts";
import { combine } from "./combine.ts";
import { ABSENT, type Edit, pathsOf } from "./edits.ts";
import { closeLayer, editsIn, ownUnmerged } from "./layers.ts";
import { type Layer, leave, markMerged, mergedLayers, readState, type WorktreeState, writeState } from "./ledger.ts";
import { betweenMerges, requireBranch, usersBranch, usersFiles } from "./origin.ts";
import { copyIgnored, runSetup } from "./setup.ts";
import { editsBetween } from "./snapshot.ts";
import { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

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
    if (state && !["removing", "removed"].includes(state.stage) && existsSync(this.tree.root)) return state;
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

  async create(): Promise<void> {
    const [vault, key, tree] = [this.#vault, this.#key, this.tree];
    await vault.enter(key);
    await mkdir(vault.home.worktrees, { recursive: true, mode: 0o700 });
    const [files, branch] = await Promise.all([usersFiles(this.#shared, this.#key), usersBranch(vault)]);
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
      const { base, included } = await usersFiles(this.#shared, this.#key);
      catchUp = await editsBetween(this.#vault, { ...state.base, leftOut: [] }, base);
      catchUp = catchUp.filter(({ path }) => !base.leftOut.some(([name]) => name === path));
      await requireBranch(this.#vault, state.branch, catchUp);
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

  /** All the layers here, for an agent that comes after. Nothing if only the user's tree can have them. */
  handOver(): Promise<Layer[] | undefined> {
    return serially(this.tree.root, async () => {
      const state = await readState(this.#vault, this.#key);
      if (state?.stage !== "ready") return state?.layers;
      await this.#vault.enter(this.#key);
      const closed = await closeLayer(this.tree, this.#key, state);
      await writeState(this.#vault, this.#key, closed);
      return closed.layers;
    });
  }

  work(): Promise<Edit[]> {
    return this.#withState(async (state) =>
      ownUnmerged(this.#vault, this.#key, await closeLayer(this.tree, this.#key, state)),
    );
  }

  merge(): Promise<Path[]> {
    return this.#withState(async (open) => {
      const state = await closeLayer(this.tree, this.#key, open);
      return betweenMerges(this.#vault, async (merged) => {
        const layers = state.layers.filter(({ id }) => !merged.includes(id));
        if (layers.length === 0) return [];
        await requireBranch(this.#vault, state.branch, editsIn(layers));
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
      return (
        someMerged &&
        (await ownUnmerged(this.#vault, this.#key, await closeLayer(this.tree, this.#key, open))).length === 0
      );
    });
    const files = await undoTurn();
    if (!allMerged) return files;
    await this.merge().catch((error) => {
      throw new Refusal(`The turn was undone in the worktree, but your files still have it. ${messageOf(error)}`);
    });
    return files;
  }

  /** May be repeated after a crash at any step, and names the branch each time. */
  dispose(agent: string): Promise<string | undefined> {
    return serially(this.tree.root, async () => {
      if (existsSync(this.#vault.agentFolder(this.#key))) await this.#remove(agent);
      return keptBranch(this.#vault.projectGit, agent, this.#key);
    });
  }

  async #remove(agent: string): Promise<void> {
    const [vault, key, tree] = [this.#vault, this.#key, this.tree];
    await vault.enter(key).catch(() => {});
    let state = await readState(vault, key);
    if (state?.stage === "ready" && existsSync(tree.root)) {
      state = await closeLayer(tree, key, state);
      const paths = pathsOf(editsIn(state.layers.filter(({ author }) => author === key)));
      if ((await ownUnmerged(vault, key, state)).length > 0) await keepOnBranch(tree, this.#git, paths, agent, key);
    }
    if (state) await writeState(vault, key, { ...state, stage: "removing" });
    await removeWorktree(vault, tree.root);
    if (state) await writeState(vault, key, { ...state, stage: "removed" });
    await leave(vault, key);
  }
}
