import type { Action, Gate } from "../gate/contract.ts";
import { messageOf } from "../refusal.ts";

export const TURN_ENDED = "The turn has ended.";

/** What a tool call would do. `harmless` needs no verdict, and undefined means that deleg8 cannot tell. */
export type CallEffect = Action | "harmless" | undefined;

/** The gate's verdict without its `done`, which `Admissions` keeps under the call's id. */
export type Admission = { allowed: false; reason: string } | { allowed: true; wrapper: string[] };

/** The calls that the gate has admitted and that have not ended. */
export class Admissions {
  readonly #open = new Map<string, () => Promise<string | undefined>>();
  readonly #ending = new Set<Promise<unknown>>();

  constructor(private readonly gate: Gate) {}

  /** Like `admit`, for a call that may be harmless or unknown. */
  async judge(id: string, tool: string, effect: CallEffect, signal: AbortSignal): Promise<Admission> {
    if (effect === "harmless") return { allowed: true, wrapper: [] };
    if (effect) return await this.admit(id, effect, signal);
    return {
      allowed: false,
      reason: this.gate.refuse(`deleg8 cannot tell what "${tool}" would do. Use another tool.`),
    };
  }

  async admit(id: string, action: Action, signal: AbortSignal): Promise<Admission> {
    // A program may ask twice about one call.
    await this.end(id);
    const verdict = await this.gate.admit(action, signal);
    if (!verdict.allowed) return verdict;
    this.#open.set(id, verdict.done);
    if (!signal.aborted) return { allowed: true, wrapper: verdict.wrapper };
    await this.end(id);
    return { allowed: false, reason: TURN_ENDED };
  }

  /** Frees the call's locks. Gives a note for the model, if there is one. */
  async end(id: string): Promise<string | undefined> {
    const note = this.#open.get(id)?.().catch(messageOf);
    if (!note) return undefined;
    this.#open.delete(id);
    this.#ending.add(note);
    return await note.finally(() => this.#ending.delete(note));
  }

  /** For a turn's end, since a cancelled call may never report its result. */
  async endAll(): Promise<void> {
    const ended = [...this.#open.keys()].map((id) => this.end(id));
    await Promise.all([...ended, ...this.#ending]);
  }
}
