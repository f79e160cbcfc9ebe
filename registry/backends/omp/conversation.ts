import { messageOf, Refusal } from "../../refusal.ts";
import { Admissions } from "../admissions.ts";
import type { BackendEvent, Choice, Conversation, Opening, Prompt, TurnEnd } from "../contract.ts";
import { failure, ModelUnavailable } from "../failures.ts";
import { SPARE_MS } from "../pool.ts";
import type { Input, Occupant, Output } from "./line.ts";
import type { Placement } from "./placement.ts";
import { type Chosen, type Orders, PROBE } from "./protocol.ts";
import type { Seat } from "./seats.ts";

export class OmpConversation implements Conversation {
  session = "";
  model: string | undefined;
  readonly pid: number;
  readonly lost: Promise<string>;
  readonly #placement: Placement;
  readonly #seat: Seat;
  readonly #opening: Opening;
  readonly #lost = Promise.withResolvers<string>();
  readonly #admissions: Admissions;
  readonly #leaving = new AbortController();
  #proved = false;
  #hadTurn = false;
  #lastUsed = Date.now();
  #endTurn?: (end: TurnEnd) => void;
  #left?: Promise<void>;

  static async open(placement: Placement, opening: Opening): Promise<Conversation> {
    const { seat, waited } = await placement.take(opening.cwd);
    const conversation = new OmpConversation(placement, seat, opening);
    try {
      const { from, model, effort } = opening;
      const claimed = await conversation.#order("claim", { from, model, effort, waited });
      conversation.#adopt(claimed);
      conversation.session = claimed.session;
      if (conversation.#proved) return conversation;
      throw new Refusal("omp's tools do not pass deleg8's gate, so nothing was run. Run `deleg8 doctor`.");
    } catch (error) {
      await conversation.#leave();
      throw error;
    }
  }

  private constructor(placement: Placement, seat: Seat, opening: Opening) {
    this.#placement = placement;
    this.#seat = seat;
    this.#opening = opening;
    this.#admissions = new Admissions(opening.gate);
    this.pid = seat.host.pid;
    this.lost = this.#lost.promise;
    seat.host.line.occupants.set(seat.id, this.#occupant());
  }

  async prompt(prompt: Prompt): Promise<TurnEnd> {
    if (this.#left) return { outcome: "interrupted", error: this.#seat.host.line.gone ?? "omp was closed" };
    const { promise, resolve } = Promise.withResolvers<TurnEnd>();
    this.#endTurn = resolve;
    this.#order("prompt", prompt).then(
      (end) => resolve(end.outcome === "failed" ? failure(end.error, end.status, end.resetsAt) : end),
      (error) => resolve(failure(messageOf(error))),
    );
    const end = await promise;
    this.#endTurn = undefined;
    // Not sooner, or the spare's start would slow the first reply.
    if (!this.#hadTurn && !this.#left) this.#placement.expectAnother();
    this.#lastUsed = Date.now();
    this.#hadTurn = true;
    return end;
  }

  async steer(prompt: Prompt): Promise<boolean> {
    return this.#endTurn !== undefined && (await this.#order("steer", prompt).catch(() => false));
  }

  abort(): void {
    // If this fails the process has ended, which ends the turn too.
    if (this.#endTurn) this.#order("abort", undefined).catch(() => {});
  }

  async choose(choice: Choice): Promise<void> {
    this.#adopt(await this.#order("choose", choice));
  }

  async close(): Promise<void> {
    if (this.#left) return this.#left;
    this.abort();
    this.#endTurn?.({ outcome: "aborted" });
    await this.#leave();
    if (Date.now() - this.#lastUsed < SPARE_MS) this.#placement.expectAnother();
  }

  #leave(): Promise<void> {
    this.#left ??= (async () => {
      this.#leaving.abort();
      this.#seat.host.line.occupants.delete(this.#seat.id);
      await this.#placement.leave(this.#seat);
      await this.#admissions.endAll();
    })();
    return this.#left;
  }

  #order<Name extends keyof Orders>(name: Name, input: Input<Name>): Promise<Output<Name>> {
    return this.#seat.host.line.order(this.#seat.id, name, input);
  }

  #adopt(chosen: Chosen): void {
    if ("unavailable" in chosen) throw new ModelUnavailable(chosen.unavailable);
    this.model = chosen.model;
  }

  #occupant(): Occupant {
    return {
      admit: ({ ticket, action }, signal) =>
        this.#admissions.admit(ticket, action, AbortSignal.any([signal, this.#leaving.signal])),
      done: (ticket) => this.#admissions.end(ticket),
      tool: ({ name, input }) => this.#opening.callTool(name, input),
      refuse: async (reason) => {
        if (this.#proved) return this.#opening.gate.refuse(reason);
        this.#proved = reason.includes(PROBE);
        return reason;
      },
      emit: (event: BackendEvent) => {
        if (this.#endTurn) this.#opening.emit(event);
      },
      lost: (reason) => {
        this.#lost.resolve(reason);
        this.#endTurn?.({ outcome: "interrupted", error: reason });
        void this.#leave();
      },
    };
  }
}
