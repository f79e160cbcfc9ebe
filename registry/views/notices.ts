import type { Call } from "../agents/call.ts";
import { hasEnded } from "../processes/ended.ts";
import type { Notice } from "../store/records.ts";

const SHOWN = 20;

/** The client that it was meant for has ended. */
export function isOrphan({ window }: Notice): boolean {
  return hasEnded(window.pid);
}

/** A notice is for the window that started the work or, once that has gone, for whoever asks. */
export function isFor({ caller, fromAgent }: Call, notice: Notice): boolean {
  return !fromAgent && (notice.window.pid === caller.window.pid || isOrphan(notice));
}

/** Takes notices to mention, each only once. None is taken for a caller that has left. */
export function take({ fleet, gone, fromAgent }: Call, wanted: (notice: Notice) => boolean): Notice[] {
  const notices = gone.aborted || fromAgent ? [] : fleet.store.notices.of(fleet.root).filter(wanted);
  fleet.store.ifRoom(() => fleet.store.notices.markMentioned(notices));
  return notices;
}

/** The call's result covers these agents, so the caller needs no notice of them. */
export function markTold(call: Call, names: string[]): void {
  if (call.gone.aborted) return;
  const { store, root } = call.fleet;
  const covered = new Set(names);
  const told = store.notices
    .unreported(root)
    .filter((notice) => covered.has(notice.agent) && notice.kind !== "removed" && isFor(call, notice));
  store.ifRoom(() => store.notices.delete(told));
}

export function inBrief(notices: Notice[]): string[] {
  const more = notices.length > SHOWN ? [`and ${notices.length - SHOWN} more; see list`] : [];
  return [...notices.slice(0, SHOWN).map(({ text }) => text), ...more];
}
