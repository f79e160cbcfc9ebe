import { utimes } from "node:fs/promises";
import { lstat, readText, writeWhole } from "../files.ts";
import { type Home, inState } from "../schemas/home.ts";
import { parseJson } from "../text.ts";
import { succeeds } from "../waiting.ts";

const TOUCH_MS = 1000;
const MOST_KEPT = 500;

const fileIn = (home: Home): string => inState(home, "outages.json");

/** The times in which no daemon ran, oldest first. */
export function readOutages(home: Home): { from: number; to: number }[] {
  const outages = parseJson(readText(fileIn(home)));
  return Array.isArray(outages) ? outages : [];
}

/** Called as a daemon starts. One that is killed cannot note the time, so each keeps touching the file. */
export async function trackOutages(home: Home): Promise<void> {
  const file = fileIn(home);
  const last = { from: Math.round(lstat(file)?.mtimeMs ?? 0), to: Date.now() };
  await succeeds(writeWhole(file, JSON.stringify([...readOutages(home).slice(-MOST_KEPT), last])));
  setInterval(() => succeeds(utimes(file, new Date(), new Date())), TOUCH_MS).unref();
}
