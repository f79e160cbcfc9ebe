import type { Stats } from "node:fs";
import { lstat } from "../files.ts";
import { foldersAbove, type Path, sortedNames } from "../git/byte-paths.ts";
import { log } from "../log.ts";
import { paced, serially, yieldToEventLoop } from "../pace.ts";
import { messageOf } from "../refusal.ts";
import type { Author, Edit, JournalEntry, Version } from "../schemas/edits.ts";
import { Builds } from "./builds.ts";
import { bearsOnKinds } from "./ignores.ts";
import { type Afterwards, SMALL, TINY } from "./kept.ts";
import type { Tree } from "./tree.ts";
import { ABSENT, isAnyFolder, isFolder, isUnread, joined, pathsOf, stampOf, unread } from "./versions.ts";

/** Paths from the top of the working tree. */
export interface ChangedFiles {
  changed: string[];
  /** Someone else may have written these too. */
  unattributed: string[];
  /** Some of `changed` come from comparing the tree. */
  inferred: boolean;
}

export interface WriteOptions {
  afterwards: Afterwards;
  tool?: boolean;
  /** The file that a rename brings here. Its content may be kept nowhere else. */
  arrives?: Stats;
  /** A generated folder that moves with the one around it, and is recorded as one thing. */
  whole?: boolean;
}

/** Call when the write is over. `shared` says that someone else wrote the file meanwhile. Never rejects. */
export type EndWrite = (shared?: boolean) => Promise<void>;

interface Writing extends WriteOptions {
  entry: JournalEntry;
  writers: number;
  /** More than one of the agent's calls has taken part. */
  joined?: boolean;
}

/** A folder's rename ends thousands of writes together. Past this many, they let the daemon's other work through. */
const MOST_ENDS_AT_ONCE = 100;

/** A file that a command writes more often than this is read once more, when the command has ended. */
const MOST_READINGS = 3;

/** For each tree, the paths that agents are writing just now. */
const writingIn = new WeakMap<Tree, Map<Path, Map<Journal, Writing>>>();

const journals = new WeakMap<Tree, Map<string, WeakRef<Journal>>>();

/** These know something that the store does not yet, so they must outlast their agents' processes. */
const behind = new Set<Journal>();

/** Whether any agent is writing this path. */
export function isBeingWritten(tree: Tree, path: Path): boolean {
  return writingIn.get(tree)?.has(path) ?? false;
}

/** Names for a result. A nested `.git` is one name, and a folder is named only if nothing in it is. */
export function namesOf(edits: Edit[]): string[] {
  const around = new Set(edits.flatMap(({ path }) => foldersAbove(path)));
  const names = edits.flatMap(({ path, before, after }) => {
    const isFolderOnly = [before, after].every((version) => version === ABSENT || isAnyFolder(version));
    if (isFolderOnly && around.has(path)) return [];
    return [(isFolderOnly ? `${path}/` : path).replace(/(^|\/)\.git\/.*/s, "$1.git/")];
  });
  return sortedNames(names);
}

export function changedFiles(entries: JournalEntry[]): ChangedFiles {
  const doubtful = new Set(pathsOf(entries.filter(({ author }) => author === "unattributed")));
  const edits = joined(entries);
  const credited = edits.filter(({ path }) => !doubtful.has(path));
  return {
    changed: namesOf(credited),
    unattributed: namesOf(edits.filter(({ path }) => doubtful.has(path))),
    inferred: credited.some(({ author }) => author === "inferred"),
  };
}

/** One agent's record of what it changed in one tree. Content is safe on the disk before a write goes ahead. */
export class Journal {
  /** The turn that writes belong to. Between turns it is the last one. */
  #turn = 0;
  readonly #writing: Map<Path, Map<Journal, Writing>>;
  /** By id, the entries that the store had no room for. They are tried again before each reading. */
  readonly #unsaved = new Map<number, { entry: JournalEntry; open: boolean }>();
  /** Searches for edits that failed, likewise. */
  readonly #unfinished = new Set<() => Promise<void>>();
  readonly #ending = new Set<Promise<void>>();
  /** How often each path has been written since a command last ended, and the bytes in all. */
  #written = { times: new Map<Path, number>(), bytes: 0 };
  readonly builds: Builds = new Builds(this);
  /** Told when a write has ended. */
  onEdit?: (turn: number) => void;

  /** An agent has one at a time, since it knows which of the agent's writes are under way. */
  static of(tree: Tree, agent: string): Journal {
    const open = journals.getOrInsert(tree, new Map());
    const journal = open.get(agent)?.deref() ?? new Journal(tree, agent);
    open.set(agent, new WeakRef(journal));
    return journal;
  }

  private constructor(
    readonly tree: Tree,
    readonly agent: string,
  ) {
    this.#writing = writingIn.getOrInsert(tree, new Map());
    tree.agents.add(agent);
  }

  get turn(): number {
    return this.#turn;
  }

  get #rows(): Tree["store"]["journal"] {
    return this.tree.store.journal;
  }

  /** What a file that is still open has had written so far stays with the turn before. */
  async startTurn(turn: number): Promise<void> {
    const earlier = this.#turn;
    if (turn === earlier) return;
    // The new turn may replace a large file that a background job has left unread.
    await this.entries(earlier);
    this.#turn = turn;
    await this.#eachOpen(async (writing) => {
      const { entry } = writing;
      const now = await this.tree.kept.capture(this.tree.file(entry.path), "changes");
      writing.entry = this.tree.store.atomically(() => {
        this.#rows.save({ ...entry, after: now }, false);
        return this.#add({ path: entry.path, before: now, after: now }, entry.author, true);
      });
      this.#unsaved.delete(entry.id);
    }).catch(() => {
      // With no room to keep a file as it is now, all that is written to it stays with the turn that opened it.
    });
  }

  /** Keeps what is at a path, and opens its entry. Rejects if it cannot, and the write must then not go ahead. */
  begin(given: Path, options: WriteOptions): Promise<EndWrite> {
    const path = this.tree.spelled(given);
    return this.#atPath(path, async () => {
      while (this.tree.rewriting !== undefined) await this.tree.rewriting;
      const begun = this.#writing.get(path)?.get(this);
      if (begun?.arrives) await this.tree.kept.capture(this.tree.file(path), "changes");
      const writing = begun ?? { ...options, entry: await this.#open(path, options), writers: 0 };
      writing.writers++;
      writing.arrives = options.arrives;
      writing.joined = begun !== undefined;
      const all = this.#writing.getOrInsert(path, new Map()).set(this, writing);
      if (all.size > 1) for (const { entry } of all.values()) entry.author = "unattributed";
      return (shared) => {
        if (shared) writing.entry.author = "unattributed";
        return this.waitFor(this.#atPath(path, () => this.#end(writing)));
      };
    });
  }

  /** Has each reading wait until this recording is done. */
  waitFor(recording: Promise<void>): Promise<void> {
    const ending = recording.finally(() => this.#ending.delete(ending));
    this.#ending.add(ending);
    return ending;
  }

  /** Call before a file's times are set, since a large one is known by them until it has been read. */
  async beforeTouch(path: Path): Promise<void> {
    const last = await this.#atPath(path, async () => this.#last(path));
    if (last && isUnread(last.after)) await this.#read(last);
  }

  /** Reads the files that commands wrote too often to be read each time, and notes what they built. */
  async commandEnded(): Promise<void> {
    await Promise.all(this.#ending);
    const { times } = this.#written;
    this.#written = { times: new Map(), bytes: 0 };
    await paced(times.keys(), async (path) => {
      const last = this.#last(path);
      if (last && isUnread(last.after) && (this.tree.lstat(path)?.size ?? 0) <= SMALL) await this.#read(last);
    });
    await this.builds.finish();
  }

  /** For an edit that is over: one that comparison found, or that deleg8 made on the agent's behalf. */
  record(edit: Edit, author: Author): void {
    this.#add(edit, author, false);
  }

  /** By commands, since one last ended. */
  timesWritten(path: Path): number {
    return this.#written.times.get(path) ?? 0;
  }

  isOpen(path: Path): boolean {
    return isBeingWritten(this.tree, path);
  }

  /** Has a search for edits that has failed, as on a full disk, made again before each reading until it succeeds. */
  retry(search: () => Promise<void>): void {
    this.#unfinished.add(search);
    behind.add(this);
  }

  /** Brings the store up to date, or rejects. Files that are still open are entered as they are now. */
  async settle(): Promise<void> {
    await Promise.all(this.#ending);
    await this.#eachOpen(async ({ entry }) => {
      entry.after = await this.#versionAfter(entry.path);
      this.#save(entry, true);
    });
    for (const [id, { entry, open }] of this.#unsaved) {
      this.tree.store.atomically(() => this.#rows.save(entry, open));
      this.#unsaved.delete(id);
    }
    for (const search of this.#unfinished) {
      await search();
      this.#unfinished.delete(search);
      this.onEdit?.(this.#turn);
    }
    if (this.#unsaved.size === 0) behind.delete(this);
    // What is still open in the store was cut by a crash. Anyone may have written the file since.
    await paced(this.#rows.open(this.agent), ({ id, path }) =>
      this.#atPath(path, async () => {
        const entry = this.#rows.ifOpen(id);
        if (!entry || this.#writing.get(path)?.has(this) || this.#unsaved.has(id)) return;
        const after = await this.#versionAfter(path);
        this.#save({ ...entry, after, author: after === entry.after ? entry.author : "inferred" }, false);
      }),
    );
  }

  /** The entries that have not been undone, oldest first. A full disk does not keep them from being read. */
  async entries(turn?: number): Promise<JournalEntry[]> {
    await this.settle().catch((error) => log(`recording changes: ${messageOf(error)}`));
    const entries = this.#rows.standing(this.agent, turn).map((entry) => this.#latest(entry));
    for (const entry of entries.filter(({ after }) => isUnread(after))) await this.#read(entry);
    return entries.filter(({ before, after }) => before !== after);
  }

  #latest(stored: JournalEntry): JournalEntry {
    return this.#unsaved.get(stored.id)?.entry ?? stored;
  }

  #save(entry: JournalEntry, open: boolean): void {
    try {
      this.#rows.save(entry, open);
      this.#unsaved.delete(entry.id);
    } catch {
      this.#unsaved.set(entry.id, { entry, open });
      behind.add(this);
    }
  }

  #last(path: Path): JournalEntry | undefined {
    const last = this.#rows.last(this.agent, this.#turn, path);
    return last && this.#latest(last);
  }

  async #open(path: Path, { afterwards, whole, tool }: WriteOptions): Promise<JournalEntry> {
    const file = this.tree.file(path);
    const [stats, last] = [lstat(file), this.#last(path)];
    const isAsLeft = stats && last?.after === unread(stats);
    const before = stats && (whole || isAsLeft) ? unread(stats) : await this.tree.kept.capture(file, afterwards);
    if (last?.after !== before || last.author !== "known")
      return this.#add({ path, before, after: before, tool }, "known", true);
    this.#rows.save(last, true);
    this.#unsaved.delete(last.id);
    return last;
  }

  async #end(writing: Writing): Promise<void> {
    if (--writing.writers > 0) return;
    if (this.#ending.size > MOST_ENDS_AT_ONCE) await yieldToEventLoop();
    const { entry, whole, arrives, afterwards } = writing;
    const stats = lstat(this.tree.file(entry.path));
    // A rename changes no content, so someone else has.
    if (arrives && !writing.joined && stats?.ino === arrives.ino && stampOf(stats) !== stampOf(arrives))
      entry.author = "unattributed";
    if (afterwards === "goes" && stats) this.tree.kept.unlink(entry.before, stats);
    const spelling = this.tree.spelled(entry.path);
    const later = stats?.isFile() === true && spelling === entry.path && this.#isReadLater(writing, stats.size);
    entry.after = later ? unread(stats) : await this.#versionAfter(entry.path, whole);
    if (spelling !== entry.path && !this.isOpen(spelling)) await this.#recordRespelled(entry, spelling, whole);
    const all = this.#writing.get(entry.path);
    if (all?.delete(this) && all.size === 0) this.#writing.delete(entry.path);
    this.#save(entry, false);
    if (bearsOnKinds(entry.path)) this.tree.ignores.clearCache();
    if (entry.before === entry.after) return;
    this.tree.noteEdit(entry.path, entry.after);
    this.onEdit?.(entry.turn);
  }

  /** A file may be written thousands of times in a turn. One that is not read is known by its stamp meanwhile. */
  #isReadLater({ entry, arrives, tool }: Writing, size: number): boolean {
    if (entry.author !== "known") return false;
    const [written, times] = [this.#written, this.timesWritten(entry.path) + 1];
    if (!tool) written.times.set(entry.path, times);
    if (size > SMALL) return !arrives;
    if (tool) return false;
    written.bytes += size;
    return times > MOST_READINGS || (size > TINY && written.bytes > SMALL);
  }

  /** On a disk that ignores case, a rename to another spelling begins with one path and ends with another. */
  async #recordRespelled({ author, tool }: JournalEntry, path: Path, whole?: boolean): Promise<void> {
    const after = await this.#versionAfter(path, whole);
    if (after === (this.#last(path)?.after ?? ABSENT)) return;
    this.tree.store.ifRoom(() => this.#add({ path, before: ABSENT, after, tool }, author, false));
    this.tree.noteEdit(path, after);
  }

  #read(entry: JournalEntry): Promise<void> {
    const isAsLeft = (): boolean => {
      const stats = lstat(this.tree.file(entry.path));
      return stats?.isFile() === true && unread(stats) === entry.after;
    };
    return this.#atPath(entry.path, async () => {
      if (!isAsLeft() || this.isOpen(entry.path)) return;
      const after = await this.#versionAfter(entry.path);
      if (!isAsLeft()) return;
      entry.after = after;
      this.#save(entry, false);
    });
  }

  /** `undo` does not need this content, so a full disk costs only the diff. */
  async #versionAfter(path: Path, whole = false): Promise<Version> {
    const stats = this.tree.lstat(path);
    if (!stats || whole) return stats ? unread(stats) : ABSENT;
    return this.tree.kept.capture(this.tree.file(path), "stays").catch(() => this.tree.versionAt(path));
  }

  #add(edit: Edit & { tool?: boolean }, author: Author, open: boolean): JournalEntry {
    const entry = { ...edit, turn: this.#turn, author };
    return { ...entry, id: this.#rows.add(this.agent, entry, open) };
  }

  async #eachOpen(visit: (writing: Writing) => Promise<void>): Promise<void> {
    await paced([...this.#writing], async ([path, all]) => {
      const writing = all.get(this);
      if (writing && !writing.whole && !isFolder(writing.entry.before))
        await this.#atPath(path, async () => writing.writers && visit(writing));
    });
  }

  #atPath<T>(path: Path, task: () => Promise<T>): Promise<T> {
    return serially(`${this.tree.root}/${path}`, async () => {
      using _ = this.tree.kept.protect();
      return await task();
    });
  }
}
