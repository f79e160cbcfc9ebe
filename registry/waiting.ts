import { LONGEST_TIMER_MS } from "./schemas/limits.ts";

/** The promise's result, unless `signal` fires first, in which case this rejects with the signal's reason. */
export function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** The promise's result, or nothing once `ms` have passed. No timer is left behind to wake the daemon. */
export async function atMost<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  const overdue = Promise.withResolvers<undefined>();
  using _timer = setTimeout(overdue.resolve, ms);
  return await Promise.race([promise, overdue.promise]);
}

export function succeeds(work: Promise<unknown>): Promise<boolean> {
  return work.then(() => true).catch(() => false);
}

/** If `work` fails, `undo` is done before the error goes on. */
export function orUndo<T>(work: Promise<T>, undo: () => unknown): Promise<T> {
  return work.catch((error) => Promise.try(undo).then(() => Promise.reject(error)));
}

/** Lets callers wait for a condition that is tested again whenever something has changed. */
export class Announcer {
  readonly #tests = new Set<() => void>();

  announce(): void {
    for (const test of this.#tests) test();
  }

  /** The first truthy result of `condition`, or nothing if `signal` fires first. */
  until<T>(condition: () => T | undefined | false, signal?: AbortSignal): Promise<T | undefined> {
    const { promise, resolve, reject } = Promise.withResolvers<T | undefined>();
    const test = (): void => {
      try {
        const result = condition();
        if (result || signal?.aborted) resolve(result || undefined);
      } catch (error) {
        reject(error);
      }
    };
    this.#tests.add(test);
    signal?.addEventListener("abort", test);
    test();
    return promise.finally(() => {
      this.#tests.delete(test);
      signal?.removeEventListener("abort", test);
    });
  }
}

/** A timer that holds one time at most, however far off. */
export class Alarm {
  #timer?: Timer;

  constructor(private readonly ring: () => void) {}

  /** `at` is in epoch milliseconds. It rings early rather than overflow, so `ring` must look at the time. */
  set(at: number | undefined): void {
    clearTimeout(this.#timer);
    if (at === undefined || at === Infinity) return;
    this.#timer = setTimeout(this.ring, Math.min(Math.max(at - Date.now(), 0), LONGEST_TIMER_MS));
  }
}
