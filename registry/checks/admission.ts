import { availableParallelism } from "node:os";
import { inBackground } from "../background.ts";
import { loadsOf } from "../processes/load.ts";
import { unlessAborted } from "../waiting.ts";

// A check starts when those that are running leave a core free, and are not known to overload the machine later. Only
// their own load counts, so that other programs cannot keep them from starting.

/** How many cores a command keeps busy on average, and for how long. */
interface Cost {
  cores: number;
  ms: number;
}

export interface Entry {
  /** For a trial, which holds a scratch worktree and often the merge queue. */
  goesFirst?: boolean;
  /** It has to wait until other checks leave a core free. */
  onWait?(): void;
}

/** What a command that has not been measured is taken to need, until its load shows. */
const UNKNOWN: Cost = { cores: 1, ms: 200 };
/** A check that has run this long, and three times as long as usual, may spin for ever. It holds up no other. */
const RUNAWAY_MS = 600_000;
/** A full machine gets one check more, which works while another starts, ends or waits for the disk. */
const SLACK = 0.5;
/** Checks that want this many times the machine's cores overload it. */
export const OVERLOAD = 2;
const SAMPLE_MS = 50;
const MOST_REMEMBERED = 1000;

/** The place of one running check. Disposing of it lets the next one start. */
export class Place {
  /** The check's first process, once it has started. */
  pid?: number;
  /** The most cores that the other checks have wanted while it ran. */
  othersPeak = 0;
  readonly #since = performance.now();
  #recent = 0;
  #othersRecent = 0;
  readonly #sums = { samples: 0, own: 0 };

  constructor(
    private readonly expected: Cost,
    private readonly leave: (measured?: Cost) => void,
  ) {}

  /** The cores that it keeps busy at present, and those that it is expected to on average. */
  get load(): { now: number; usual: number } {
    const [age, { cores, ms }] = [performance.now() - this.#since, this.expected];
    if (age > Math.max(RUNAWAY_MS, 3 * ms)) return { now: 0, usual: 0 };
    const now = age < UNKNOWN.ms ? Math.max(this.#recent, cores) : this.#recent;
    return { now, usual: age < ms ? cores : now };
  }

  addSample(own: number, all: number): void {
    this.#recent = (this.#recent + own) / 2;
    this.#othersRecent = (this.#othersRecent + all - own) / 2;
    this.othersPeak = Math.max(this.othersPeak, this.#othersRecent);
    this.#sums.samples++;
    this.#sums.own += own;
  }

  [Symbol.dispose](): void {
    const { samples, own } = this.#sums;
    this.leave(samples > 0 ? { cores: own / samples, ms: performance.now() - this.#since } : undefined);
  }
}

/** The checks of all projects, first come, first served, but for those that go first. */
export class Admission {
  readonly #running = new Set<Place>();
  readonly #waiting = new Map<() => void, { goesFirst: boolean }>();
  readonly #costs = new Map<string, Cost>();
  #isSampling = false;

  constructor(readonly cores: number) {}

  /** Waits for a place. Checks with the same `key` are expected to cost the same. */
  async enter(key: string, signal: AbortSignal, { goesFirst = false, onWait }: Entry = {}): Promise<Place> {
    const { promise, resolve } = Promise.withResolvers<Place>();
    const start = (): void => resolve(this.#newPlace(key));
    this.#waiting.set(start, { goesFirst });
    this.#admit();
    if (this.#waiting.has(start)) onWait?.();
    inBackground(this.#sample());
    return unlessAborted(promise, signal).catch(async (error) => {
      if (!this.#waiting.delete(start)) (await promise)[Symbol.dispose]();
      throw error;
    });
  }

  #newPlace(key: string): Place {
    const place = new Place(this.#costs.get(key) ?? UNKNOWN, (measured) => {
      if (this.#costs.size >= MOST_REMEMBERED) this.#costs.clear();
      if (measured) this.#costs.set(key, measured);
      this.#running.delete(place);
      this.#admit();
    });
    this.#running.add(place);
    return place;
  }

  #total(kind: keyof Place["load"]): number {
    return this.#running.values().reduce((sum, { load }) => sum + load[kind], 0);
  }

  #admit(): void {
    for (const [start] of [...this.#waiting].sort(([, a], [, b]) => Number(b.goesFirst) - Number(a.goesFirst))) {
      if (this.#total("now") >= this.cores + SLACK || this.#total("usual") >= OVERLOAD * this.cores) return;
      this.#waiting.delete(start);
      start();
    }
  }

  /** Runs while there are several checks, and for a tenth of the time at most. */
  async #sample(): Promise<void> {
    if (this.#isSampling) return;
    this.#isSampling = true;
    for (let took = 0; this.#running.size + this.#waiting.size > 1; ) {
      await Bun.sleep(Math.max(SAMPLE_MS, 10 * took));
      const [places, since] = [[...this.#running].filter(({ pid }) => pid), process.cpuUsage()];
      // If the processes cannot be listed, checks start as if they were asleep.
      const loads = await loadsOf(places.map(({ pid = 0 }) => pid)).catch(() => new Map<number, number>());
      const all = loads.values().reduce((sum, load) => sum + load, 0);
      for (const place of places) place.addSample(loads.get(place.pid ?? 0) ?? 0, all);
      const { user, system } = process.cpuUsage(since);
      took = (user + system) / 1000;
      this.#admit();
    }
    this.#isSampling = false;
  }
}

export const admission: Admission = new Admission(availableParallelism());
