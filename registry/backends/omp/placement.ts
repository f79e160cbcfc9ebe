import type { Launch } from "../contract.ts";
import { SPARE_MS } from "../pool.ts";
import { hasSharedHost, loneSeat, type Seat, sharedSeat } from "./seats.ts";

/** Long enough for a wave that ends together to leave one spare, not one for each agent. */
const SETTLE_MS = 100;

/** A seat that no conversation has yet. */
interface Blank {
  cwd: string;
  lone: boolean;
  seat: Promise<Seat>;
  /** If its own process is still starting, stops that. */
  giveUp: AbortController;
}

/**
 * Decides where the agents of one launch key run. One that is alone gets `omp --mode rpc`, and the others share
 * `omp acp`. A seat of the kind that the next agent would get is kept ready for a while.
 */
export class Placement {
  readonly #launch: Launch;
  readonly #onUnused: () => void;
  readonly #seats = new Set<Seat>();
  /** Agents that hold a seat or wait for one. */
  #agents = 0;
  #askers = 0;
  #newest?: Blank;
  #spare?: Blank;
  #settling?: Timer;
  #expiry?: Timer;

  constructor(launch: Launch, onUnused: () => void) {
    this.#launch = launch;
    this.#onUnused = onUnused;
  }

  /** `waited` says that the seat was made ahead. A seat is given back with `leave`. */
  async take(cwd: string): Promise<{ seat: Seat; waited: boolean }> {
    clearTimeout(this.#settling);
    // A wave is ready sooner, and in far less memory, if its first agent does not start a process of its own.
    if (this.#agents > 0) this.#newest?.giveUp.abort();
    // omp cannot move a process to another folder, so in a new one a warm shared process beats a cold start.
    const lone = this.#agents === 0 && (this.#newest?.cwd === cwd || !hasSharedHost(this.#launch));
    const spare = this.#spare?.cwd === cwd && (this.#spare.lone ? this.#agents === 0 : !lone) ? this.#spare : undefined;
    if (spare) this.#spare = undefined;
    else this.#dropSpare();
    const blank = spare ?? this.#make(cwd, lone);
    this.#newest = blank;
    this.#agents++;
    try {
      const seat = await blank.seat.catch((error) => {
        if (blank.lone && blank.giveUp.signal.aborted) return sharedSeat(this.#launch, cwd);
        throw error;
      });
      this.#seats.add(seat);
      return { seat, waited: spare !== undefined };
    } catch (error) {
      this.#agents--;
      this.#expireLater();
      throw error;
    }
  }

  leave(seat: Seat): Promise<void> {
    this.#seats.delete(seat);
    this.#agents--;
    this.#expireLater();
    return seat.vacate();
  }

  /** Says that another agent may well come soon. It is hoped to work in the folder of the last one. */
  expectAnother(): void {
    const prepare = (): void => void (this.#newest && this.#prepare(this.#newest.cwd, this.#agents === 0));
    clearTimeout(this.#settling);
    if (this.#agents > 0 && !hasSharedHost(this.#launch)) prepare();
    else this.#settling = setTimeout(prepare, SETTLE_MS).unref();
  }

  /** Puts a question that concerns no conversation to any seat. One that is made for it serves the next agent. */
  async ask<Answer>(cwd: string, question: (seat: Seat) => Promise<Answer>): Promise<Answer> {
    const answer = async (): Promise<Answer> => {
      const [held] = this.#seats;
      // Several that ask at once, or while an agent starts, are the front of a wave.
      const lone = this.#agents === 0 && this.#askers === 1;
      const spare = lone || !this.#spare?.lone ? this.#spare : undefined;
      return question(held ?? (await (spare ?? this.#prepare(cwd, lone)).seat));
    };
    this.#askers++;
    // The seat is only borrowed, so it may be ended meanwhile.
    return answer()
      .catch(answer)
      .finally(() => this.#askers--);
  }

  #prepare(cwd: string, lone: boolean): Blank {
    this.#expireLater();
    if (this.#spare?.cwd === cwd && this.#spare.lone === lone) return this.#spare;
    this.#dropSpare();
    const spare = this.#make(cwd, lone);
    this.#spare = spare;
    const forget = (): void => {
      if (this.#spare === spare) this.#dropSpare();
    };
    spare.seat.then(({ host }) => host.exited).then(forget, forget);
    return spare;
  }

  #make(cwd: string, lone: boolean): Blank {
    const giveUp = new AbortController();
    const seat = lone ? loneSeat(this.#launch, cwd, giveUp.signal) : sharedSeat(this.#launch, cwd);
    return { cwd, lone, seat, giveUp };
  }

  #dropSpare(): void {
    this.#spare?.giveUp.abort();
    this.#spare?.seat.then((seat) => seat.vacate()).catch(() => {});
    this.#spare = undefined;
  }

  #expireLater(): void {
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => {
      this.#dropSpare();
      if (this.#agents === 0) this.#onUnused();
    }, SPARE_MS).unref();
  }
}
