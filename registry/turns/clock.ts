import { duration } from "../text.ts";
import { Alarm } from "../waiting.ts";

/** A tool call may be silent this many times longer than the model. */
const TOOL_PATIENCE = 5;

interface ClockSettings {
  /** Running time from earlier starts of the same turn. */
  ranMs: number;
  timeoutMs: number | undefined;
  stallMs: number;
  silenceMs: number;
  stall(): void;
  timeOut(why: string): void;
}

/**
 * Watches one turn for its timeout and for silence. Start-up does not count against the timeout, nor does a lock wait.
 * It does not go by the time of day, which jumps when the machine wakes from sleep.
 */
export class Clock {
  stalled = false;
  #ranMs: number;
  #countingSince?: number;
  #lastSignOfLife = performance.now();
  #paused = false;
  #inTool = false;
  readonly #alarm = new Alarm(() => this.#check());

  constructor(private readonly settings: ClockSettings) {
    this.#ranMs = settings.ranMs;
    this.#check();
  }

  get ranMs(): number {
    return this.#ranMs + (this.#countingSince === undefined ? 0 : performance.now() - this.#countingSince);
  }

  /** A sign of life. It is called for every piece of a reply, so it rarely touches the timer. */
  alive(inTool: boolean = this.#inTool): void {
    const sooner = this.stalled || (this.#inTool && !inTool);
    this.#lastSignOfLife = performance.now();
    this.#inTool = inTool;
    this.stalled = false;
    if (sooner) this.#check();
  }

  /** Counts running time from now on. */
  resume(): void {
    this.#paused = false;
    this.#countingSince ??= performance.now();
    this.alive();
    this.#check();
  }

  pause(): void {
    this.#ranMs = this.ranMs;
    this.#countingSince = undefined;
    this.#paused = true;
    this.stalled = false;
    this.#alarm.set(undefined);
  }

  #check(): void {
    if (this.#paused) return;
    const { timeoutMs, stallMs, silenceMs, stall, timeOut } = this.settings;
    const now = performance.now();
    const capped = timeoutMs !== undefined && this.#countingSince !== undefined;
    const endsAt = capped ? now + timeoutMs - this.ranMs : this.#lastSignOfLife + silenceMs;
    const stallsAt = this.#lastSignOfLife + stallMs * (this.#inTool ? TOOL_PATIENCE : 1);
    if (now >= endsAt) {
      this.pause();
      const why = capped
        ? `The turn ran past its timeout_ms of ${timeoutMs}`
        : `No sign of life for ${duration(silenceMs)}`;
      timeOut(`${why}.`);
      return;
    }
    if (now >= stallsAt && !this.stalled) {
      this.stalled = true;
      stall();
    }
    this.#alarm.set(Date.now() + Math.min(endsAt, this.stalled ? Infinity : stallsAt) - now);
  }
}
