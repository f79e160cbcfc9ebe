import { chmodSync, constants, linkSync, lstatSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { copyFile, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { lstat } from "../files.ts";
import { foldersAbove, inWords, type Path, toPath, toText } from "../git/byte-paths.ts";
import { log } from "../log.ts";
import { paced, serially } from "../pace.ts";
import { isWithin, shown } from "../paths.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { RewritePlan, Step } from "../store/rewrites.ts";
import type { Store } from "../store/store.ts";
import { STAGING } from "./ignores.ts";
import { isBeingWritten } from "./journal.ts";
import type { Afterwards } from "./kept.ts";
import { filesOpen } from "./open-files.ts";
import { take, takeBack } from "./steps.ts";
import type { Tree } from "./tree.ts";
import {
  ABSENT,
  hasContent,
  isFolder,
  isUnread,
  LINK,
  partsOf,
  pathsOf,
  permissionsOf,
  stampOf,
  unread,
} from "./versions.ts";

/** Edits to one tree. Each `before` is what is there now, and no path comes twice. */
export interface Rewrite {
  tree: Tree;
  edits: Edit[];
}

const holdsContent = (version: Version): boolean => version !== ABSENT && !isFolder(version);

/** Whether a version can be put on the disk: it is kept, or one of these edits takes it from another path. */
export function obtainable({ tree, edits }: Rewrite): (version: Version) => boolean {
  const leaving = new Set(edits.map(({ before }) => before));
  return (version) => !holdsContent(version) || leaving.has(version) || tree.kept.has(version);
}

/** Keeps a file that is about to be replaced, and gives its stamp. */
async function keep(tree: Tree, edit: Edit, afterwards: Afterwards): Promise<string> {
  const stats = tree.lstat(edit.path);
  const found =
    stats && (isUnread(edit.before) ? unread(stats) : await tree.kept.capture(tree.file(edit.path), afterwards));
  if (!stats || found !== edit.before) throw new Error("it changed just now");
  if (isUnread(found) && afterwards === "goes") throw new Error("it cannot be read, and would be lost");
  return stampOf(stats);
}

/** What a program went on writing to a file that has been replaced would be lost. */
function refuseOpen(parts: Rewrite[], isOpen: (tree: Tree, path: Path) => boolean): void {
  const open = parts.flatMap(({ tree, edits }) => pathsOf(edits).filter((path) => isOpen(tree, path)));
  if (open.length > 0) throw new Error(`A running program has these files open for writing: ${inWords(open)}`);
}

/** Makes a file with this version, and gives its stamp. */
async function stage({ kept }: Tree, version: Version, file: string): Promise<string> {
  if (partsOf(version).mode === LINK) symlinkSync(readFileSync(kept.file(version)), file);
  else {
    await copyFile(kept.file(version), file, constants.COPYFILE_FICLONE);
    const copied = await kept.capture(Buffer.from(file));
    if (partsOf(copied).id !== partsOf(version).id) throw new Error("the copy that was kept is damaged");
    chmodSync(file, permissionsOf(version));
  }
  return stampOf(lstatSync(file));
}

/** Gives a staged file another name, and gives its stamp. */
function stageLink(staged: string, file: string): string {
  linkSync(staged, file);
  return stampOf(lstatSync(file));
}

/** Gets all the content ready in `staging`, and gives the steps that would put it in place. */
async function prepare({ tree, edits }: Rewrite, staging: string, working: (path: Path) => void): Promise<Step[]> {
  const whole = (path: Path): string => `${toPath(tree.root)}/${path}`;
  const sorted = edits.toSorted((a, b) => (a.path < b.path ? -1 : 1));
  const lacking = Map.groupBy(
    edits.filter(({ after }) => holdsContent(after) && !tree.kept.has(after)),
    ({ after }) => after,
  );
  const leaving = Map.groupBy(edits, ({ before }) => before);
  /** Files whose content is not kept, and which are moved to where it is wanted. */
  const moving = new Map<Version, { parked: string; stamp: string }[]>();
  const steps: Record<"open" | "out" | "remove" | "make" | "in" | "close", Step[]> = {
    open: [],
    out: [],
    remove: [],
    make: [],
    in: [],
    close: [],
  };
  const filled = new Set(edits.flatMap(({ path, after }) => (after === ABSENT ? [] : foldersAbove(path))));
  /** Names that are hard links to one file, and get the same content, stay links to one file. */
  const inodes = new Map<Path, number>();
  const staged = new Map<string, string>();
  let count = 0;
  const place = (): string => join(staging, `${count++}`);
  mkdirSync(staging, { mode: 0o700 });

  await paced(sorted, async (edit) => {
    const { path, before, after } = edit;
    working(path);
    if (isFolder(before)) {
      const was = permissionsOf(before);
      // A folder that its owner may not write to could neither be emptied nor filled.
      if ((was & 0o700) !== 0o700) steps.open.push({ act: "chmod", path: whole(path), was, mode: was | 0o700 });
      if (!isFolder(after) && !filled.has(path))
        steps.remove.push({ act: "rmdir", path: whole(path), was: was | 0o700 });
    } else if (before !== ABSENT) {
      const needed = lacking.get(before)?.length ?? 0;
      const moves = (moving.get(before)?.length ?? 0) < needed;
      const isCopiedToo = needed > (leaving.get(before)?.length ?? 0);
      const stamp = await keep(tree, edit, isCopiedToo ? "changes" : moves ? "stays" : "goes");
      const stats = tree.lstat(path);
      if (stats?.isFile() && stats.nlink > 1) inodes.set(path, stats.ino);
      const parking = { parked: toPath(place()), stamp };
      if (moves) moving.getOrInsert(before, []).push(parking);
      steps.out.push({ act: "out", path: whole(path), ...parking });
    }
  });

  const wanted = new Map(edits.map(({ path, after }) => [path, after]));
  const emptied = new Set(edits.flatMap(({ path, after }) => (after === ABSENT ? [path, ...foldersAbove(path)] : [])));
  const ready = new Set<Path>();
  for (const { path, before, after } of sorted.filter(({ after }) => after !== ABSENT)) {
    working(path);
    for (const folder of [...foldersAbove(path).reverse(), ...(isFolder(after) ? [path] : [])]) {
      if (ready.has(folder)) continue;
      ready.add(folder);
      const present = tree.lstat(folder);
      if (present && !present.isDirectory() && !wanted.has(folder))
        throw new Error(`${inWords([folder])} is in the way`);
      if (present?.isDirectory()) continue;
      const other = tree.spelled(folder);
      if (other === folder || !tree.lstat(other)?.isDirectory()) steps.make.push({ act: "mkdir", path: whole(folder) });
      // The disk takes the two spellings for one folder. It gets the new one only if files move out of the old.
      else if (emptied.has(other) && !filled.has(other))
        steps.make.push({ act: "mkdir", path: whole(folder), respells: whole(other) });
    }
    if (isFolder(after)) {
      const was = isFolder(before) ? permissionsOf(before) | 0o700 : 0o700;
      steps.close.push({ act: "chmod", path: whole(path), was, mode: permissionsOf(after) });
      continue;
    }
    const file = place();
    const first =
      inodes.has(path) && !lacking.has(after) ? staged.getOrInsert(`${inodes.get(path)} ${after}`, file) : file;
    const source = moving.get(after)?.pop() ?? {
      parked: toPath(file),
      stamp: first === file ? await stage(tree, after, file) : stageLink(first, file),
    };
    steps.in.push({ act: "in", path: whole(path), ...source });
  }
  return [steps.open, steps.out, steps.remove.reverse(), steps.make, steps.in, steps.close.reverse()].flat();
}

/** The part of a plan that lies in a tree which has been renamed or unmounted waits until the tree is found again. */
async function cleanUp(store: Store, { id, staging, steps }: RewritePlan): Promise<void> {
  const missing = staging.filter((folder) => !lstat(dirname(folder)));
  const waits = ({ path }: Step): boolean => missing.some((folder) => isWithin(path, toPath(dirname(folder))));
  await paced(steps.toReversed(), (step) => waits(step) || takeBack(step));
  for (const folder of staging) await rm(folder, { recursive: true, force: true });
  const rest = { id, staging: missing, steps: steps.filter(waits) };
  store.ifRoom(() => (missing.length > 0 ? store.rewrites.save(rest) : store.rewrites.delete(id)));
}

/** Comparison takes the same turns, so it never sees half of a rewrite. */
function inTurn({ staging }: RewritePlan, task: () => Promise<void>): Promise<void> {
  const roots = [...new Set(staging.map((folder) => dirname(folder)))].sort();
  return roots.reduce((inner, root) => () => serially(root, inner), task)();
}

/**
 * Makes the edits, all or none, also through a crash or a full disk. What they replace is kept with the journal of
 * `agent`. `commit` makes the writes to the store that must go with them.
 */
export function rewrite(rewrites: Rewrite[], agent: string, commit: () => void): Promise<void> {
  const [first] = rewrites;
  if (!first) throw new Error("There is no tree to rewrite.");
  const { store, kept } = first.tree;
  const parts = rewrites.filter(({ edits }) => edits.length > 0);
  const id = crypto.randomUUID().slice(0, 8);
  const plan: RewritePlan = { id, staging: parts.map(({ tree }) => join(tree.root, `${STAGING}-${id}`)), steps: [] };
  const run = async (): Promise<void> => {
    using _ = kept.protect();
    const steps: Step[][] = [];
    let [at, taken] = ["", 0];
    const over = Promise.withResolvers<void>();
    using _writesGoOn = {
      [Symbol.dispose](): void {
        for (const { tree } of parts) tree.rewriting = undefined;
        over.resolve();
      },
    };
    try {
      if (parts.some(({ edits }) => edits.some(({ before }) => holdsContent(before)))) {
        const open = await filesOpen();
        refuseOpen(parts, (tree, path) => open.has(`${toPath(tree.root)}/${path}`));
      }
      store.atomically(() => store.rewrites.save(plan));
      for (const [index, part] of parts.entries()) {
        await part.tree.fetch(part.edits.map(({ after }) => after));
        steps.push(
          await prepare(part, plan.staging[index] as string, (path) => {
            at = path;
          }),
        );
      }
      at = "";
      store.atomically(() => {
        store.rewrites.save({ ...plan, steps: steps.flat() });
        const versions = parts.flatMap(({ edits }) => edits.flatMap(({ before, after }) => [before, after]));
        store.journal.pin(agent, versions.filter(hasContent));
      });
      await kept.flush(parts.flatMap(({ edits }) => edits.map(({ before }) => before)));
      await store.flush();
      refuseOpen(parts, isBeingWritten);
      for (const { tree } of parts) tree.rewriting = over.promise;
      await paced(steps.flat(), (step) => {
        at = shown(step.path, toPath(first.tree.root));
        taken++;
        take(step);
      });
      at = "";
      store.atomically(() => {
        commit();
        store.rewrites.save(plan);
      });
    } catch (error) {
      await cleanUp(store, { ...plan, steps: steps.flat().slice(0, taken) });
      for (const { tree, edits } of parts) {
        for (const { path, before } of edits) {
          const stayed = tree.lstat(path);
          if (stayed) kept.unlink(before, stayed);
        }
      }
      const why = messageOf(error).replace(/\.$/, "");
      throw new Refusal(
        "disk",
        `Nothing was changed. ${at ? `Could not write ${toText(at)}: ` : ""}${why}.`,
        at && toText(at),
      );
    }
    for (const { tree, edits } of parts) for (const { path, after } of edits) tree.noteEdit(path, after);
  };
  return inTurn(plan, () => run().then(() => cleanUp(store, plan)));
}

/** Takes back each `undo` and `merge` that was cut, or those in one tree. One that cannot be is tried at the next start. */
export async function rollBackRewrites(store: Store, root?: string): Promise<void> {
  const isThere = ({ staging }: RewritePlan): boolean => !root || staging.some((folder) => dirname(folder) === root);
  for (const plan of store.rewrites.all().filter(isThere)) {
    await inTurn(plan, () => cleanUp(store, plan)).catch((error) =>
      log(`rolling back ${plan.staging.join(", ")}: ${messageOf(error)}`),
    );
  }
}
