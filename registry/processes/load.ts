import { readFileSync } from "node:fs";
import { namesIn } from "../files.ts";
import { paced } from "../pace.ts";
import { system } from "./table.ts";

/** Running, ready to run, or waiting for the disk. Unlike CPU time, this shows what a process wants on a busy machine too. */
const BUSY = /^[RDU]/;

interface Row {
  pid: number;
  parent: number;
  busyThreads(): number;
}

/** The state and the parent of a process or thread. Nothing if it has ended. */
function statOf(folder: string): string[] {
  try {
    const line = readFileSync(`${folder}/stat`, "latin1");
    return line.slice(line.lastIndexOf(")") + 2).split(" ", 2);
  } catch {
    return [];
  }
}

async function linuxRows(): Promise<Row[]> {
  const rows: Row[] = [];
  await paced(namesIn("/proc").map(Number).filter(Boolean), (pid) => {
    const threads = `/proc/${pid}/task`;
    const busyThreads = (): number =>
      namesIn(threads).filter((id) => BUSY.test(statOf(`${threads}/${id}`)[0] ?? "")).length;
    rows.push({ pid, parent: Number(statOf(`/proc/${pid}`)[1]), busyThreads });
  });
  return rows;
}

/** `ps` gives one state for a whole process, so its share of the CPU stands for its further threads. */
async function otherRows(): Promise<Row[]> {
  const table = await Bun.$`/bin/ps -x -o pid=,ppid=,state=,%cpu=`.text();
  return [...table.matchAll(/^ *(\d+) +(\d+) +(\S+) +(\d+)/gm)].map(([, pid, parent, state = "", percent]) => ({
    pid: Number(pid),
    parent: Number(parent),
    busyThreads: () => (BUSY.test(state) ? Math.max(1, Number(percent) / 100) : 0),
  }));
}

/** For each of these processes, how many cores its descendants could use right now. */
export async function loadsOf(pids: number[]): Promise<Map<number, number>> {
  const children = Map.groupBy(await (system.hasProc ? linuxRows() : otherRows()), ({ parent }) => parent);
  const below = (pid: number): number =>
    (children.get(pid) ?? []).reduce((sum, child) => sum + child.busyThreads() + below(child.pid), 0);
  const loads = new Map<number, number>();
  await paced(pids, (pid) => loads.set(pid, below(pid)));
  return loads;
}
