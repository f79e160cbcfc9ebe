import type { Journal } from "../changes/journal.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import type { QueueServices } from "../turns/queue.ts";
import { readChanges } from "../turns/turn.ts";

const GATHER_MS = 100;

/** Adds what an agent's programs write between turns to its last turn's result. `lastTurn` gives its id while none runs. */
export function followLateWrites(
  journal: Journal,
  { store, changes }: QueueServices,
  lastTurn: () => number | undefined,
): void {
  let planned = false;
  const update = async (): Promise<void> => {
    planned = false;
    const id = lastTurn();
    const turn = id === undefined ? undefined : store.turns.byId(id);
    if (turn?.phase !== "ended" || turn.number !== journal.turn) return;
    await readChanges(journal, turn);
    store.turns.save(turn);
    changes.announce();
  };
  journal.onEdit = () => {
    if (!planned) setTimeout(() => update().catch((error) => log(messageOf(error))), GATHER_MS);
    planned = true;
  };
}
