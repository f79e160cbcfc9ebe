import { messageOf } from "../../../registry/refusal.ts";
import type { Overview } from "../../../registry/schemas/results.ts";
import { call, NoDaemon } from "./api.ts";
import { byId, fill } from "./dom.ts";
import { loadTimeline } from "./timeline.ts";

const MOST_AGENTS = 1000;
const RETRY_MS = 1000;

function showTrouble(error?: unknown): void {
  byId("trouble").hidden = !error;
  byId("restart").hidden = !(error instanceof NoDaemon);
  if (error) fill(byId("trouble-text"), messageOf(error));
}

const startDaemon = (): Promise<unknown> => call("attend", {}).catch(showTrouble);

/** The next overview is asked for only once the last is drawn, so nothing piles up behind a slow page. */
async function poll(show: (view: Overview, isFirst: boolean) => void, hidden: AbortSignal): Promise<void> {
  // The daemon leaves when nobody needs it.
  await startDaemon();
  for (let seen: string | undefined; !hidden.aborted; ) {
    try {
      const view: Overview = await call("overview", { seen, most: MOST_AGENTS }, hidden);
      await loadTimeline();
      showTrouble();
      show(view, !seen);
      seen = view.version;
    } catch (error) {
      if (hidden.aborted) return;
      showTrouble(error);
      seen = undefined;
      await new Promise((done) => setTimeout(done, RETRY_MS));
    }
  }
}

/** A browser gives one server only six connections, so a tab that is out of sight holds none. */
export function stayCurrent(show: (view: Overview, isFirst: boolean) => void): void {
  let hidden = new AbortController();
  const follow = (): void => {
    hidden.abort();
    hidden = new AbortController();
    if (!document.hidden) void poll(show, hidden.signal);
  };
  document.addEventListener("visibilitychange", follow);
  byId("restart").onclick = follow;
  follow();
}
