import type { Path } from "../git/byte-paths.ts";
import { paced, serially } from "../pace.ts";
import type { Edit } from "../schemas/edits.ts";
import { orUndo } from "../waiting.ts";
import type { Journal } from "./journal.ts";
import { editsBetween, type Snapshot, scan } from "./scan.ts";
import type { Tree } from "./tree.ts";

/** An agent with a command that is running. */
export interface Suspect {
  journal: Journal;
  /** Nobody else works in its tree. */
  alone: boolean;
  /** Whether its command was allowed to make an edit, only able to, or neither. */
  reach(edit: Edit): Promise<"allowed" | "able" | undefined>;
  /** Told of an edit that is put down to it, though it was not allowed. */
  trespassed(edit: Edit): void;
}

const comparisons = new WeakMap<Tree, Comparison>();

/** Finds what commands changed where no watcher sees them, by comparing the tree before and after. It only reports. */
export class Comparison {
  #snapshot: Snapshot | undefined;
  readonly #running = new Set<Suspect>();
  /** Known edits since the last look, which are not the suspects' doing. */
  readonly #known = new Map<Path, string>();
  #next: Promise<void> | undefined;

  static of(tree: Tree): Comparison {
    return comparisons.getOrInsertComputed(tree, () => new Comparison(tree));
  }

  private constructor(private readonly tree: Tree) {
    tree.onEdit = (path, after) => this.#known.set(path, after);
  }

  /** Call before a command runs. Gives the function to call when it has ended. */
  async begin(suspect: Suspect): Promise<() => Promise<void>> {
    const { snapshots } = this.tree.store;
    // The snapshot goes from the store with the last agent that used it.
    if (!snapshots.isUsed(this.tree.root)) this.#snapshot = undefined;
    this.#note(suspect);
    await this.#compare();
    this.#running.add(suspect);
    this.#note(suspect);
    return () => this.#endOrRetry(suspect);
  }

  /** Compares for an agent whose command a crash cut. Agents that were cut together must call it together. */
  async recover(suspect: Suspect): Promise<void> {
    if (!this.tree.store.snapshots.wasRunning(suspect.journal.agent)) return;
    this.#running.add(suspect);
    await this.#endOrRetry(suspect);
  }

  /** After a failure it stays a suspect, so that the next look still finds its edits. */
  #endOrRetry(suspect: Suspect): Promise<void> {
    return orUndo(this.#end(suspect), () => suspect.journal.retry(() => this.#end(suspect)));
  }

  async #end(suspect: Suspect): Promise<void> {
    await this.#compare();
    this.#running.delete(suspect);
    this.#note(suspect);
  }

  #note({ journal }: Suspect): void {
    const running = this.#running.values().some((suspect) => suspect.journal === journal);
    this.tree.store.atomically(() => this.tree.store.snapshots.use(journal.agent, this.tree.root, running));
  }

  /** Those who ask while a look is under way share the next one. */
  #compare(): Promise<void> {
    this.#next ??= serially(this.tree.root, () => {
      this.#next = undefined;
      return this.#look();
    });
    return this.#next;
  }

  async #look(): Promise<void> {
    const { tree } = this;
    const { store, root } = tree;
    using _ = tree.kept.use();
    const stored = this.#snapshot ?? store.snapshots.of(root);
    const now = await scan(tree, stored, ["source", "loose", "data"]);
    const suspects = [...new Map([...this.#running].map((suspect) => [suspect.journal, suspect])).values()];
    const found: { edit: Edit; allowed: Suspect[]; able: Suspect[] }[] = [];
    const known = new Map(this.#known);
    for (const { path, before, after } of suspects.length > 0 ? editsBetween(stored, now) : []) {
      const edit = { path, before: known.get(path) ?? before, after };
      if (edit.before === after || suspects[0]?.journal.isOpen(path)) continue;
      const reaches = await Promise.all(suspects.map((suspect) => suspect.reach(edit)));
      const [allowed = [], able = []] = ["allowed", "able"].map((how) =>
        suspects.filter((_, at) => reaches[at] === how),
      );
      if (allowed.length + able.length > 0) found.push({ edit, allowed, able });
    }
    await tree.fetch(found.map(({ edit }) => edit.before));

    const renewed: Path[] = [];
    await paced(now, ([path, seen]) => seen !== stored.get(path) && renewed.push(path));
    await paced(stored.keys(), (path) => now.has(path) || renewed.push(path));
    store.atomically(() => {
      for (const path of renewed) store.snapshots.put(root, path, now.get(path));
      for (const { edit, allowed, able } of found) {
        const likely = allowed.length > 0 ? allowed : able;
        for (const { journal, alone } of likely) {
          journal.record(edit, alone ? "known" : likely.length > 1 ? "unattributed" : "inferred");
        }
      }
    });
    this.#snapshot = now;
    for (const [path, version] of known) {
      if (this.#known.get(path) === version) this.#known.delete(path);
    }
    for (const { edit, allowed, able } of found)
      if (allowed.length === 0) for (const each of able) each.trespassed(edit);
  }
}
