import { type Call, type Evidence, type Sight, sight } from "./attribution.ts";
import { Disk } from "./disk.ts";
import { ABSENT, type Edit, type Version } from "./edits.ts";
import { records } from "./git.ts";
import { paced } from "./pace.ts";
import { folderOf, type Path, toText } from "./paths.ts";
import { witness } from "./traffic.ts";
import { editsBetween, inLeftOutFolder, type Snapshot, type Tree, versionsIn } from "./tree.ts";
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

/** Finds how each file that may be part of a turn's work was at its start, and how it is now. */
export async function survey(
  tree: Tree,
  key: string,
  start: Snapshot,
  { began, calls }: { began: number; calls: Call[] },
): Promise<Pick<Evidence, "first" | "last">> {
  const { vault } = tree;
  const scan = tree.owner !== undefined || calls.some(({ own, sights }) => own && !sights);
  const edits = scan ? await editsBetween(vault, start, await tree.snapshot(key)) : [];
  const wasHidden = await hiddenBefore(vault, edits);
  const first = new Map<Path, Version>();
  const last = new Map<Path, Sight>();
  const saving: unknown[] = [];
  const lookAgain = (path: Path): void => {
    const { sights, saved } = witness(tree, [path]);
    last.set(path, sights[0] as Sight);
    saving.push(saved);
  };

  const disk = new Disk(tree.root);
  await paced(edits, ({ path, before, after }) => {
    if (before === ABSENT && (wasHidden(path) || (!path.endsWith("/") && inLeftOutFolder(start, path)))) return;
    first.set(path, before);
    // A file that has come to be ignored is gone from the snapshot, but not from the disk.
    if (after === ABSENT && disk.file(path)) lookAgain(path);
    else last.set(path, sight(disk, path, after));
  });

  const written = new Map<Path, Sight>();
  for (const { own, sights = [] } of calls) {
    for (const seen of sights)
      if ((own || first.has(seen.path)) && !written.has(seen.path)) written.set(seen.path, seen);
  }
  await paced(written.keys(), lookAgain);
  const unknown = scan ? [...written.values()].filter(({ path }) => !first.has(path) && last.has(path)) : [];
  const atStart = await lookUp(
    vault,
    start,
    unknown.map(({ path }) => path),
  );
  for (const { path, changed = 0 } of unknown) {
    const passedThrough = changed > began && last.get(path)?.version === ABSENT;
    const version = atStart.get(path) ?? (passedThrough ? ABSENT : undefined);
    if (version !== undefined) first.set(path, version);
  }
  await Promise.all(saving);
  return { first, last: [...last.values()] };
}
