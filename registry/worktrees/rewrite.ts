import { chmodSync, lstatSync, mkdirSync, readdirSync, renameSync, rmdirSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { foldersAbove, inWords, onDisk, type Path } from "../git/paths.ts";
import { paced } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { type Sight, sight } from "./attribution.ts";
import { Disk, modeOf, SYMLINK } from "./disk.ts";
import { ABSENT, type Edit, partsOf, type Version } from "./edits.ts";
import { STAGING } from "./listing.ts";
import { announce, Witness } from "./traffic.ts";
import type { Tree } from "./tree.ts";

/** Steps on the disk that can be taken back. Files are only ever renamed, which needs no free space. */
class Steps {
  readonly #reversals: (() => void)[] = [];
  readonly #root: string;

  constructor(root: string) {
    this.#root = root;
  }

  move(from: Buffer, to: Buffer): void {
    renameSync(from, to);
    this.#reversals.push(() => renameSync(to, from));
  }

  #removeFolder(folder: Buffer): void {
    const { mode } = lstatSync(folder);
    rmdirSync(folder);
    this.#reversals.push(() => mkdirSync(folder, { mode }));
  }

  removeIfEmpty(path: Path): void {
    try {
      this.#removeFolder(onDisk(this.#root, path));
    } catch {
      // It holds other files, or is gone already.
    }
  }

  /** Makes the folders above `path`, and clears empty ones from its place. */
  makeRoom(path: Path): void {
    for (const folder of foldersAbove(path).reverse()) {
      const place = onDisk(this.#root, folder);
      if (lstatSync(place, { throwIfNoEntry: false })?.isDirectory()) continue;
      mkdirSync(place);
      this.#reversals.push(() => rmdirSync(place));
    }
    this.#clear(path);
  }

  #clear(path: Path): void {
    const place = onDisk(this.#root, path);
    const stats = lstatSync(place, { throwIfNoEntry: false });
    if (!stats) return;
    if (!stats.isDirectory()) throw new Error(`${inWords([path])} is in the way`);
    for (const name of readdirSync(place, "latin1")) this.#clear(`${path}/${name}`);
    this.#removeFolder(place);
  }

  takeBack(): Promise<void> {
    return paced(this.#reversals.reverse(), (reverse) => reverse());
  }
}

async function swap(tree: Tree, edits: Edit[], found: Map<Path, Sight>, kept: Path): Promise<void> {
  const staging = join(tree.root, STAGING);
  const [incoming, outgoing] = [join(staging, "in"), join(staging, "out")];
  const arrivals = edits.filter(({ after }) => after !== ABSENT);
  const steps = new Steps(tree.root);
  let at: Path = "";
  try {
    await rm(staging, { recursive: true, force: true });
    await mkdir(outgoing, { recursive: true, mode: 0o700 });
    await tree.vault.withIndex(
      arrivals.map(({ after }, index) => [`${index}`, after]),
      (git) => git(["checkout-index", "--all", `--prefix=${incoming}/`]),
    );
    const disk = new Disk(tree.root);
    const permissions = new Map<Path, number>();
    const moveOut = ({ path, before, after }: Edit, name: string): void => {
      at = path;
      const stats = disk.file(path);
      if (stats?.ctimeMs !== found.get(path)?.changed && before !== ABSENT) throw new Error("it changed just now");
      if (stats && modeOf(stats) === partsOf(after).mode) permissions.set(path, stats.mode);
      if (before !== ABSENT) steps.move(onDisk(tree.root, path), onDisk(outgoing, name));
    };
    const departures = edits.filter(({ after }) => after === ABSENT);
    await paced(departures.entries(), ([index, edit]) => moveOut(edit, `removed-${index}`));
    await paced(arrivals.entries(), ([index, edit]) => {
      moveOut(edit, `replaced-${index}`);
      const [file, { mode }] = [onDisk(incoming, `${index}`), partsOf(edit.after)];
      if (mode !== SYMLINK) chmodSync(file, (permissions.get(edit.path) ?? Number.parseInt(mode, 8)) & 0o777);
      steps.makeRoom(edit.path);
      steps.move(file, onDisk(tree.root, edit.path));
    });
    const emptied = [...new Set(departures.flatMap(({ path }) => foldersAbove(path)))].sort().reverse();
    await paced(emptied, (folder) => isWithin(kept, folder) || steps.removeIfEmpty(folder));
  } catch (error) {
    // If this fails too, the staging folder stays, with the files in it.
    await steps.takeBack();
    await rm(staging, { recursive: true, force: true });
    throw new Refusal(`Could not write ${inWords([at]) || tree.root}: ${messageOf(error)}. Nothing was changed.`);
  }
  await rm(staging, { recursive: true, force: true });
}

/**
 * Gives some files the versions that `decide` chooses from their present ones, all or nothing, and tells the turns
 * that are running there. Folders that this empties go, except `kept`. Gives the files that changed.
 */
export function rewrite(
  tree: Tree,
  paths: Path[],
  kept: Path,
  decide: (present: Map<Path, Version>) => Promise<Map<Path, Version>>,
): Promise<Path[]> {
  return tree.exclusively(async () => {
    const found = new Map<Path, Sight>();
    const witness = new Witness(tree);
    await paced(new Set(paths), (path) => found.set(path, witness.see(path)));
    await witness.saved();
    const wanted = await decide(new Map([...found].map(([path, { version }]) => [path, version])));
    const edits = [...found.values()]
      .map(({ path, version }) => ({ path, before: version, after: wanted.get(path) ?? version }))
      .filter(({ before, after }) => before !== after);
    if (edits.length === 0) return [];

    const end = announce(tree.root, { sights: edits.map(({ path }) => found.get(path) as Sight) });
    let outcome: "before" | "after" = "before";
    try {
      await swap(tree, edits, found, kept);
      outcome = "after";
    } finally {
      const [disk, sights] = [new Disk(tree.root), [] as Sight[]];
      await paced(edits, (edit) => sights.push(sight(disk, edit.path, edit[outcome])));
      end(sights);
    }
    return edits.map(({ path }) => path);
  });
}
