import { type Path, toText } from "../git/paths.ts";
import { paced } from "../pace.ts";
import type { MayWrite } from "./contract.ts";
import { type Disk, tickOf } from "./disk.ts";
import { ABSENT, type Edit, type Version } from "./edits.ts";
import type { Snapshot } from "./snapshot.ts";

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
  /** The files that a command's text plainly writes. */
  aims?: Path[];
}

/** A look at the whole tree, begun at `time`. It has sights of the files that changed since the look before. */
export interface Survey {
  time: number;
  snapshot: Snapshot;
  earlier: [Path, Version][];
  /** The ignored files that are followed beside the snapshot. Each survey has a sight of each. */
  loose: Path[];
  sights: Sight[];
}

/** Each call comes twice, or once if it never ended. */
export type Happening = Call | Survey;

export function isCall(happening: Happening): happening is Call {
  return "id" in happening;
}

export function isSurvey(happening: Happening): happening is Survey {
  return !isCall(happening);
}

export interface CreditedEdit extends Edit {
  /** False if it may be someone else's. */
  sure: boolean;
  /** Whether a file tool made it. */
  named: boolean;
}

interface Evidence {
  happenings: Happening[];
  /** The files at the start. One that is missing here is taken as it was first seen. */
  first: Map<Path, Version>;
  /** When the calls that never ended must have stopped. */
  ended: number;
  mayWrite(command: Call): MayWrite;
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
  /** Absent for a file tool. */
  mayWrite?: MayWrite;
}

type Credit = "own" | "unsure" | "other";

/** `exact` says that the change was made at `time`, and not merely by then. */
function creditByTime(path: Path, time: number, exact: boolean, spans: Span[]): Credit {
  const begun = spans.filter((span) => span.time - tickOf(time) <= time);
  const running = begun.filter((span) => time <= span.until + 1);
  const couldHave = (own: boolean): boolean => {
    const scopes = new Set((exact ? running : begun).filter((span) => span.own === own).map((span) => span.mayWrite));
    return [...scopes].some((mayWrite) => mayWrite?.(toText(path)));
  };
  const aimed = begun.filter(({ aims, mayWrite }) => aims?.includes(path) && mayWrite?.(toText(path)));
  const [weAimed, theyAimed] = [aimed.some(({ own }) => own), aimed.some(({ own }) => !own)];
  // Only a file's last change is dated, so a command that aimed at it earlier may have a part in it.
  if (!couldHave(true)) return weAimed ? "unsure" : "other";
  if (running.length === 0 || (weAimed && theyAimed)) return "unsure";
  if (aimed.some((span) => running.includes(span))) return weAimed ? "own" : "other";
  const isStray = begun.some(({ own, mayWrite }) => own && mayWrite?.(toText(path)) === "perhaps");
  return isStray || theyAimed || couldHave(false) ? "unsure" : "own";
}

/** Follows each file from sight to sight, and gives the steps that were, or may have been, this agent's. */
export async function attribute({ happenings, first, ended, mayWrite, alone }: Evidence): Promise<CreditedEdit[]> {
  const edits: CreditedEdit[] = [];
  const versions = new Map(first);
  const open = new Map<string, Span>();
  /** The file tool that is writing each path, and all that file tools have written. */
  const writers = new Map<Path, Span>();
  const written = new Set<Version>();
  /** When the last survey began, and the calls that have run since. */
  let since = 0;
  let spans: Span[] = [];

  const see = ({ path, version: after, changed = 0, moved }: Sight): void => {
    const before = versions.get(path) ?? after;
    versions.set(path, after);
    if (before === after) return;
    const writer = writers.get(path);
    const named = writer !== undefined && changed <= writer.until + 1;
    // A file that moves with its folder keeps its change time.
    const exact = changed > since + 1 && !(before === ABSENT && written.has(after));
    let credit: Credit = "own";
    if (named) credit = writer.own ? "own" : "other";
    else if (!alone) credit = creditByTime(path, exact ? changed : Math.max(changed, moved), exact, spans);
    if (credit !== "other") edits.push({ path, before, after, sure: credit === "own", named });
  };

  for (const happening of happenings) {
    const { time, sights } = happening;
    if (sights) await paced(sights, see);
    if (isSurvey(happening)) {
      since = time;
      spans = spans.filter(({ until }) => until >= time);
      continue;
    }
    const begun = open.get(happening.id);
    const span = begun ?? { ...happening, until: ended, mayWrite: sights ? undefined : mayWrite(happening) };
    if (begun) span.until = time;
    else spans.push(span);
    open.set(span.id, span);
    for (const { path, version } of sights ?? []) {
      written.add(version);
      if (!begun) writers.set(path, span);
      else if (writers.get(path) === span) writers.delete(path);
    }
  }
  return edits;
}
