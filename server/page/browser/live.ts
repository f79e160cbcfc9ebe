import { computed, effect, signal } from "@preact/signals";
import { messageOf } from "../../../registry/refusal.ts";
import { call, isDaemonAway, pause } from "./api.ts";
import { applyOverview, chosenAgent } from "./fleet-state.ts";

/** Keeps the page current, and knows when it is not. */

const MOST_AGENTS = 1000;
const RETRY_MS = 1000;
const TICK_MS = 1000;
const SILENT_MS = 5000;

const visible = signal(!document.hidden);
const failure = signal<unknown>();
const silent = signal(false);
/** Why the daemon could not be started. */
export const startFailure = signal("");
/** The last time at which the daemon answered. All running times go by it, so they stand still while it is away. */
export const now = signal(Date.now());

export const trouble = computed(() => {
  if (failure.value) return { text: messageOf(failure.value), canStart: isDaemonAway(failure.value) };
  return silent.value ? { text: "The daemon does not answer.", canStart: false } : undefined;
});

/** From this call on, `deleg8 ui` also starts the daemon again after a crash. */
export async function startDaemon(): Promise<void> {
  startFailure.value = "";
  await call("attend", {}, { id: crypto.randomUUID() }).catch((error) => {
    startFailure.value = messageOf(error);
  });
}

/** Runs `work` again and again until `signal` fires. Each round waits for the last, so nothing piles up. */
export async function repeat(signal: AbortSignal, ms: number, work: () => Promise<void>): Promise<void> {
  while (!signal.aborted) {
    await work().catch(() => {});
    await pause(ms);
  }
}

let newestEvent = 0;

async function followFleet(signal: AbortSignal): Promise<void> {
  try {
    for (let seen: string | undefined; ; ) {
      const view = await call("overview", { seen, most: MOST_AGENTS, whole: true }, { signal });
      const { moments: events } = await call("timeline", { since: newestEvent }, { signal });
      newestEvent = events.at(-1)?.at ?? newestEvent;
      applyOverview(view, events);
      seen = view.version;
      if (failure.peek()) void startDaemon();
      failure.value = undefined;
    }
  } catch (error) {
    if (!signal.aborted) failure.value = error;
  }
}

/** A call that waits for a change cannot tell a quiet daemon from a frozen one. */
async function ping(signal: AbortSignal): Promise<void> {
  const alarm = setTimeout(() => {
    silent.value = true;
  }, SILENT_MS);
  await call("attend", {}, { signal }).finally(() => clearTimeout(alarm));
  silent.value = false;
  now.value = Date.now();
}

/** A browser gives one server only six connections, so a tab that is out of sight holds none. */
export function whileVisible(start: (signal: AbortSignal) => void): () => void {
  return effect(() => {
    if (!visible.value) return;
    const over = new AbortController();
    start(over.signal);
    return () => over.abort();
  });
}

export function stayCurrent(): void {
  document.addEventListener("visibilitychange", () => {
    visible.value = !document.hidden;
  });
  whileVisible((signal) => {
    void repeat(signal, TICK_MS, () => ping(signal));
    // The daemon leaves when nobody needs it.
    void startDaemon().then(() => repeat(signal, RETRY_MS, () => followFleet(signal)));
  });
  const followed = computed(() => (chosenAgent.value?.row.value.removed ? undefined : chosenAgent.value));
  whileVisible((signal) => {
    const agent = followed.value;
    if (agent) void repeat(signal, RETRY_MS, () => agent.follow(signal));
  });
}
