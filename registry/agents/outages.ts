import { utimes } from "node:fs/promises";
import { lstat, readText, writeWhole } from "../files.ts";
import { type Home, inState } from "../schemas/home.ts";
import { parseJson } from "../text.ts";
import { succeeds } from "../waiting.ts";

const TOUCH_MS = 1000;
const MOST_KEPT = 500;

let heartbeat: Timer | undefined;

const fileIn = (home: Home): string => inState(home, "outages.json");

/** The times in which no daemon ran, oldest first. */
export function readOutages(home: Home): { from: number; to: number }[] {
  const outages = parseJson(readText(fileIn(home)));
  return Array.isArray(outages) ? outages : [];
}

/** Called as a daemon starts. */
export async function noteOutage(home: Home): Promise<void> {
  const file = fileIn(home);
  const last = { from: Math.round(lstat(file)?.mtimeMs ?? 0), to: Date.now() };
  await succeeds(writeWhole(file, JSON.stringify([...readOutages(home).slice(-MOST_KEPT), last])));
}

/** A daemon that is killed cannot note the time, so it keeps touching the file while it has turns that this would cut. */
export function setHeartbeat(home: Home, isWorking: boolean): void {
  if (isWorking)
    heartbeat ??= setInterval(() => succeeds(utimes(fileIn(home), new Date(), new Date())), TOUCH_MS).unref();
  else {
    clearInterval(heartbeat);
    heartbeat = undefined;
  }
}
