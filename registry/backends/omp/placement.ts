import type { Launch } from "../contract.ts";
import { SPARE_MS } from "../pool.ts";
import { hasSharedHost, loneSeat, type Seat, sharedSeat } from "./seats.ts";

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
  #newest?: Blank;
  #spare?: Blank;
  #expiry?: Timer;

  constructor(launch: Launch, onUnused: () => void) {
    this.#launch = launch;
    this.#onUnused = onUnused;
  }

  /** `waited` says that the seat was made ahead. A seat is given back with `leave`. */
  async take(cwd: string): Promise<{ seat: Seat; waited: boolean }> {
    // A wave is ready sooner, and in far less memory, if its first agent does not start a process of its own.
    if (this.#agents > 0) this.#newest?.giveUp.abort();
    const spare = this.#fits(cwd) ? this.#spare : undefined;
    if (spare) this.#spare = undefined;
    else this.#dropSpare();
    // omp cannot move a running process to another folder, so there a warm shared one beats a cold start.
    const blank = spare ?? this.#make(cwd, this.#agents === 0 && !hasSharedHost(this.#launch));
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

  /** Gets a seat ready for the next agent, in the hope that it works in `cwd`. */
  prepare(cwd: string): Promise<Seat> {
    this.#expireLater();
    if (this.#spare && this.#fits(cwd)) return this.#spare.seat;
    this.#dropSpare();
    const spare = this.#make(cwd, this.#agents === 0);
    this.#spare = spare;
    const forget = (): void => {
      if (this.#spare === spare) this.#dropSpare();
    };
    spare.seat.then(({ host }) => host.exited).then(forget, forget);
    return spare.seat;
  }

  /** Puts a question that concerns no conversation to any seat. */
  async ask<Answer>(cwd: string, question: (seat: Seat) => Promise<Answer>): Promise<Answer> {
    const answer = async (): Promise<Answer> => {
      const [held] = this.#seats;
      return question(held ?? (await (this.#spare?.seat ?? this.prepare(cwd))));
    };
    // The seat is only borrowed, so it may have been ended meanwhile.
    return answer().catch(answer);
  }

  #fits(cwd: string): boolean {
    return this.#spare?.cwd === cwd && this.#spare.lone === (this.#agents === 0);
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
