import { accessSync, constants } from "node:fs";
import { rm, utimes } from "node:fs/promises";
import { join } from "node:path";
import { ifMissing } from "../files.ts";
import { foldersAbove, onDisk, type Path } from "../git/paths.ts";
import { asRecords, type Git, records } from "../git/run.ts";
import { paced, serially } from "../pace.ts";
import { Disk, EXECUTABLE, LARGEST_FILE, modeOf, PLAIN, SYMLINK, unsavedFile } from "./disk.ts";
import { unsaved, type Version } from "./edits.ts";
import { listFiles, listLoose, listNested, outsideHome, oversized } from "./listing.ts";
import type { Snapshot } from "./snapshot.ts";
import type { Vault } from "./vault.ts";

const ATTEMPTS = 3;
const CLOCK_MARGIN_MS = 50;
const PARALLEL_CHECKOUT = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "checkout.workers", GIT_CONFIG_VALUE_0: "0" };

/** What this daemon knows of a private index. Without it the index is built anew, so no crash can leave it wrong. */
interface Known {
  tree?: string;
  modes: Map<Path, string>;
  /** The agents whose refs hold `tree`. */
  holders: Set<string>;
}

const known = new Map<string, Known>();
/** For each index, the snapshot that has been asked for and has not begun, which further callers share. */
const pending = new Map<string, { keys: Set<string>; also: Path[]; result: Promise<Snapshot> }>();

function isReadable(file: Buffer): boolean {
  try {
    accessSync(file, constants.R_OK);
    return true;
  } catch {
    return false;
  }
}

/** A working tree, and the private index through which it is snapshotted. */
export class Tree {
  readonly index: string;
  readonly #latest: string;
  readonly #lister: Git;

  /** `lister` knows what is tracked and ignored here. `owner` is the key of the agent whose worktree this is. */
  constructor(
    readonly vault: Vault,
    readonly root: string,
    lister: Git,
    readonly owner?: string,
  ) {
    this.#lister = lister;
    this.index = join(owner ? vault.agentFolder(owner) : vault.folder, "index");
    this.#latest = owner ? `agents/${owner}/latest` : "latest";
  }

  get #git(): Git {
    return this.vault.snapshotGit(this.root, this.index);
  }

  /** Those of `paths` that git ignores and does not track. They need not exist. */
  async ignored(paths: Path[]): Promise<Set<Path>> {
    const disk = new Disk(this.root);
    // git refuses a path that leads through a symlink, and takes a leading colon for magic.
    const asked = paths.filter((path) => !foldersAbove(path).some((folder) => disk.file(folder)));
    if (asked.length === 0) return new Set();
    const input = asRecords(asked.map((path) => `./${path}`));
    const matched = records(
      await this.#lister(["check-ignore", "-z", "--stdin", "--no-index"], { input, answers: [1] }),
    );
    if (matched.length === 0) return new Set();
    const tracked = records(await this.#lister(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]));
    return new Set(matched.map((path) => path.slice(2))).difference(new Set(tracked));
  }

  /** Runs `task` while no snapshot is being taken. */
  exclusively<T>(task: () => Promise<T>): Promise<T> {
    return serially(this.index, task);
  }

  /** The tree as it is now, kept for as long as the agent `key`. `also` names ignored files to take in. */
  snapshot(key: string, also: Path[] = []): Promise<Snapshot> {
    const next = pending.getOrInsertComputed(this.index, () => ({
      keys: new Set<string>(),
      also: [] as Path[],
      result: this.exclusively((): Promise<Snapshot> => {
        pending.delete(this.index);
        return this.#take([...next.keys], next.also);
      }),
    }));
    next.keys.add(key);
    next.also = next.also.concat(also);
    return next.result;
  }

  /** The ignored files that `undo` should be able to bring back. A worktree's are copies. */
  async looseFiles(): Promise<Path[]> {
    return this.owner ? [] : outsideHome(this.vault, this.root, await listLoose(this.#lister, new Disk(this.root)));
  }

  /** Fills an empty tree, which leaves its index up to date without reading a file. */
  async fill({ tree, modes }: Snapshot): Promise<void> {
    await this.#git(["read-tree", "--reset", "-u", tree], { env: PARALLEL_CHECKOUT });
    known.set(this.index, { tree, modes: new Map(modes), holders: new Set() });
  }

  async #take(keys: string[], also: Path[], attempt = 1): Promise<Snapshot> {
    let state = known.get(this.index);
    if (!state) {
      for (const file of [this.index, `${this.index}.lock`]) await rm(file, { force: true });
      state = { modes: new Map(), holders: new Set() };
      known.set(this.index, state);
    }
    try {
      const leftOut = await this.#refresh(state, also);
      state.tree ??= (await this.#git(["write-tree"])).trim();
      const { tree, holders } = state;
      const refs = keys.filter((key) => !holders.has(key)).map((key) => `agents/${key}/${tree}`);
      if (refs.length > 0) await this.vault.hold([this.#latest, ...refs], tree);
      for (const key of keys) holders.add(key);
      return { tree, modes: [...state.modes], leftOut };
    } catch (error) {
      // Git gives up on a file that is replaced or cut short while it reads it.
      if (attempt > 1) known.delete(this.index);
      if (attempt === ATTEMPTS) throw error;
      return this.#take(keys, also, attempt + 1);
    }
  }

  /** Brings the index up to date, and gives what it leaves out. */
  async #refresh(state: Known, also: Path[]): Promise<Snapshot["leftOut"]> {
    const verified = new Date(Date.now() - CLOCK_MARGIN_MS);
    const [listing, indexed, touched] = await Promise.all([
      listFiles(this.#lister),
      this.#git(["ls-files", "-z"]).then((output) => new Set(records(output))),
      this.#git(["diff-files", "-z", "--name-only"]).then(records),
    ]);
    // Git reads again each file that is as young as the index, which after a checkout is most of them.
    if (touched.length === 0) await utimes(this.index, verified, verified).catch(ifMissing);
    const disk = new Disk(this.root);
    const unlisted = new Set(indexed);
    const isNew = (path: Path): boolean => !unlisted.delete(path) && !indexed.has(path);
    const tracked = listing.tracked.filter(isNew);
    let untracked = outsideHome(this.vault, this.root, listing.untracked.concat(also)).filter(isNew);
    const nested: Path[] = [];
    await paced(new Set(tracked.concat(untracked)), (path) => disk.folder(path) && nested.push(path));
    for (const folder of nested)
      untracked = untracked.concat((await listNested(this.vault, disk, folder)).filter(isNew));

    const tooLarge = await oversized(disk, untracked, listing.tracked.concat([...indexed]));
    const leftOut = [...tooLarge].map(([folder, paths]): [Path, Version] => [`${folder}/`, unsaved(`${paths.length}`)]);
    const skipped = new Set([...tooLarge.values()].flat());
    const added: Path[] = [];
    await paced(new Set(touched.concat(tracked, untracked)), (path) => {
      const stats = skipped.has(path) ? undefined : disk.file(path);
      if (stats && stats.size <= LARGEST_FILE && (stats.isSymbolicLink() || isReadable(onDisk(this.root, path)))) {
        const mode = modeOf(stats);
        if ([PLAIN, EXECUTABLE, SYMLINK].includes(mode)) state.modes.delete(path);
        else state.modes.set(path, mode);
        if (!unlisted.has(path)) added.push(path);
        return;
      }
      if (stats) leftOut.push([path, unsavedFile(stats)]);
      if (indexed.has(path)) unlisted.add(path);
    });
    for (const path of unlisted) state.modes.delete(path);

    const update = async (paths: Path[], ...how: string[]): Promise<void> => {
      if (paths.length === 0) return;
      state.tree = undefined;
      state.holders.clear();
      await this.#git(["update-index", ...how, "-z", "--stdin"], { input: asRecords(paths) });
    };
    await update([...unlisted], "--force-remove");
    await update(added.sort(), "--add", "--remove", "--replace");
    return leftOut;
  }
}

/** Call when a folder of indexes is removed. */
export function forgetIndexes(folder: string): void {
  for (const index of known.keys()) if (index.startsWith(`${folder}/`)) known.delete(index);
}
