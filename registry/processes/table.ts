import { readdir, readFile } from "node:fs/promises";
import { serially } from "../pace.ts";

const MOST_READS = 20;
const MOST_LISTINGS = 5;
/** Places in /proc/PID/stat, from the field after the program's name. */
const STAT = { state: 0, parent: 1, memory: 20, code: 23, environmentStart: 47, environmentEnd: 48 };

interface Running {
  pid: number;
  parent: number;
  environment: string;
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
  return { pid, parent: stat[STAT.state] === "Z" ? 0 : Number(stat[STAT.parent]), environment: environment ?? "" };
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

async function macProcesses(): Promise<Running[]> {
  const table = await Bun.$`/bin/ps -xEww -o pid=,ppid=,command=`.text();
  return [...table.matchAll(/^ *(\d+) +(\d+) (.*)$/gm)].map(([, pid, parent, environment = ""]) => ({
    pid: Number(pid),
    parent: Number(parent),
    environment,
  }));
}

let nextScan: Promise<Running[]> | undefined;

/** A list made after the call. Those who ask while one is being made share the next, so a hundred stops cost two. */
export function processes(): Promise<Running[]> {
  nextScan ??= serially("process table", () => {
    nextScan = undefined;
    return process.platform === "linux" ? linuxProcesses() : macProcesses();
  });
  return nextScan;
}
