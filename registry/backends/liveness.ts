import { cpus, loadavg } from "node:os";
import { inBackground } from "../background.ts";
import type { Child } from "../processes/start.ts";

const ASK_EVERY_MS = 3000;
const TIMEOUT_S = 15;
const LONGEST_TIMEOUT_S = 60;

/** On an overloaded machine a healthy process is slow too, and ending a shared one cuts every turn in it. */
function timeoutUnderLoad(): number {
  const [load = 0] = loadavg();
  return Math.min(TIMEOUT_S * (load / cpus().length), LONGEST_TIMEOUT_S);
}

/**
 * Finds a process that has frozen, and ends it, so that its agents resume in a new one. A silent model looks the same
 * from outside, so the process is asked something that it answers by itself. Nothing is asked while nobody waits.
 */
export class Liveness {
  /** Like the child's own `exited`, but it gives the true reason for a process that was ended here. */
  readonly exited: Promise<string>;
  #waiting = 0;
  #timer?: Timer;
  #asking?: Promise<boolean>;
  #frozen = false;
  #hasExited = false;

  /** `ping` sends a request that costs nothing. An error counts as an answer. It must settle when the process exits. */
  constructor(
    name: string,
    private readonly child: Child,
    private readonly ping: () => Promise<unknown>,
  ) {
    const frozen = `${name} froze and did not answer, so deleg8 ended it`;
    this.exited = child.exited.then((how) => {
      this.#hasExited = true;
      return this.#frozen ? frozen : how;
    });
  }

  /** Watches the process until `work`, such as a request or a whole turn, has settled. */
  during<T>(work: Promise<T>): Promise<T> {
    if (this.#waiting++ === 0) this.#timer = setInterval(() => inBackground(this.isResponsive()), ASK_EVERY_MS).unref();
    return work.finally(() => {
      if (--this.#waiting === 0) clearInterval(this.#timer);
    });
  }

  /** Asks now. If this gives false, the process has exited. */
  isResponsive(): Promise<boolean> {
    this.#asking ??= this.#ask().finally(() => (this.#asking = undefined));
    return this.#asking;
  }

  async #ask(): Promise<boolean> {
    let seconds = 0;
    // Ticks are counted, and not the clock, so that time in which the machine slept is not held against the process.
    using _ticks = setInterval(() => {
      if (this.#frozen || ++seconds < TIMEOUT_S || seconds < timeoutUnderLoad()) return;
      this.#frozen = true;
      inBackground(this.child.end());
    }, 1000).unref();
    await this.ping().catch(() => {});
    if (this.#frozen) await this.exited;
    return !this.#frozen && !this.#hasExited;
  }
}
