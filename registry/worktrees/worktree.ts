import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Journal } from "../changes/journal.ts";
import type { Afterwards } from "../changes/kept.ts";
import { patchOf, type Restate } from "../changes/patch.ts";
import type { Tree } from "../changes/tree.ts";
import { joined } from "../changes/versions.ts";
import { onDisk, type Path } from "../git/byte-paths.ts";
import { serially } from "../pace.ts";
import { Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { StoppedAgent } from "../schemas/results.ts";
import type { Store } from "../store/store.ts";
import type { WorktreeRecord } from "../store/worktrees.ts";
import { succeeds } from "../waiting.ts";
import { branchWithWork, keepOnBranch } from "./branches.ts";
import { betweenMerges, takeFiles } from "./checkout.ts";
import { breakAllLinks } from "./dependencies.ts";
import { fill } from "./fill.ts";
import { removeFolder } from "./folders.ts";
import { baseRef, gitFolderOf, linkGitFolder, moveHead, resetIfDamaged, writeGitFile } from "./git-folder.ts";
import { ignoredFolder, keepIgnoredFiles, keepSideCommits } from "./leftovers.ts";
import { type Listing, readListing } from "./listing.ts";
import type { Roots } from "./redirect.ts";
import { basePins, openWork, ownUnmerged, saveRecord, withPiece } from "./work.ts";

/** A worktree's record with its open work as the newest piece, and the files of its base. Nothing has been stored. */
export interface Closed {
  record: WorktreeRecord;
  listing: Listing;
}

/** Where all is kept that a removed worktree alone had. */
export type Remains = Pick<StoppedAgent, "branch" | "other_branches" | "ignored_files">;

/** An agent's own copy of the user's files. All that is known of it is in the store, so it outlives the daemon. */
export class Worktree {
  constructor(
    readonly key: string,
    readonly root: string,
    readonly checkout: Tree,
    readonly env: Env,
    /** The agent's folder, which stays even when it is emptied. */
    readonly folder: Path,
    /** Not to be called before the worktree exists. */
    readonly journal: () => Journal,
  ) {}

  get store(): Store {
    return this.checkout.store;
  }

  get roots(): Roots {
    return { project: this.checkout.root, worktree: this.root };
  }

  get tree(): Tree {
    return this.journal().tree;
  }

  /** Runs `task` with no other such task under way here, and keeps the content that it captures until it ends. */
  exclusively<T>(task: () => Promise<T>): Promise<T> {
    return serially(`worktree ${this.root}`, async () => {
      using _ = this.checkout.kept.protect();
      return await task();
    });
  }

  isPresent(record: WorktreeRecord | undefined): record is WorktreeRecord {
    return record !== undefined && !record.stage.startsWith("remov") && (record.isEmpty || existsSync(this.root));
  }

  /** Refuses if the worktree is gone, fills it if it is empty, and mends it if the project has moved. */
  async record(): Promise<WorktreeRecord> {
    const record = this.store.worktrees.get(this.key);
    if (!this.isPresent(record))
      throw new Refusal(
        "not_found",
        `The worktree ${this.root} is gone. Stop this agent and spawn another.`,
        this.root,
      );
    if (record.isEmpty) return fill(this, record).then(() => this.record());
    if (record.linked?.length) return this.#unlink(record, record.linked).then(() => this.record());
    if (record.project === this.checkout.root) return record;
    await linkGitFolder(this.checkout, this.root);
    const moved = { ...record, project: this.checkout.root };
    this.store.atomically(() => this.store.worktrees.save(moved));
    return moved;
  }

  /** Makes copies of the hard links by which release 0.2.0 shared the user's dependencies. */
  async #unlink(record: WorktreeRecord, linked: string[]): Promise<void> {
    // The user's npm may have rewritten this list through its link. Without it, npm looks at what is installed.
    for (const path of linked) await succeeds(rm(join(this.root, path, ".package-lock.json")));
    await breakAllLinks(linked, this.root);
    saveRecord(this.store, { ...record, linked: undefined });
  }

  /** With `stays`, huge files are named and not kept. Until the worktree is ready, nothing in it is work. */
  async close(afterwards: Afterwards = "changes"): Promise<Closed> {
    const record = await this.record();
    const [listing, wasDamaged] = await Promise.all([
      readListing(this.checkout.kept, record.base.listing),
      // Git is asked what is tracked, and the agent may have done anything to its repository.
      resetIfDamaged(this.checkout, this.root, this.env),
    ]);
    if (wasDamaged) await this.followBase({ record, listing });
    const work = record.stage === "ready" ? await openWork(this.journal(), record, listing, afterwards) : [];
    return { record: withPiece(this.store, record, work), listing };
  }

  create(like?: string): Promise<void> {
    const { key, root, checkout, store } = this;
    return this.exclusively(async () => {
      const first = like === undefined ? undefined : store.worktrees.get(like);
      const empty = {
        key,
        stage: "created",
        project: checkout.root,
        after: [],
        edits: [],
        absorbed: [],
        pieces: [],
        lastEntry: 0,
        staleHead: true,
      } satisfies Partial<WorktreeRecord>;
      if (first?.project === checkout.root && !first.stage.startsWith("remov")) {
        for (const folder of [root, gitFolderOf(root)]) await mkdir(folder, { recursive: true });
        await writeGitFile(root);
        return store.atomically(() => {
          store.worktrees.save({ ...empty, base: first.base, isEmpty: true });
          store.worktrees.copyPins(basePins(first.key), basePins(key));
        });
      }
      await linkGitFolder(checkout, root);
      const { base, listing, pins } = await betweenMerges(checkout, () => takeFiles(checkout, { into: root }));
      await mkdir(onDisk(root, this.folder), { recursive: true });
      const record: WorktreeRecord = { ...empty, base };
      saveRecord(this.store, record, pins);
      await this.followBase({ record, listing });
    });
  }

  /** Brings git up to date with a stored record. If a crash cuts it, it is done before the next turn. */
  async followBase({ record, listing }: Closed): Promise<void> {
    const { commit } = record.base;
    await Promise.all([
      commit && this.checkout.git(["update-ref", baseRef(this.key), commit]),
      moveHead(this.checkout, this.root, this.env, record, listing),
    ]);
    saveRecord(this.store, { ...record, staleHead: false });
  }

  async diff(restate?: Restate): Promise<string> {
    if (this.store.worktrees.get(this.key)?.isEmpty) return "";
    return this.exclusively(async () =>
      patchOf(this.tree, joined(ownUnmerged(this.store, (await this.close("stays")).record)), restate),
    );
  }

  /** The record with all the work so far, for an agent that comes after. Nothing if it is no longer kept. */
  handOver(): Promise<WorktreeRecord | undefined> {
    return this.exclusively(async () => {
      const stored = this.store.worktrees.get(this.key);
      if (!this.isPresent(stored)) return stored;
      const { record } = await this.close();
      saveRecord(this.store, record);
      return record;
    });
  }

  /** It may be repeated after a crash at any step, and gives the same. */
  remove(agent: string): Promise<Remains> {
    const { key, root, checkout, env, store } = this;
    return this.exclusively(async () => {
      let record = store.worktrees.get(key);
      if (record?.stage === "removed") return this.#remains(record);
      if (record?.stage === "ready" && existsSync(root)) {
        const closed = await this.close();
        const from = { checkout, env, root, agent };
        const named = await branchWithWork(checkout, closed.record);
        const keptOn = named ?? (await keepOnBranch(from, closed.record, closed.listing));
        record = { ...closed.record, keptOn, sideBranches: await keepSideCommits(from, key) };
        await keepIgnoredFiles(this.journal(), record, named !== undefined);
      }
      if (record) saveRecord(store, { ...record, stage: "removing" });
      await Promise.all([root, gitFolderOf(root)].map(removeFolder));
      // It fails if the project is gone.
      if (!record?.isEmpty) await checkout.git(["update-ref", "-d", baseRef(key)]).catch(() => {});
      store.atomically(() => {
        if (record) store.worktrees.save({ ...record, stage: "removed" });
        store.journal.unpin(basePins(key));
      });
      checkout.kept.untidy = true;
      return this.#remains(record);
    });
  }

  #remains(record: WorktreeRecord | undefined): Remains {
    const [branch, ...others] = [record?.keptOn ?? [], record?.sideBranches ?? []].flat();
    const folder = ignoredFolder(this.checkout.home, this.key);
    return {
      branch,
      other_branches: others.length > 0 ? others : undefined,
      ignored_files: existsSync(folder) ? folder : undefined,
    };
  }
}
