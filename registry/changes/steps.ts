import { chmodSync, mkdirSync, renameSync, rmdirSync } from "node:fs";
import { lstat } from "../files.ts";
import type { Step } from "../store/rewrites.ts";
import { stampOf } from "./versions.ts";

/** Goes after the name of a file that could not be put back, because the user has since saved another in its place. */
const BESIDE = ".before-deleg8";

const bytes = (path: string): Buffer => Buffer.from(path, "latin1");

function stampAt(path: string): string | undefined {
  const stats = lstat(bytes(path));
  return stats && stampOf(stats);
}

function freeName(path: string): string {
  return lstat(bytes(path)) ? freeName(path + BESIDE) : path;
}

function removeIfEmpty(folder: Buffer): void {
  try {
    rmdirSync(folder);
  } catch {
    // It holds someone else's files, or is gone already.
  }
}

/** Files are only ever renamed, which needs no free space. */
export function take(step: Step): void {
  const path = bytes(step.path);
  switch (step.act) {
    case "out":
      renameSync(path, bytes(step.parked));
      if (stampAt(step.parked) !== step.stamp) throw new Error("it changed just now");
      return;
    case "in":
      if (lstat(path)) throw new Error("something else is in its place");
      renameSync(bytes(step.parked), path);
      return;
    case "mkdir":
      if (step.respells && lstat(path)) renameSync(bytes(step.respells), path);
      else mkdirSync(path);
      return;
    case "rmdir":
      removeIfEmpty(path);
      return;
    case "chmod":
      chmodSync(path, step.mode);
  }
}

/** Goes by what is on the disk, so it is safe for a step that was never taken, or has been taken back already. */
export function takeBack(step: Step): void {
  const path = bytes(step.path);
  const present = lstat(path);
  switch (step.act) {
    case "out":
      if (!lstat(bytes(step.parked))) return;
      mkdirSync(bytes(step.path.slice(0, step.path.lastIndexOf("/"))), { recursive: true });
      renameSync(bytes(step.parked), bytes(freeName(step.path)));
      return;
    case "in":
      if (stampAt(step.path) === step.stamp && !lstat(bytes(step.parked))) renameSync(path, bytes(step.parked));
      return;
    case "mkdir":
      if (!step.respells) removeIfEmpty(path);
      else if (present) renameSync(path, bytes(step.respells));
      return;
    case "rmdir":
      if (present) return;
      mkdirSync(path, { recursive: true });
      chmodSync(path, step.was);
      return;
    case "chmod":
      if (present?.isDirectory()) chmodSync(path, step.was);
  }
}
