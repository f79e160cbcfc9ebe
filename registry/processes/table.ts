import { readdir, readFile } from "node:fs/promises";
import { serially } from "../pace.ts";
import { openFiles } from "./open-files.ts";

const MOST_READS = 20;
const MOST_LISTINGS = 5;
/** Places in /proc/PID/stat, from the field after the program's name. */
const STAT = { state: 0, parent: 1, group: 2, memory: 20, code: 23, environmentStart: 47, environmentEnd: 48 };

/** Tests turn this off, to run on Linux what other systems run. */
export const system: { hasProc: boolean } = { hasProc: process.platform === "linux" };

export interface Running {
  pid: number;
  parent: number;
  /** The pid of its process group's leader. */
  group: number;
  /** A text that holds `TAG=1` for each tag that it carries. */
  tags: string;
}

/** Nothing if it has ended. While a process changes program its environment reads as empty, so that is read again. */
async function linuxProcess(pid: number, reads = 1): Promise<Running | undefined> {
  const read = (file: string): Promise<string | undefined> =>
    readFile(`/proc/${pid}/${file}`, "latin1").catch(() => undefined);
  const [line, environment] = await Promise.all([read("stat"), read("environ")]);
  if (!line) return undefined;
  const stat = line.slice(line.lastIndexOf(")") + 2).split(" ");
  const hasNone =
    stat[STAT.memory] === "0" || (stat[STAT.code] !== "0" && stat[STAT.environmentStart] === stat[STAT.environmentEnd]);
  if (environment === "" && !hasNone && reads < MOST_READS) {
    await Bun.sleep(reads);
    return linuxProcess(pid, reads + 1);
  }
  if (stat[STAT.state] === "Z") return undefined;
  return { pid, parent: Number(stat[STAT.parent]), group: Number(stat[STAT.group]), tags: environment ?? "" };
}

/** A process may hand over to a child and end between the listing and its reading, so newcomers are looked for. */
async function linuxProcesses(): Promise<Running[]> {
  const found = new Map<number, Running | undefined>();
  for (let listing = 0; listing < MOST_LISTINGS; listing++) {
    const fresh = (await readdir("/proc")).map(Number).filter((pid) => pid && !found.has(pid));
    if (fresh.length === 0) break;
    await Promise.all(fresh.map(async (pid) => found.set(pid, await linuxProcess(pid))));
  }
  return [...found.values()].filter((running) => running !== undefined);
}

async function otherProcesses(): Promise<Running[]> {
  // Open files first: by the time of the second list, the children that a holder has started are in it.
  const files = await openFiles();
  const withEnvironment = process.platform === "darwin" ? "-xEww" : "-xww";
  const table = await Bun.$`/bin/ps ${withEnvironment} -o pid=,ppid=,pgid=,state=,command=`.text();
  return [...table.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* (.*)$/gm)].map(([, pid, parent, group, command]) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    tags: `${command} ${files.get(Number(pid)) ?? ""}`,
  }));
}

let nextScan: Promise<Running[]> | undefined;

/** A list made after the call. Those who ask while one is being made share the next, so a hundred stops cost two. */
export function processes(): Promise<Running[]> {
  nextScan ??= serially("process table", () => {
    nextScan = undefined;
    return system.hasProc ? linuxProcesses() : otherProcesses();
  });
  return nextScan;
}
