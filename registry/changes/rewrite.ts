import { chmodSync, constants, lstatSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { copyFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { foldersAbove, inWords, type Path, toPath, toText } from "../git/paths.ts";
import { log } from "../log.ts";
import { paced, serially } from "../pace.ts";
import { shown } from "../paths.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Edit, Version } from "../schemas/edits.ts";
import type { RewritePlan, Step } from "../store/rewrites.ts";
import type { Store } from "../store/store.ts";
import { STAGING } from "./ignores.ts";
import { take, takeBack } from "./steps.ts";
import type { Tree } from "./tree.ts";
import { ABSENT, hasContent, isFolder, isUnread, LINK, partsOf, permissionsOf, stampOf, unread } from "./versions.ts";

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
async function keep(tree: Tree, edit: Edit, moves: boolean): Promise<string> {
  const stats = tree.look(edit.path);
  const found =
    stats &&
    (isUnread(edit.before) ? unread(stats) : await tree.kept.capture(tree.file(edit.path), moves ? "stays" : "goes"));
  if (!stats || found !== edit.before) throw new Error("it changed just now");
  if (isUnread(found) && !moves) throw new Error("it cannot be read, and would be lost");
  return stampOf(stats);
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

/** Gets all the content ready in `staging`, and gives the steps that would put it in place. */
async function prepare({ tree, edits }: Rewrite, staging: string, working: (path: Path) => void): Promise<Step[]> {
  const whole = (path: Path): string => `${toPath(tree.root)}/${path}`;
  const sorted = edits.toSorted((a, b) => (a.path < b.path ? -1 : 1));
  const lacking = new Set(
    edits.map(({ after }) => after).filter((after) => holdsContent(after) && !tree.kept.has(after)),
  );
  const moving = new Map<Version, { parked: string; stamp: string }>();
  const steps: Record<"open" | "out" | "remove" | "make" | "in" | "close", Step[]> = {
    open: [],
    out: [],
    remove: [],
    make: [],
    in: [],
    close: [],
  };
  let count = 0;
  const place = (): string => join(staging, `${count++}`);
  mkdirSync(staging, { mode: 0o700 });

  for (const edit of sorted) {
    const { path, before, after } = edit;
    working(path);
    if (isFolder(before)) {
      const was = permissionsOf(before);
      // A folder that its owner may not write to could neither be emptied nor filled.
      if ((was & 0o700) !== 0o700) steps.open.push({ act: "chmod", path: whole(path), was, mode: was | 0o700 });
      if (!isFolder(after)) steps.remove.push({ act: "rmdir", path: whole(path), was: was | 0o700 });
    } else if (before !== ABSENT) {
      const moves = lacking.has(before) && !moving.has(before);
      const parking = { parked: toPath(place()), stamp: await keep(tree, edit, moves) };
      if (moves) moving.set(before, parking);
      steps.out.push({ act: "out", path: whole(path), ...parking });
    }
  }

  const wanted = new Map(edits.map(({ path, after }) => [path, after]));
  const ready = new Set<Path>();
  for (const { path, before, after } of sorted.filter(({ after }) => after !== ABSENT)) {
    working(path);
    for (const folder of [...foldersAbove(path).reverse(), ...(isFolder(after) ? [path] : [])]) {
      if (ready.has(folder)) continue;
      ready.add(folder);
      const present = tree.look(folder);
      if (present && !present.isDirectory() && !wanted.has(folder))
        throw new Error(`${inWords([folder])} is in the way`);
      if (!present?.isDirectory()) steps.make.push({ act: "mkdir", path: whole(folder) });
    }
    if (isFolder(after)) {
      const was = isFolder(before) ? permissionsOf(before) | 0o700 : 0o700;
      steps.close.push({ act: "chmod", path: whole(path), was, mode: permissionsOf(after) });
      continue;
    }
    const file = place();
    const source = moving.get(after) ?? { parked: toPath(file), stamp: await stage(tree, after, file) };
    steps.in.push({ act: "in", path: whole(path), ...source });
  }
  return [steps.open, steps.out, steps.remove.reverse(), steps.make, steps.in, steps.close.reverse()].flat();
}

async function cleanUp(store: Store, { id, staging, steps }: RewritePlan): Promise<void> {
  await paced(steps.toReversed(), takeBack);
  for (const folder of staging) await rm(folder, { recursive: true, force: true });
  store.ifRoom(() => store.rewrites.delete(id));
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
    using _ = kept.use();
    const steps: Step[][] = [];
    let [at, taken] = ["", 0];
    try {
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
      await store.flush();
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
      const why = messageOf(error).replace(/\.$/, "");
      throw new Refusal(`Nothing was changed. ${at ? `Could not write ${toText(at)}: ` : ""}${why}.`);
    }
    for (const { tree, edits } of parts) for (const { path, after } of edits) tree.onEdit?.(path, after);
    await cleanUp(store, plan);
  };
  // Comparison takes the same turns, so it never sees half of a rewrite.
  const roots = [...new Set(parts.map(({ tree }) => tree.root))].sort();
  return roots.reduce((task, root) => () => serially(root, task), run)();
}

/** Takes back each `undo` and `merge` that a crash cut. One that cannot be is tried again at the next start. */
export async function rollBackRewrites(store: Store): Promise<void> {
  for (const plan of store.rewrites.all()) {
    await cleanUp(store, plan).catch((error) => log(`rolling back ${plan.staging.join(", ")}: ${messageOf(error)}`));
  }
}
