import { readText } from "../files.ts";

const LOOK_AGAIN_MS = 20;

/** A program is listed as ended when its first thread has. It can be collected only once that is its last. */
const ENDED = /^State:\tZ.*^Threads:\t1$/ms;

function endedChildren(): number[] {
  const children = readText(`/proc/self/task/${process.pid}/children`).split(" ").filter(Boolean);
  return children.filter((pid) => ENDED.test(readText(`/proc/${pid}/status`))).map(Number);
}

/**
 * Collects the orphans that end as children of this process, which Bun knows nothing of. Bun collects its own children
 * within a round of the event loop, so one that is still there at a second look is an orphan.
 */
export function adoptOrphans(collect: (pid: number) => void): void {
  let seen = new Set<number>();
  let timer: Timer | undefined;
  const recheck = (): void => {
    const ended = new Set(endedChildren());
    for (const pid of ended.intersection(seen)) collect(pid);
    seen = ended.difference(seen);
    timer = undefined;
    if (seen.size > 0) lookLater();
  };
  const lookLater = (): void => {
    if (!timer) timer = setTimeout(() => setImmediate(recheck), LOOK_AGAIN_MS).unref();
  };
  process.on("SIGCHLD", lookLater);
}
