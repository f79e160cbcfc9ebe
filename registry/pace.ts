import { setImmediate } from "node:timers/promises";

const LONGEST_STRETCH_MS = 4;
const AT_ONCE = 16;
const queues = new Map<string, Promise<unknown>>();
const underWay = new Map<string, Promise<unknown>>();

/** Runs the tasks that have one name one at a time, in order. */
export function serially<T>(name: string, task: () => Promise<T>): Promise<T> {
  const result = (queues.get(name) ?? Promise.resolve()).then(task);
  const forget = (): unknown => queues.get(name) === last && queues.delete(name);
  const last: Promise<unknown> = result.then(forget, forget);
  queues.set(name, last);
  return result;
}

/** Runs a task, or joins the one of that name that is under way. A hundred agents that start together ask git once. */
export function joinOrRun<T>(name: string, task: () => Promise<T>): Promise<T> {
  return underWay.getOrInsertComputed(name, () => task().finally(() => underWay.delete(name))) as Promise<T>;
}

/** Resumes one caller in each round of the event loop, so that a hundred agents woken together hold up no call. */
export function yieldToEventLoop(): Promise<void> {
  return serially("event loop", setImmediate<void>);
}

/** A loop over many files that lets the daemon's other work through. A sync `lstat` costs a tenth of an async one. */
export async function paced<T>(items: Iterable<T>, visit: (item: T) => unknown): Promise<void> {
  let since = performance.now();
  for (const item of items) {
    const visited = visit(item);
    if (visited instanceof Promise) await visited;
    if (performance.now() - since < LONGEST_STRETCH_MS) continue;
    await setImmediate();
    since = performance.now();
  }
}

export async function inParallel<T>(items: T[], task: (item: T) => Promise<unknown>): Promise<void> {
  const queue = items.values();
  const work = async (): Promise<void> => {
    for (const item of queue) await task(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
}
