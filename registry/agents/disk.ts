import { statfsSync } from "node:fs";
import type { WaitReason } from "../turns/turn.ts";

const MB = 2 ** 20;
/** A disk is nearly full with less than both of these free. The share is for small disks. */
const LEAST_BYTES = 500 * MB;
const LEAST_SHARE = 0.05;
const RETRY_MS = 2000;

/** A turn that starts on a nearly full disk would fail half way, after it has cost money. */
export function diskNearlyFull(folders: string[]): WaitReason | undefined {
  for (const folder of folders) {
    const { bavail, blocks, bsize } = spaceAt(folder);
    const least = Math.min(LEAST_BYTES, blocks * bsize * LEAST_SHARE);
    if (bavail * bsize >= least) continue;
    const why = `room on the disk of ${folder}, which has less than ${Math.ceil(least / MB)} MB free`;
    return { why, long: true, until: Date.now() + RETRY_MS };
  }
  return undefined;
}

/** A folder that is gone or not yet made holds no turn back. */
function spaceAt(folder: string): { bavail: number; blocks: number; bsize: number } {
  try {
    return statfsSync(folder);
  } catch {
    return { bavail: 0, blocks: 0, bsize: 0 };
  }
}
