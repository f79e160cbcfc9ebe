import type { Stats } from "node:fs";
import type { Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import type { Edit, JournalEntry, Version } from "../schemas/edits.ts";
import { type Tree, walk } from "./tree.ts";
import { ABSENT, isFolder, modeOf, unread } from "./versions.ts";

/** Stands for what a command is writing, until the command has ended. */
const UNKNOWN: Version = "0 ~";

const unreadVersion = (stats: Stats | undefined): Version =>
  stats ? (stats.isDirectory() ? modeOf(stats) : unread(stats)) : ABSENT;

/**
 * What one agent's commands write in output folders, such as an ignored `dist`. What they build is noted and never
 * read. A file that they did not build is kept before it is replaced, and stays kept through every later build.
 */
export class Builds {
  /** The entries of the paths that the watcher has seen written since the last `finish`. */
  readonly #written = new Map<Path, JournalEntry>();
  /** Folders that were made since then, in which writes go ahead unseen. */
  readonly #newFolders = new Set<Path>();

  constructor(private readonly journal: { tree: Tree; agent: string; turn: number }) {}

  /** A file that the agent has also written with a file tool is its work, wherever it lies. */
  async covers(path: Path, isFolder: boolean): Promise<boolean> {
    if (!(await this.journal.tree.isOutput(path, isFolder))) return false;
    return (this.#newest(path)?.author ?? "build") === "build";
  }

  /** Keeps what is at a path unless the agent built it. Rejects if it cannot, and the write must then not go ahead. */
  async beforeWrite(path: Path, how: "write" | "remove" | "mkdir"): Promise<void> {
    const { tree } = this.journal;
    if (how === "mkdir") this.#newFolders.add(path);
    if (this.#written.has(path)) return;
    using _ = tree.kept.protect();
    const present = unreadVersion(tree.lstat(path));
    const isBuilt = present === ABSENT || present === this.#newest(path)?.after;
    const before = isBuilt ? present : await tree.kept.capture(tree.file(path), "changes");
    if (!this.#written.has(path))
      this.#written.set(path, this.record({ path, before, after: how === "remove" ? ABSENT : UNKNOWN }));
  }

  /** Notes what the commands have left. */
  async finish(): Promise<void> {
    const { tree } = this.journal;
    if (this.#written.size === 0) return;
    const [written, folders] = [new Map(this.#written), [...this.#newFolders]];
    this.#written.clear();
    this.#newFolders.clear();
    tree.ignores.clearCache();
    const edits: Edit[] = [];
    await paced(written, ([path, { after }]) =>
      edits.push({ path, before: after, after: unreadVersion(tree.lstat(path)) }),
    );
    for (const folder of folders.filter((path) => tree.lstat(path)?.isDirectory())) {
      await walk(tree.root, folder, async (path, stats) => {
        if (!(await this.covers(path, stats.isDirectory()))) return false;
        if (!written.has(path)) edits.push({ path, before: ABSENT, after: unreadVersion(stats) });
        return true;
      });
    }
    const changes = edits.filter(({ before, after }) => before !== after);
    tree.store.ifRoom(() => tree.store.atomically(() => changes.map((edit) => this.record(edit))));
  }

  /** Continues the path's entry if the file is as the agent left it. A deletion stays with the turn that made it. */
  record(edit: Edit): JournalEntry {
    const { tree, agent, turn } = this.journal;
    const last = this.#newest(edit.path);
    if (last?.author === "build" && last.after === edit.before && (last.after !== ABSENT || last.turn === turn)) {
      const continued = { ...last, after: edit.after, turn };
      tree.store.journal.save(continued, false);
      return continued;
    }
    const entry = { ...edit, turn, author: "build" as const };
    return { ...entry, id: tree.store.journal.add(agent, entry, false) };
  }

  /** The files that its commands have written and not removed. */
  paths(): Path[] {
    const { tree, agent } = this.journal;
    const left = tree.store.journal.built(agent).filter(({ after }) => after !== ABSENT && !isFolder(after));
    return [...new Set(left.map(({ path }) => path))];
  }

  #newest(path: Path): JournalEntry | undefined {
    const { tree, agent, turn } = this.journal;
    return tree.store.journal.newest(agent, turn, path);
  }
}
