import { type FSWatcher, mkdirSync, rmSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { atMost } from "../waiting.ts";

/** The kernel drops events past 16,384 unread ones, from all watchers together, and Bun does not say so. */
const FLOOD = 4000;
/** Bun drops an event that follows a like one within a millisecond, so a name stays suspect for a while. */
const LINGER_MS = 20;
const FENCE_LIMIT_MS = 1000;
const MOST_WATCHERS = 16_000;

let events = 0;
let watchers = 0;

/** Says which names in some folders may have changed, so that a large tree need not be read for each command. */
export class Hints {
  readonly #watched = new Map<string, FSWatcher>();
  /** For each folder, when each name was last heard of. */
  readonly #heard = new Map<string, Map<string, number>>();
  readonly #fences: string;
  #passed: ((name: string) => void) | undefined;
  #eventsSeen = events;

  /** `fences` is a private folder. */
  constructor(fences: string) {
    this.#fences = fences;
    mkdirSync(fences, { recursive: true, mode: 0o700 });
    this.watch(fences);
  }

  watches(folder: string): boolean {
    return this.#watched.has(folder);
  }

  watch(folder: string): void {
    if (this.#watched.has(folder) || watchers >= MOST_WATCHERS) return;
    try {
      const watcher = watch(folder, { persistent: false }, (_, name) => {
        if (folder === this.#fences) return this.#passed?.(name ?? "");
        events += name ? 1 : FLOOD;
        if (!name || events - this.#eventsSeen > FLOOD) return;
        this.#heard.getOrInsertComputed(folder, () => new Map()).set(name, performance.now());
      });
      this.#watched.set(
        folder,
        watcher.on("error", () => this.unwatch(folder)),
      );
      watchers++;
    } catch {
      // The folder is gone or the user's watches are used up. An unwatched folder is read each time.
    }
  }

  unwatch(folder: string): void {
    this.#watched.get(folder)?.close();
    if (this.#watched.delete(folder)) watchers--;
  }

  close(): void {
    for (const folder of this.#watched.keys()) this.unwatch(folder);
  }

  /** The names heard of since the last call, by folder, or nothing if some may have been missed. */
  async take(): Promise<Map<string, string[]> | undefined> {
    // Events are read in order, but a batch of them is handed to the watchers in any order: hence two fences.
    const complete = (await this.#fence()) && (await this.#fence()) && events - this.#eventsSeen < FLOOD;
    this.#eventsSeen = events;
    const suspects = new Map([...this.#heard].map(([folder, names]) => [folder, [...names.keys()]]));
    const settled = performance.now() - LINGER_MS;
    for (const [folder, names] of this.#heard) {
      for (const [name, time] of names) if (time < settled) names.delete(name);
      if (names.size === 0) this.#heard.delete(folder);
    }
    return complete ? suspects : undefined;
  }

  async #fence(): Promise<boolean> {
    if (!this.watches(this.#fences)) return false;
    const fence = crypto.randomUUID();
    const { promise, resolve } = Promise.withResolvers<boolean>();
    this.#passed = (name) => name === fence && resolve(true);
    writeFileSync(join(this.#fences, fence), "");
    rmSync(join(this.#fences, fence));
    return (await atMost(FENCE_LIMIT_MS, promise)) ?? false;
  }
}
