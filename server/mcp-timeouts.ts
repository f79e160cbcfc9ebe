import type { ToolName } from "./catalog.ts";
import { catalog } from "./catalog.ts";
import type { CallOptions } from "./client/client.ts";
import type { Result } from "./protocol.ts";

/** MCP has one message for a user who cancels and for a client that has waited long enough. Only its reason differs. */
const TIMED_OUT = /time[sd]?[ _-]?out|deadline/i;

function isTimeout(reason: unknown): boolean {
  // With no reason given, the turn is kept: `stop` can still end it.
  return typeof reason !== "string" || TIMED_OUT.test(reason);
}

/** The calls that an MCP client gave up on while their turns go on, until it has been told of that. */
export class Timeouts {
  /** By the call's name and arguments. */
  readonly #untold = new Map<string, { id: string; notice: string }>();

  /** A call that repeats one of those joins it, so that its message does not run twice. */
  optionsFor(name: ToolName, input: Record<string, unknown>, cancelled: AbortSignal): CallOptions {
    if (catalog[name].effect !== "starts") return { signal: cancelled };
    const key = JSON.stringify([name, input]);
    const id = this.#untold.get(key)?.id ?? crypto.randomUUID();
    this.#untold.delete(key);
    const [cancel, leave] = [new AbortController(), new AbortController()];
    const giveUp = (): void => {
      const notice = `Your ${name} call for ${input.agent_id} timed out, which did not stop it. wait gives its result.`;
      const timedOut = isTimeout(cancelled.reason);
      if (timedOut) this.#untold.set(key, { id, notice });
      (timedOut ? leave : cancel).abort(cancelled.reason);
    };
    if (cancelled.aborted) giveUp();
    else cancelled.addEventListener("abort", giveUp);
    return { id, signal: cancel.signal, leave: leave.signal };
  }

  /** For a result that the client will read. */
  tell(result: Result): Result {
    const notices = [...this.#untold.values()].map(({ notice }) => notice);
    this.#untold.clear();
    return notices.length ? { ...result, notices: [...notices, ...(result.notices ?? [])] } : result;
  }
}
