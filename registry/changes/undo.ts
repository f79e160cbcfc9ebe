import { lutimes } from "node:fs/promises";
import { inWords, type Path, toPath, toText } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";
import { isWithin } from "../paths.ts";
import { Refusal } from "../refusal.ts";
import type { Edit, JournalEntry, Version } from "../schemas/edits.ts";
import type { Code } from "../schemas/problems.ts";
import { succeeds } from "../waiting.ts";
import { type Journal, namesOf } from "./journal.ts";
import { mergeFile } from "./merge-file.ts";
import { obtainable, type Rewrite, rewrite } from "./rewrite.ts";
import type { Tree } from "./tree.ts";
import { ABSENT, isFolder, joined, pathsOf, reversed } from "./versions.ts";

export interface UndoRequest {
  /** Only these files, or what is in these folders, from the top of the tree. */
  files?: string[];
  /** By default, the last turn whose changes still stand. */
  turn?: number;
}

export interface Undone {
  turn: number;
  files: string[];
  /** Changes that may be someone else's, and stay unless they are named. */
  left: string[];
  /** Files whose earlier content was not kept. */
  lost: string[];
}

/** What a file that has changed since an edit would be without that edit, or nothing if that cannot be told. */
export type WithoutEdit = (present: Version, edit: Edit) => Promise<Version | undefined>;

/** Gives the edits to take back in place of one file's entries of one turn. */
export type InPlaceOf = (chain: JournalEntry[]) => Edit[];

/** What an `undo` would do. Nothing has been changed yet. */
export interface UndoPlan extends Undone {
  entries: JournalEntry[];
  edits: Edit[];
}

/**
 * Where the part of a path's entries begins that can be taken back unasked: after the last that may be someone else's.
 * Bringing back a deleted file loses nothing, whoever deleted it.
 */
function safeFrom(chain: JournalEntry[]): number {
  return chain.findLastIndex(({ author, after }) => author !== "known" && author !== "build" && after !== ABSENT) + 1;
}

const changesSomething = (chain: JournalEntry[]): boolean => joined(chain).length > 0;

/** The newest turn first. */
const byTurn = (entries: JournalEntry[]): [number, JournalEntry[]][] =>
  [...Map.groupBy(entries, ({ turn }) => turn)].sort(([a], [b]) => b - a);

/**
 * On a disk that ignores case, a deleted file cannot come back beside another spelling of its name that is to be left.
 * If that holds the same, the file was only renamed and both are taken back. Otherwise both are left.
 */
function pairSpellings(
  tree: Tree,
  taken: JournalEntry[][],
  left: JournalEntry[][],
): Record<"taken" | "left", JournalEntry[][]> {
  const leftAt = new Map(left.map((chain) => [chain[0]?.path, chain]));
  const kept = taken.flatMap((chain) => {
    const { path, before } = chain[0] as JournalEntry;
    const spelling = leftAt.size > 0 ? tree.spelled(path) : path;
    const other = spelling === path ? undefined : leftAt.get(spelling);
    if (!other) return [chain];
    if (other.at(-1)?.after === before && leftAt.delete(spelling)) return [chain, other];
    leftAt.set(path, chain);
    return [];
  });
  return { taken: kept, left: [...leftAt.values()] };
}

/** The entries of one turn, by path: those to take back, and those to leave. */
export async function chooseTurn(
  journal: Journal,
  { files, turn: asked }: UndoRequest,
): Promise<{ turn: number; taken: JournalEntry[][]; left: JournalEntry[][] }> {
  const named = files?.map(toPath);
  const isNamed = ({ path }: Edit): boolean => !named || named.some((name) => name === "" || isWithin(path, name));
  const begun = new Set(journal.tree.store.journal.undoneTurns(journal.agent));
  const listed = (await journal.entries(asked)).filter(isNamed);
  const overwritten = journal.tree.store.journal
    .built(journal.agent)
    .filter((entry) => entry.before !== ABSENT && entry.turn === (asked ?? entry.turn) && isNamed(entry));
  const all = byTurn([...listed, ...overwritten].sort((a, b) => a.id - b.id));
  // A turn that only built, or that removed all that it made, comes after every turn that lists a change.
  const turns = named ? all : [...byTurn(listed).filter(([, entries]) => changesSomething(entries)), ...all];
  for (const [turn, entries] of turns) {
    const chains = [...Map.groupBy(entries, ({ path }) => path).values()];
    const taken = chains.map((chain) => chain.slice(named ? 0 : safeFrom(chain))).filter(changesSomething);
    const left = named ? [] : chains.map((chain) => chain.slice(0, safeFrom(chain))).filter(changesSomething);
    const unknown = named?.filter((name) => name && !entries.some(({ path }) => isWithin(path, name))) ?? [];
    if (unknown.length > 0)
      throw new Refusal(
        "invalid_input",
        `files: turn ${turn} did not change ${inWords(unknown)}. Nothing was undone.`,
        unknown.map(toText),
      );
    if (taken.length > 0 || (left.length > 0 && !begun.has(turn)))
      return { turn, ...pairSpellings(journal.tree, taken, left) };
  }
  const which = asked === undefined ? "no turn of this agent has" : `turn ${asked} has no`;
  throw new Refusal(
    "nothing_to_do",
    `There is nothing to undo: ${which} changes${named?.every(Boolean) ? ` to ${inWords(named)}` : ""} that still stand.`,
  );
}

function refuse(code: Code, paths: Path[], what: string, why: string): void {
  if (paths.length === 0) return;
  const cause = `Nothing was ${what}, because ${why.replace("%", () => inWords(paths))}`;
  throw new Refusal(code, cause, paths.map(toText), what === "undone" ? "name_files" : "repair");
}

/** What a path would be without a chain of edits, or nothing if someone has changed it since. */
async function without(
  tree: Tree,
  chain: Edit[],
  present: Version,
  ifChanged?: WithoutEdit,
): Promise<Version | undefined> {
  const [last, ...earlier] = joined(chain).reverse();
  let wanted = last && ([last.after, last.before].includes(present) ? last.before : await ifChanged?.(present, last));
  if (wanted === undefined) {
    // A folder is no work in itself: one that is gone, or has another mode, is left so.
    const isOnlyFolder = chain.every(({ before, after }) => [before, after].every((v) => v === ABSENT || isFolder(v)));
    return isOnlyFolder ? present : undefined;
  }
  // Someone wrote between two of the agent's edits. Where their lines meet the agent's, theirs stand.
  for (const edit of earlier) wanted = (await mergeFile(tree, wanted, reversed(edit))) ?? wanted;
  return wanted;
}

async function editsWithout(tree: Tree, chains: Edit[][], what: string, ifChanged?: WithoutEdit): Promise<Edit[]> {
  const edits: Edit[] = [];
  const changed: Path[] = [];
  await paced(chains, async (chain) => {
    const { path, before, after } = chain.at(-1) as Edit;
    const present = await tree.versionAt(path, before, after);
    const wanted = await without(tree, chain, present, ifChanged);
    if (wanted === undefined) changed.push(path);
    else if (wanted !== present) edits.push({ path, before: present, after: wanted });
  });
  refuse("conflict", changed, what, "someone else has changed these files since: %. Take those changes back first.");
  return edits;
}

/** Builds never block an undo. Output that has changed since stays, unless it is named: then it goes as it is now. */
async function withoutNewerOutput(
  tree: Tree,
  chains: JournalEntry[][],
  isNamed: boolean,
): Promise<Record<"taken" | "newer", JournalEntry[][]>> {
  const [taken, newer]: [JournalEntry[][], JournalEntry[][]] = [[], []];
  await paced(chains, async (chain) => {
    const last = chain.at(-1) as JournalEntry;
    if (last.author !== "build") return taken.push(chain);
    const present = await tree.versionAt(last.path);
    if (present === last.before) return;
    if (isNamed || (await tree.versionAt(last.path, last.after)) === last.after)
      taken.push(chain.with(-1, { ...last, after: present }));
    else newer.push(chain);
  });
  return { taken, newer };
}

/** The caller holds `kept.protect()` until the plan has been carried out. */
export async function planUndo(
  journal: Journal,
  request: UndoRequest,
  ifChanged?: WithoutEdit,
  inPlaceOf: InPlaceOf = (chain) => chain,
): Promise<UndoPlan> {
  const { tree } = journal;
  await journal.settle();
  const { turn, taken: chosen, left } = await chooseTurn(journal, request);
  const { taken, newer } = await withoutNewerOutput(tree, chosen, request.files !== undefined);
  const stays = new Set(pathsOf(newer.flat()));
  const open = pathsOf(taken.flat()).filter((path) => journal.isOpen(path));
  refuse("in_use", open, "undone", "a running program has these files open for writing: %. End it first.");
  const chains = taken.map(inPlaceOf).filter((chain) => chain.length > 0);
  const all = await editsWithout(tree, chains, "undone", ifChanged);
  await tree.fetch(all.map(({ after }) => after));
  const canHave = obtainable({ tree, edits: all });
  const { edits = [], lost = [] } = Object.groupBy(all, ({ after }) => (canHave(after) ? "edits" : "lost"));
  return {
    turn,
    entries: chosen.flat().filter(({ path }) => !stays.has(path)),
    edits,
    files: namesOf(edits),
    left: namesOf([...left, ...newer].flat()),
    lost: namesOf(lost),
  };
}

/**
 * Carries out a plan, with `more` edits in other trees and the writes to the store that go with them, all or nothing.
 * If that would change nothing, the turn still stands.
 */
export async function undo(
  journal: Journal,
  plan: UndoPlan,
  more: Rewrite[] = [],
  commit?: () => void,
): Promise<Undone> {
  const { tree, agent } = journal;
  const { entries, edits, ...undone } = plan;
  const rewrites = [{ tree, edits }, ...more].filter((part) => part.edits.length > 0);
  if (rewrites.length === 0) return undone;
  await rewrite(rewrites, agent, () => {
    const done = Object.fromEntries(rewrites.map((part) => [part.tree.root, part.edits]));
    tree.store.journal.addUndo(agent, { turn: plan.turn, edits: done }, entries);
    commit?.();
  });
  // With today's date, output that has come back would look newer than its source, and would not be built again.
  const old = tree.lstat("")?.birthtime ?? 0;
  const built = new Set(pathsOf(entries.filter(({ author }) => author === "build")));
  for (const { path } of edits) if (built.has(path)) await succeeds(lutimes(tree.file(path), old, old));
  return { ...undone, files: namesOf(rewrites.flatMap((part) => part.edits)) };
}

/** Takes the last `undo` back, in those of `trees` that it changed. */
export async function redo(
  { tree, agent }: Journal,
  trees: Tree[] = [tree],
  commit?: (rewrites: Rewrite[]) => void,
): Promise<Undone> {
  const last = tree.store.journal.lastUndo(agent);
  if (!last) throw new Refusal("nothing_to_do", "There is nothing to redo: no undo of this agent still stands.");
  using _ = tree.kept.protect();
  const rewrites: Rewrite[] = [];
  for (const each of trees) {
    const chains = (last.edits[each.root] ?? []).map((edit) => [edit]);
    rewrites.push({ tree: each, edits: await editsWithout(each, chains, "redone") });
  }
  await rewrite(rewrites, agent, () => {
    tree.store.journal.deleteUndo(agent, last.id);
    commit?.(rewrites);
  });
  return { turn: last.turn, files: namesOf(rewrites.flatMap(({ edits }) => edits)), left: [], lost: [] };
}
