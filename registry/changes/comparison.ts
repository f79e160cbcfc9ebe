import type { Path } from "../git/byte-paths.ts";
import { paced, serially } from "../pace.ts";
import type { Edit } from "../schemas/edits.ts";
import { orUndo } from "../waiting.ts";
import type { Journal } from "./journal.ts";
import { editsBetween, type Snapshot, scan } from "./scan.ts";
import type { Tree } from "./tree.ts";
import { ABSENT, isFolder } from "./versions.ts";

/** An agent with a command or a background job that is running. */
export interface Suspect {
  journal: Journal;
  /** Nobody else works in its tree. */
  alone: boolean;
  /** Whether a process that one of its commands started is still running. */
  hasJobs(): Promise<boolean>;
  /** Whether its command was allowed to make an edit, only able to, or neither. */
  reach(edit: Edit): Promise<"allowed" | "able" | undefined>;
  /** Told of an edit that is put down to it, though it was not allowed. */
  trespassed(edit: Edit): void;
}

/** An edit, and who may have made it. */
interface Finding {
  edit: Edit;
  suspects: Suspect[];
  /** Those of them for whom it is a build's. */
  builders: Suspect[];
  byJob: boolean;
  isTrespass: boolean;
}

export async function findingOf(edit: Edit, candidates: Suspect[], byJob: boolean): Promise<Finding | undefined> {
  const reaches = await Promise.all(candidates.map((suspect) => suspect.reach(edit)));
  const isAllowed = reaches.includes("allowed");
  const suspects = candidates.filter((_, at) => reaches[at] === (isAllowed ? "allowed" : "able"));
  if (suspects.length === 0) return undefined;
  const isAFolder = isFolder(edit.after || edit.before);
  const covered = await Promise.all(suspects.map(({ journal }) => journal.builds.covers(edit.path, isAFolder)));
  return { edit, suspects, builders: suspects.filter((_, at) => covered[at]), byJob, isTrespass: !isAllowed && !byJob };
}

/** A job may run for hours while the user works, so what changes meanwhile is listed without being credited to it. */
export function record({ edit, suspects, builders, byJob }: Finding): void {
  for (const suspect of suspects) {
    const { journal, alone } = suspect;
    if (!builders.includes(suspect))
      journal.record(edit, alone ? "known" : byJob || suspects.length > 1 ? "unattributed" : "inferred");
    else if (!byJob || alone || edit.after === ABSENT) journal.builds.record(edit);
  }
}

const comparisons = new WeakMap<Tree, Comparison>();

/** Finds what commands changed where no watcher sees them, by comparing the tree before and after. It only reports. */
export class Comparison {
  #snapshot: Snapshot | undefined;
  readonly #running = new Set<Suspect>();
  /** The agents whose commands have left processes running. */
  readonly #withJobs = new Map<Journal, Suspect>();
  /** To an agent that is about to run its first command, what others have built is earlier content like any other. */
  #hasNewcomer = false;
  /** Known edits since the last look, which are not the suspects' doing. */
  readonly #known = new Map<Path, string>();
  #next: Promise<void> | undefined;

  static of(tree: Tree): Comparison {
    return comparisons.getOrInsertComputed(tree, () => new Comparison(tree));
  }

  private constructor(private readonly tree: Tree) {
    tree.editListeners.push((path, after) => this.#known.set(path, after));
  }

  /** Call before a command runs. Gives the function to call when it has ended. */
  async begin(suspect: Suspect): Promise<() => Promise<void>> {
    const { snapshots } = this.tree.store;
    // The snapshot goes from the store with the last agent that used it.
    if (!snapshots.isUsed(this.tree.root)) this.#snapshot = undefined;
    if (!snapshots.isUsedBy(suspect.journal.agent)) this.#hasNewcomer = true;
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

  /** Finds what an agent's background jobs have changed since the last look, if it had any. */
  async followJobs(journal: Journal): Promise<void> {
    const suspect = this.#withJobs.get(journal);
    if (suspect) await this.#endOrRetry(suspect);
  }

  /** After a failure it stays a suspect, so that the next look still finds its edits. */
  #endOrRetry(suspect: Suspect): Promise<void> {
    return orUndo(this.#end(suspect), () => suspect.journal.retry(() => this.#end(suspect)));
  }

  async #end(suspect: Suspect): Promise<void> {
    // Asked first, since a job may write and end while the tree is compared.
    const hasJobs = await suspect.hasJobs();
    await this.#compare();
    if (hasJobs) this.#withJobs.set(suspect.journal, suspect);
    else this.#withJobs.delete(suspect.journal);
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
      return this.#compareNow();
    });
    return this.#next;
  }

  async #compareNow(): Promise<void> {
    const { tree } = this;
    const { store, root } = tree;
    using _ = tree.kept.protect();
    const stored = this.#snapshot ?? store.snapshots.of(root);
    const output = this.#hasNewcomer ? "all" : this.#running.size > 0 ? "none" : "changed";
    this.#hasNewcomer = false;
    const now = await scan(tree, stored, output);
    const commands = [...new Map([...this.#running].map((suspect) => [suspect.journal, suspect])).values()];
    const jobs = [...this.#withJobs.values()];
    const [anyone] = [...commands, ...jobs];
    const found: Finding[] = [];
    const known = new Map(this.#known);
    for (const { path, before, after } of anyone ? editsBetween(stored, now) : []) {
      const edit = { path, before: known.get(path) ?? before, after };
      if (edit.before === after || anyone?.journal.isOpen(path)) continue;
      const finding = (await findingOf(edit, commands, false)) ?? (await findingOf(edit, jobs, true));
      if (finding) found.push(finding);
    }
    await tree.fetch(found.map(({ edit }) => edit.before));

    const renewed: Path[] = [];
    await paced(now, ([path, seen]) => seen !== stored.get(path) && renewed.push(path));
    await paced(stored.keys(), (path) => now.has(path) || renewed.push(path));
    store.atomically(() => {
      for (const path of renewed) store.snapshots.put(root, path, now.get(path));
      for (const finding of found) record(finding);
    });
    this.#snapshot = now;
    for (const [path, version] of known) {
      if (this.#known.get(path) === version) this.#known.delete(path);
    }
    for (const { edit, suspects, isTrespass } of found)
      if (isTrespass) for (const each of suspects) each.trespassed(edit);
  }
}
