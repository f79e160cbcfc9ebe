import { folderOf, type Path, toText } from "../git/paths.ts";
import { records } from "../git/run.ts";
import { paced } from "../pace.ts";
import { type Happening, isCall, isSurvey, type Survey, sight } from "./attribution.ts";
import { Disk } from "./disk.ts";
import { ABSENT, type Edit, pathsOf, type Version } from "./edits.ts";
import { editsBetween, inLeftOutFolder, type Snapshot, versionsIn } from "./snapshot.ts";
import { Witness } from "./traffic.ts";
import type { Tree } from "./tree.ts";
import type { Vault } from "./vault.ts";

const PATHS_PER_COMMAND = 500;

/** Tells the files that the earlier .gitignore hid. They only look new, and `undo` must not delete them. */
async function hiddenBefore(vault: Vault, edits: Edit[]): Promise<(path: Path) => boolean> {
  const tests: ((path: Path) => boolean)[] = [];
  for (const { path, before } of edits) {
    if (!/(^|\/)\.gitignore$/.test(path) || !before.startsWith("100")) continue;
    const { default: ignore } = await import("ignore");
    const rules = ignore({ ignorecase: false, allowRelativePaths: true }).add(toText(await vault.read(before)));
    const prefix = folderOf(path) && `${folderOf(path)}/`;
    tests.push(
      (file) => file.startsWith(prefix) && file !== prefix && rules.ignores(toText(file.slice(prefix.length))),
    );
  }
  return (path) => tests.some((test) => test(path));
}

async function lookUp(vault: Vault, snapshot: Snapshot, paths: Path[]): Promise<Map<Path, Version>> {
  const found = new Map<Path, Version>();
  const versionOf = versionsIn(snapshot);
  for (let from = 0; from < paths.length; from += PATHS_PER_COMMAND) {
    const names = paths.slice(from, from + PATHS_PER_COMMAND).map(toText);
    const output = await vault.git(["ls-tree", "-z", snapshot.tree, "--", ...names], {
      env: { GIT_LITERAL_PATHSPECS: "1" },
    });
    for (const entry of records(output)) {
      const [, mode, oid, path] = /^(\d+) blob (\w+)\t(.*)$/s.exec(entry) ?? [];
      if (path) found.set(path, versionOf(path, `${mode} ${oid}`));
    }
  }
  return found;
}

/** Snapshots the tree and finds what changed since the last survey among `happenings`. */
export async function survey(tree: Tree, key: string, happenings: Happening[]): Promise<Survey> {
  const last = happenings.findLast(isSurvey);
  const time = Date.now();
  const [snapshot, loose] = await Promise.all([tree.snapshot(key), last?.loose ?? tree.looseFiles()]);
  const found: Survey = { time, snapshot, earlier: [], loose, sights: [] };
  const previous = last?.snapshot ?? snapshot;
  const edits = await editsBetween(tree.vault, previous, snapshot);
  const wasHidden = await hiddenBefore(tree.vault, edits);
  const named = new Set(pathsOf(happenings.filter(isCall).flatMap(({ sights }) => sights ?? [])));
  const [disk, witness] = [new Disk(tree.root), new Witness(tree)];
  await paced(loose, (path) => found.sights.push(witness.see(path)));
  await paced(edits, ({ path, before, after }) => {
    if (loose.includes(path)) return;
    if (before === ABSENT && (wasHidden(path) || (!path.endsWith("/") && inLeftOutFolder(previous, path)))) return;
    found.earlier.push([path, before]);
    // A file tool may have written since the snapshot. A file that has come to be ignored is missing from it.
    const stale = named.has(path) || (after === ABSENT && disk.file(path));
    found.sights.push(stale ? witness.see(path) : sight(disk, path, after));
  });
  await witness.saved();
  return found;
}

/** How the files were at the turn's start, where a command may have changed them before anyone saw them. */
export async function firstVersions(tree: Tree, happenings: Happening[]): Promise<Map<Path, Version>> {
  const surveys = happenings.filter(isSurvey);
  const first = new Map(surveys.flatMap(({ earlier }) => earlier).reverse());
  const [start, later] = surveys;
  if (!start || !later) return first;

  // No survey saw these change, so each is ignored, or is back as it was.
  const named = happenings.filter(isCall).flatMap(({ own, sights }) => (own && sights) || []);
  const firstSights = new Map(
    named
      .filter(({ path }) => !first.has(path) && !start.loose.includes(path))
      .reverse()
      .map((seen) => [seen.path, seen]),
  );
  const atStart = await lookUp(tree.vault, start.snapshot, [...firstSights.keys()]);
  const disk = new Disk(tree.root);
  for (const { path, changed = 0 } of firstSights.values()) {
    const shortLived = changed > start.time && !disk.file(path);
    const version = atStart.get(path) ?? (shortLived ? ABSENT : undefined);
    if (version !== undefined) first.set(path, version);
  }
  return first;
}
