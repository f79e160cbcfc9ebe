import type { Disk } from "./disk.ts";
import { ABSENT, type Edit, type Version } from "./edits.ts";
import { paced } from "./pace.ts";
import { type Path, toText } from "./paths.ts";

/** The kernel stamps files from a clock that can be one tick behind. */
const TICK_MS = 10;
const COARSE_TICK_MS = 2000;

export type MayWrite = (path: string) => boolean;

/** A file as it was found at some moment. */
export interface Sight {
  path: Path;
  version: Version;
  /** The file's change time. */
  changed?: number;
  /** The latest time at which it can have been deleted, or moved here with its folder. */
  moved: number;
}

/** A tool call starts or ends. A file tool's has sights of its files; a command's has none. */
export interface Call {
  id: string;
  own: boolean;
  time: number;
  sights?: Sight[];
}

export interface CreditedEdit extends Edit {
  /** False if it may be someone else's. */
  sure: boolean;
  /** Whether a file tool made it. */
  named: boolean;
}

export interface Evidence {
  began: number;
  /** When the calls that never ended must have stopped. */
  ended: number;
  /** The calls of this agent and of its neighbours: each id twice, or once if it never ended. */
  calls: Call[];
  mayWrite(call: Call): MayWrite;
  /** The files at the start. One that is missing here is taken as it was first seen. */
  first: Map<Path, Version>;
  last: Sight[];
  /** In a worktree there is nobody else. */
  alone: boolean;
}

export function sight(disk: Disk, path: Path, version: Version): Sight {
  const times = disk.folderTimes(path);
  if (version === ABSENT) return { path, version, moved: times[0] ?? Date.now() };
  return { path, version, changed: (disk.file(path) ?? disk.folder(path))?.ctimeMs, moved: Math.max(0, ...times) };
}

interface Span extends Call {
  until: number;
}

type Credit = "own" | "unsure" | "other";

function creditByTime({ path, changed, moved }: Sight, spans: Span[], evidence: Evidence): Credit {
  const exact = changed !== undefined && changed >= evidence.began - tickOf(changed);
  const time = exact ? changed : moved;
  const begun = spans.filter((span) => span.time - tickOf(time) <= time);
  const running = begun.filter((span) => time <= span.until + 1);
  const name = toText(path);
  const suspects = (exact ? running : begun).filter((span) => !span.sights && evidence.mayWrite(span)(name));
  if (!suspects.some(({ own }) => own)) return "other";
  return running.length > 0 && suspects.every(({ own }) => own) ? "own" : "unsure";
}

/** Some file systems keep whole seconds. */
function tickOf(time: number): number {
  return time % 1000 === 0 ? COARSE_TICK_MS : TICK_MS;
}

/** Follows each file from sight to sight, and gives the steps that were, or may have been, this agent's. */
export async function attribute(evidence: Evidence): Promise<CreditedEdit[]> {
  const edits: CreditedEdit[] = [];
  const versions = new Map(evidence.first);
  const spans = new Map<string, Span>();
  /** The file tool that is writing each path. */
  const writers = new Map<Path, Span>();

  const see = (seen: Sight): void => {
    const { path, version: after } = seen;
    const before = versions.get(path) ?? after;
    versions.set(path, after);
    if (before === after) return;
    const writer = writers.get(path);
    let credit: Credit;
    if (writer && (seen.changed ?? 0) <= writer.until + 1) credit = writer.own ? "own" : "other";
    else credit = evidence.alone ? "own" : creditByTime(seen, [...spans.values()], evidence);
    if (credit !== "other") edits.push({ path, before, after, sure: credit === "own", named: writer !== undefined });
  };

  for (const call of evidence.calls) {
    const begun = spans.get(call.id);
    const span = begun ?? { ...call, until: evidence.ended };
    for (const seen of call.sights ?? []) {
      see(seen);
      if (!begun) writers.set(seen.path, span);
      else if (writers.get(seen.path) === span) writers.delete(seen.path);
    }
    if (begun) span.until = call.time;
    spans.set(call.id, span);
  }
  await paced(evidence.last, see);
  return edits;
}
