import type { Call } from "../agents/call.ts";
import type { Fleet } from "../agents/fleet.ts";
import { hasEnded } from "../processes/ended.ts";
import type { Window } from "../schemas/caller.ts";
import type { Woken } from "../schemas/results.ts";
import type { Notice, TurnRecord } from "../store/records.ts";
import { isFor, markTold, take } from "../views/notices.ts";

/** While more may follow, notices are gathered until none has come for a moment, but no longer than the limit. */
const QUIET_MS = 1500;
const GATHER_MS = 6000;

/** The hook that waits for each window, by the window's host. */
const hooks = new Map<number, Call>();
/** The calls in progress that will report on these agents themselves; with no names, on any. */
const reporters = new Map<Call, string[]>();

/** News is for the window that started the work, even if its MCP server was restarted. Once it has gone, for any. */
function isForHost(host: number, window: Window): boolean {
  return window.host === host || (!hooks.has(window.host) && hasEnded(window.pid));
}

/** Marks an operation whose result reports on agents, so that no hook announces the same news first. */
export function reporting<Input extends { agent_id?: string; agent_ids?: string[] }, Result>(
  run: (call: Call, input: Input) => Promise<Result>,
): (call: Call, input: Input) => Promise<Result> {
  return async (call, input) => {
    reporters.set(call, input.agent_id ? [input.agent_id] : (input.agent_ids ?? []));
    try {
      return await run(call, input);
    } finally {
      reporters.delete(call);
      // Someone who has just cancelled a turn does not want to be woken by its end.
      if (input.agent_id && call.cancelled.aborted)
        markTold({ ...call, gone: new AbortController().signal }, [input.agent_id]);
      if (hooks.size) call.fleet.changes.announce();
    }
  };
}

function isBeingReported(fleet: Fleet, notice: Notice): boolean {
  return reporters
    .entries()
    .some(
      ([call, names]) => call.fleet === fleet && (!names.length || names.includes(notice.agent)) && isFor(call, notice),
    );
}

/** Waits for news of a window's agents. Gives none if it has nothing under way, or once a newer hook waits for it. */
export async function wake(call: Call): Promise<Woken> {
  if (call.fromAgent) return { notices: [] };
  const { fleet, gone } = call;
  const { host } = call.caller.window;
  const ours = (): Notice[] => fleet.store.notices.of(fleet.root).filter(({ window }) => isForHost(host, window));
  const free = (notice: Notice): boolean => !isBeingReported(fleet, notice);
  const dismissed = (): boolean => gone.aborted || hooks.get(host) !== call || hasEnded(host);
  const isOurs = ({ phase, window }: TurnRecord): boolean => phase !== "ended" && isForHost(host, window);
  /** One open turn is proof enough, so the others are searched only when it has ended. */
  let open: TurnRecord | undefined;
  const busy = (): boolean => {
    if (open && isOurs(open)) return true;
    const turns = fleet
      .busyIn()
      .values()
      .flatMap(({ queue }) => queue.all.flatMap((turn) => [turn, ...turn.joined]));
    open = turns.map(({ record }) => record).find(isOurs);
    return open !== undefined;
  };
  const over = (): boolean => dismissed() || (!busy() && ours().every(free));

  async function gather(): Promise<void> {
    const limit = AbortSignal.timeout(GATHER_MS);
    for (let more = true; more && !over(); ) {
      const newest = ours().at(-1)?.id ?? 0;
      const patience = AbortSignal.any([gone, limit, AbortSignal.timeout(QUIET_MS)]);
      await fleet.changes.until(() => over() || ours().some(({ id }) => id > newest), patience);
      more = !patience.aborted;
    }
  }

  hooks.set(host, call);
  fleet.changes.announce();
  try {
    for (;;) {
      await fleet.changes.until(() => over() || ours().some(free), gone);
      await gather();
      if (dismissed()) return { notices: [] };
      const notices = take(call, (notice) => isForHost(host, notice.window) && free(notice));
      // A call may have reported them in the meantime.
      if (notices.length || over()) return { notices: notices.sort(urgentFirst).map(({ text }) => text) };
    }
  } finally {
    if (hooks.get(host) === call) hooks.delete(host);
  }
}

function urgentFirst(a: Notice, b: Notice): number {
  const rank = ({ kind }: Notice): number => Number(kind === "finished") - Number(kind === "blocked");
  return rank(a) - rank(b);
}
