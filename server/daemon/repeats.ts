import type { Call } from "../../registry/agents/call.ts";
import { Refusal } from "../../registry/refusal.ts";
import type { Operation } from "../operations.ts";
import type { Request, Result } from "../protocol.ts";

/** What is stored of a call, so that repeating it does nothing twice. */
interface Receipt {
  /** A hash of its operation and input. */
  request: string;
  /** The id by which its agents and turns know it. A caller's own id may be in use in another project too. */
  id: string;
  result?: Result;
}

/** The keys of the receipts whose calls are under way. */
const underWay = new Set<string>();

/** A turn that is held, or that its caller stopped waiting for, has its real result still to come. */
const isFinal = (call: Call, result: Result): boolean =>
  !call.progress || !(call.gone.aborted || (result.error && !result.outcome));

/** Runs a call, or gives the result that a call with its id has had. */
export async function once(
  call: Call,
  { operation, input, keep }: Request,
  effect: Operation["effect"],
  run: () => Promise<Result>,
): Promise<Result> {
  // An agent's turns are receipt enough for a call that is only tried again after a crash.
  if (effect === "reads" || (effect === "starts" && !keep)) return run();
  const { store, root } = call.fleet;
  const key = `${root}\n${call.id}`;
  while (underWay.has(key)) {
    call.progress = () => "waiting for an earlier call with this id";
    await call.supervisor.changes.until(() => !underWay.has(key), call.gone);
    if (call.gone.aborted)
      throw new Refusal("cancelled", "The call was cancelled. An earlier one with its id goes on.");
    call.progress = undefined;
  }

  const request = Bun.SHA256.hash(JSON.stringify([operation, input, call.turn]), "base64");
  const earlier = store.receipts.get<Receipt>(key);
  if (earlier && earlier.request !== request)
    throw new Refusal(
      "id_taken",
      `id: ${call.id} belongs to an earlier call with other input. Give this one an id of its own.`,
      call.id,
    );
  if (earlier?.result) return earlier.result;
  if (earlier && effect === "changes each time") {
    const cause = `This ${operation} was cut off. Look at the agent's status and files before trying again.`;
    throw new Refusal("interrupted", cause, undefined, "repair");
  }

  const receipt = earlier ?? { request, id: keep ? crypto.randomUUID() : call.id };
  call.id = receipt.id;
  // On a full disk, `stop` must still work. Only a caller that relies on its id is refused.
  if (keep) store.atomically(() => store.receipts.put(key, receipt));
  else store.ifRoom(() => store.receipts.put(key, receipt));
  underWay.add(key);
  try {
    const result = await run();
    if (isFinal(call, result)) store.ifRoom(() => store.receipts.put(key, { ...receipt, result }));
    return result;
  } catch (error) {
    // A refused call has done nothing, so its id is free for one that is put right.
    if (!earlier && error instanceof Refusal) store.ifRoom(() => store.receipts.delete(key));
    throw error;
  } finally {
    underWay.delete(key);
  }
}
