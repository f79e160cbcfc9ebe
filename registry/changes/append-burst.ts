const [OPENS, THREAD] = [0, 1];
const STOPPED = -(2 ** 30);

/**
 * A run of appends to one file, which the watcher's thread lets through without asking the daemon's main thread. An
 * append destroys nothing, so they only need counting, which the two threads do in shared memory.
 */
export interface AppendBurst {
  inode: number;
  shared: Int32Array;
}

export function newBurst(inode: number): AppendBurst {
  return { inode, shared: new Int32Array(new SharedArrayBuffer(8)) };
}

/** Counts a thread's append to the file with this inode. False if it is no part of the burst, and must be judged. */
export function joinBurst(burst: AppendBurst | undefined, thread: number, inode: number | undefined): boolean {
  if (!burst || burst.inode !== inode) return false;
  Atomics.store(burst.shared, THREAD, thread);
  return Atomics.add(burst.shared, OPENS, 1) >= 0;
}

/** The opens that have been let through since this was last asked, and the thread that made the last. */
export function takeOpens({ shared }: AppendBurst, then: "go on" | "stop"): { opens: number; thread: number } {
  return {
    opens: Atomics.exchange(shared, OPENS, then === "stop" ? STOPPED : 0),
    thread: Atomics.load(shared, THREAD),
  };
}
