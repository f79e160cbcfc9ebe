import type { Action, Gate } from "../../policy/contract.ts";
import { messageOf } from "../../refusal.ts";
import type { Turn } from "./turn.ts";

/** What a call would do, if that can be told. */
export type Reading = Action | "harmless" | undefined;

/** The calls that the gate has admitted and that have not ended. */
export class Admissions {
  readonly #open = new Map<string, () => Promise<string | undefined>>();
  #repairs: Promise<unknown> = Promise.resolve();

  constructor(private readonly gate: Gate) {}

  /** Gives the call's wrapper, or the reason why it is refused. */
  async admit(id: string, tool: string, reading: Reading, turn: Turn): Promise<string[] | string> {
    if (reading === "harmless") return [];
    if (!reading) return this.gate.refuse(`deleg8 cannot tell what "${tool}" would do. Use another tool.`);
    // A program may ask twice about one call, and the repairs after an earlier call must not undo this one.
    void this.end(id);
    await this.#repairs;
    const verdict = await this.gate.admit(reading, turn.signal);
    if (!verdict.allowed) return verdict.reason;
    this.#open.set(id, () => verdict.done());
    if (!turn.signal.aborted) return verdict.wrapper;
    await this.end(id);
    return "The turn has ended.";
  }

  /** Frees the call's locks and makes repairs. Gives a note for the model, if there is one. */
  async end(id: string): Promise<string | undefined> {
    const note = this.#open.get(id)?.();
    if (!note) return undefined;
    this.#open.delete(id);
    this.#repairs = Promise.allSettled([this.#repairs, note]).then(() => {});
    return await note.catch(messageOf);
  }

  /** For the end of a turn, since a cancelled call may never report. */
  async endAll(): Promise<void> {
    for (const id of [...this.#open.keys()]) void this.end(id);
    await this.#repairs;
  }
}
