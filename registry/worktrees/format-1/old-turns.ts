import { statSync } from "node:fs";
import { basename } from "node:path";
import { ABSENT, isFolder, modeOf } from "../../changes/versions.ts";
import { foldersAbove, type Path } from "../../git/byte-paths.ts";
import { records } from "../../git/git.ts";
import { paced } from "../../pace.ts";
import type { JournalEntry, Version } from "../../schemas/edits.ts";
import type { Store } from "../../store/store.ts";
import { eachSourceFile } from "../listing.ts";
import type { OldContent } from "./content.ts";
import { type OldEvent, type OldTurn, oldTurns } from "./old-files.ts";

/** The record of a turn was touched each second while a call ran, which tells when the daemon died. */
const PULSE_MS = 2000;
/** A file's time can lie this far before the write. */
const TICK_MS = 20;

type NewEntry = Omit<JournalEntry, "id">;

/** Goes by the file tools' own record, and for commands by comparing the tree with the turn's first snapshot. */
async function cutTurn(
  content: OldContent,
  turn: number,
  file: string,
  events: OldEvent[],
  alone: boolean,
): Promise<NewEntry[]> {
  const { tree } = content;
  const [first, died] = [events.find(({ snapshot }) => snapshot), statSync(file).mtimeMs + PULSE_MS];
  if (!first?.snapshot) return [];
  const versions = await content.filesOf(first.snapshot);
  for (const { path, version } of first.sights ?? []) versions.set(path, version);
  await paced([...versions], async ([path, version]) => versions.set(path, await content.version(path, version)));
  const calls = [
    ...Map.groupBy(
      events.filter(({ id }) => id),
      ({ id }) => id,
    ).values(),
  ] as [OldEvent, OldEvent?][];
  const commands = calls.filter(([start]) => !start.sights);
  const entries: NewEntry[] = [];
  const now = async (path: Path): Promise<Version> => {
    const version = await tree.versionAt(path, versions.get(path) ?? ABSENT);
    return isFolder(version) ? ABSENT : version;
  };

  for (const [start, end] of calls) {
    for (const [index, { path, version }] of (start.sights ?? []).entries()) {
      const [before, ended] = [await content.version(path, version), end?.sights?.[index]];
      const after = ended ? await content.version(path, ended.version) : await now(path);
      const earlier = versions.get(path) ?? before;
      if (start.own && commands.some(([{ own, time }]) => own && time < start.time)) {
        entries.push({ turn, path, before: earlier, after: before, author: alone ? "known" : "inferred" });
      }
      if (start.own) entries.push({ turn, path, before, after, author: "known", tool: true });
      versions.set(path, after);
    }
  }
  const paths = new Set(versions.keys());
  if (!commands.some(([{ own }]) => own)) paths.clear();
  else
    await eachSourceFile(tree, { known: versions }, (path) => {
      paths.add(path);
    });
  await paced(paths, async (path) => {
    const [before, after] = [versions.get(path) ?? ABSENT, await now(path)];
    if (before === after) return;
    const time = tree.lstat(path)?.mtimeMs ?? 0;
    const running = commands.filter(([start, end]) => start.time - TICK_MS <= time && time <= (end?.time ?? died) + 1);
    const isOwn = alone || (running.length > 0 && running.every(([{ own }]) => own));
    // A file that was deleted or moved has no time of its own. One that was written later is the user's.
    if (!isOwn && time > first.time && !running.some(([{ own }]) => own)) return;
    if (after !== ABSENT) await tree.kept.capture(tree.file(path), "stays").catch(() => {});
    entries.push({ turn, path, before, after, author: isOwn ? "known" : "inferred" });
  });
  await content.keep(entries.flatMap(({ before, after }) => [before, after]));
  return withFolders(content, first.snapshot.tree, entries);
}

async function endedTurn(content: OldContent, { turn, start, edits }: OldTurn): Promise<NewEntry[]> {
  const entries = (await content.edits(edits)).map(
    ({ path, before, after, sure, named }): NewEntry => ({
      turn,
      path,
      before,
      after,
      author: sure ? "known" : "unattributed",
      tool: named,
    }),
  );
  return withFolders(content, start, entries);
}

/** Format 1 recorded no folders, but its `undo` removed those that it emptied. */
async function withFolders({ tree, git }: OldContent, start: string, entries: NewEntry[]): Promise<NewEntry[]> {
  const made = entries.filter(({ before, author }) => before === ABSENT && author === "known");
  const folders = new Set(made.flatMap(({ path }) => foldersAbove(path)));
  const existed = folders.size > 0 ? records(await git(["ls-tree", "-r", "-d", "-z", "--name-only", start])) : [];
  const added = [...folders.difference(new Set(existed))].flatMap((path): NewEntry[] => {
    const stats = tree.lstat(path);
    return stats?.isDirectory()
      ? [{ turn: (made[0] as NewEntry).turn, path, before: ABSENT, after: modeOf(stats), author: "known" }]
      : [];
  });
  return [...added, ...entries.filter(({ before, after }) => before !== after)];
}

/** Format 1 counted a turn's starts, and a turn starts again after each wait for a usage limit. */
async function turnOfStart({ agents, frames }: Store, key: string): Promise<(start: number) => number> {
  const [last, waits] = [frames.last(key).turn, [] as number[]];
  if ((agents.byKey(key)?.runs ?? 0) > last) {
    for await (const { frame } of frames.after(key, 0, ["text", "tool_call", "tool_result"])) {
      if (frame.type === "quota") waits.push(frame.turn);
    }
  }
  return (start) =>
    Math.min(
      last,
      waits.reduce((turn, wait) => (wait < turn ? turn - 1 : turn), start),
    );
}

/** An agent's turns as entries of a journal. It is `alone` in a worktree. */
export async function journalOf(content: OldContent, folder: string, alone: boolean): Promise<NewEntry[]> {
  const turnOf = await turnOfStart(content.tree.store, basename(folder));
  const entries: NewEntry[][] = [];
  for (const old of oldTurns(folder)) {
    const turn = turnOf(old.turn);
    entries.push(
      await ("events" in old
        ? cutTurn(content, turn, old.file, old.events, alone)
        : endedTurn(content, { ...old, turn })),
    );
  }
  return entries.flat();
}
