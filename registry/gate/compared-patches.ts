import { relative } from "node:path";
import { findingOf, record, type Suspect } from "../changes/comparison.ts";
import { type DependencyScan, patchedBetween, scanDependencies } from "../changes/dependency-scan.ts";
import type { Journal } from "../changes/journal.ts";
import { dropReplacedPatches } from "../changes/patches.ts";
import { type Tree, walk } from "../changes/tree.ts";
import { ABSENT, isAnyFolder, isUnread, partsOf } from "../changes/versions.ts";
import { lstat } from "../files.ts";
import { onDisk, type Path, toPath, toText } from "../git/byte-paths.ts";
import { paced, serially } from "../pace.ts";
import { realPath } from "../paths.ts";
import type { Version } from "../schemas/edits.ts";
import { breakAllLinks } from "../worktrees/dependencies.ts";

/** Of a folder that a command names, no more files than this are kept beforehand. */
const MOST_KEPT = 300;

const byTree = new WeakMap<Tree, ComparedPatches>();

/**
 * Finds patches to installed dependencies where no watcher sees them. There are too many files to look at around each
 * command, so they are compared from a turn's first command to its check or its end, and before each install.
 */
export class ComparedPatches {
  #scan: DependencyScan | undefined;
  /** The agents that have run commands since the scan. */
  readonly #suspects = new Map<Journal, Suspect>();
  /** What paths were known to hold since the scan, before any command changed them. */
  readonly #known = new Map<Path, Version>();

  /** `checkout` is the user's tree, from which a worktree's dependencies were copied. */
  static of(tree: Tree, checkout: string): ComparedPatches {
    return byTree.getOrInsertComputed(tree, () => new ComparedPatches(tree, checkout));
  }

  private constructor(
    private readonly tree: Tree,
    private readonly checkout: string,
  ) {
    tree.editListeners.push((path, after) => this.#scan && this.#known.set(path, after));
  }

  /** Call before a command runs, with the absolute paths that it names. */
  begin(suspect: Suspect, named: string[], installs: boolean): Promise<void> {
    return serially(`patches in ${this.tree.root}`, async () => {
      if (!this.#scan || (installs && this.#suspects.size > 0)) await this.#compare(true);
      this.#suspects.set(suspect.journal, suspect);
      await paced(new Set(named), (file) => this.#keep(file, suspect));
    });
  }

  /** Call before `verify`, and at the end of a turn. */
  end(journal: Journal): Promise<void> {
    return serially(`patches in ${this.tree.root}`, async () => {
      if (!this.#suspects.has(journal)) return;
      await this.#compare(this.#suspects.size > 1);
      this.#suspects.delete(journal);
    });
  }

  async #keep(file: string, { journal }: Suspect): Promise<void> {
    const { root, kept, store } = this.tree;
    if (!this.#scan?.size || !lstat(file)) return;
    // A write may go through a link, or replace it.
    const real = toPath(relative(root, realPath(file)));
    const paths = [toPath(relative(root, file)), real];
    if (this.#scan.has(real)) await walk(root, real, (path) => paths.push(path) < MOST_KEPT);
    using _ = kept.protect();
    await paced(paths.slice(0, MOST_KEPT), async (path) => {
      const scanned = this.#scan?.get(path)?.version;
      if (!scanned || this.#known.has(path) || !isUnread(await this.tree.versionAt(path, scanned))) return;
      this.#known.set(path, await kept.capture(this.tree.file(path), "changes"));
      store.journal.pin(journal.agent, [this.#known.get(path) as Version]);
    });
  }

  /** What a path held at the scan. A worktree's copy has the size and the time of the user's file, if that is unchanged. */
  async #before(path: Path, scanned: Version = ABSENT): Promise<Version> {
    if (isAnyFolder(scanned)) return partsOf(scanned).mode;
    const users = onDisk(this.checkout, path);
    const stats = this.checkout === this.tree.root ? undefined : lstat(users);
    const isSame = stats && scanned.endsWith(`:${stats.size}:${stats.mtimeMs}`);
    return isSame ? this.tree.kept.capture(users, "changes") : scanned;
  }

  /** `goesOn` says that more commands will run before the next comparison. */
  async #compare(goesOn: boolean): Promise<void> {
    const { tree } = this;
    using _ = tree.kept.protect();
    const [earlier, suspects] = [this.#scan, [...this.#suspects.values()]];
    let now = await scanDependencies(tree);
    await paced(earlier ? await patchedBetween(earlier, now) : [], async (path) => {
      if (suspects[0]?.journal.isOpen(path)) return;
      const before = this.#known.get(path) ?? (await this.#before(path, earlier?.get(path)?.version));
      const edit = { path, before, after: await tree.kept.capture(tree.file(path), "stays") };
      const finding = before === edit.after ? undefined : await findingOf(edit, suspects, false);
      if (finding) record(finding);
      if (finding?.isTrespass) for (const each of finding.suspects) each.trespassed(edit);
    });
    for (const { journal } of suspects) await dropReplacedPatches(journal);
    this.#known.clear();
    // Nothing can hold a command's write here, so each file must be the tree's own before one runs.
    const linked = new Set(now.values().flatMap(({ folder, isLinked }) => (isLinked && goesOn ? [folder] : [])));
    await breakAllLinks([...linked].map(toText), tree.root);
    if (linked.size > 0) now = await scanDependencies(tree);
    this.#scan = goesOn ? now : undefined;
  }
}
