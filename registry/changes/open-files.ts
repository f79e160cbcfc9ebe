import { readdirSync, readlinkSync } from "node:fs";
import { lstat } from "../files.ts";
import type { Path } from "../git/byte-paths.ts";
import { paced } from "../pace.ts";

// Only Linux shows these, and only for the user's own processes. The paths are absolute.

/** The files that a process or a thread has open for writing. */
export function filesOpenIn(pid: number | string): Path[] {
  const folder = `/proc/${pid}/fd`;
  // A descriptor may be closed, or its process end, at any moment.
  const orNone = (read: () => string[]): string[] => {
    try {
      return read();
    } catch {
      return [];
    }
  };
  return orNone(() => readdirSync(folder))
    .filter((fd) => (lstat(`${folder}/${fd}`)?.mode ?? 0) & 0o200)
    .flatMap((fd) => orNone(() => [readlinkSync(`${folder}/${fd}`, "latin1")]));
}

/** The files that any program has open for writing. */
export async function filesOpen(): Promise<Set<Path>> {
  const open = new Set<Path>();
  await paced(process.platform === "linux" ? readdirSync("/proc").filter(Number) : [], (pid) => {
    for (const path of filesOpenIn(pid)) open.add(path);
  });
  return open;
}
