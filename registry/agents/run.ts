import type { BackendEvent, Launch, Prompt, TurnEnd } from "../backends/contract.ts";
import { defaults } from "../config/defaults.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { redact } from "../secrets.ts";
import { duration } from "../text.ts";
import type { Agent } from "./agent.ts";
import { overDailyBudget, overOwnBudget } from "./budget.ts";
import { Clock } from "./clock.ts";
import { converse, type Requeue } from "./converse.ts";
import { returnToQueue } from "./endings.ts";
import type { Seat } from "./seat.ts";
import { Transcript } from "./transcript.ts";
import type { Ending, Turn } from "./turn.ts";
import { add, toSpent } from "./usage.ts";

/** How long a backend has to end a turn when asked, before its conversation is closed. */
const ABORT_MS = 3000;
const KEPT_VIOLATIONS = 100;

/** A turn while it runs: what it hears, how it is stopped, and the messages steered into it. */
export class Run {
  readonly transcript: Transcript;
  readonly clock: Clock;
  /** Set once the turn has been told to end. It decides the outcome, whatever the backend then reports. */
  stopped?: Ending;
  readonly #controller = new AbortController();
  readonly #lockWaits = new Set<string>();
  readonly #steering = new Set<Promise<unknown>>();
  #asking?: Seat;
  #overdue?: Timer;

  constructor(
    readonly agent: Agent,
    readonly turn: Turn,
    readonly launch: Launch,
  ) {
    const { config } = agent.fleet;
    this.transcript = new Transcript(turn.record.result, {
      store: (type, body) => agent.addFrame(turn, type, body),
      fail: (error) => this.#fail(error),
    });
    this.clock = new Clock({
      ranMs: turn.record.ranMs,
      timeoutMs: turn.record.timeout_ms ?? agent.record.spec.timeout_ms,
      stallMs: config.stall_ms ?? defaults.stall_ms,
      silenceMs: config.silence_ms ?? defaults.silence_ms,
      stall: () => {
        const { text, since } = this.transcript.activity;
        this.#guard(() => agent.notify(turn, "stalled", `has stalled: ${text} for ${duration(Date.now() - since)}`));
      },
      timeOut: (error) => this.stop({ outcome: "timed_out", error }),
    });
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Never rejects: success, failure and abort all end the same way. */
  async complete(): Promise<Ending | Requeue> {
    const ending = await converse(this).catch((error): Ending => {
      if (this.turn.record.phase === "queued" && !this.stopped) this.turn.falseStart = error;
      return { outcome: "failed", error: messageOf(error) };
    });
    this.clock.pause();
    this.transcript.endReply();
    this.turn.record.ranMs = this.clock.ranMs;
    return this.stopped ?? ending;
  }

  /** Sends one prompt and waits for the model to finish with it. */
  async ask(seat: Seat, prompt: Prompt): Promise<TurnEnd> {
    this.signal.throwIfAborted();
    this.transcript.answered = false;
    this.transcript.doing();
    this.#asking = seat;
    const end = await seat.conversation.prompt(prompt);
    this.#asking = undefined;
    clearTimeout(this.#overdue);
    await Promise.all(this.#steering);
    this.transcript.endReply();
    if (this.transcript.answered || end.outcome === "completed") this.agent.record.heard = true;
    return end;
  }

  /** Adds a waiting turn's message to this one. If the model is not listening, that turn stays in the queue. */
  async steer(turn: Turn, prompt: Prompt): Promise<void> {
    const seat = this.#asking;
    if (!seat || this.stopped) return;
    this.#guard(() => this.agent.takeFromQueue(turn));
    if (this.stopped) return;
    const { joined, record } = this.turn;
    joined.push(turn);
    const steering = seat.conversation
      .steer(prompt)
      .catch(() => false)
      .then((taken) => {
        if (!taken) {
          joined.splice(joined.indexOf(turn), 1);
          return returnToQueue(this.agent, turn, []);
        }
        turn.record.result = record.result;
        this.transcript.note("steer", { text: prompt.text });
      });
    this.#steering.add(steering);
    await steering;
  }

  stop(ending: Ending): void {
    if (this.stopped) return;
    this.stopped = ending;
    this.#controller.abort(new Error(ending.error));
    if (!this.#asking) return;
    this.#asking.conversation.abort();
    this.#overdue = setTimeout(() => this.agent.letGo(), ABORT_MS);
  }

  /** Stores a frame, and the result so far, which is what the turn shows if a crash cuts it. */
  record(type: string, body: object): void {
    this.transcript.note(type, body);
    this.#guard(() => this.agent.commit([], () => this.agent.fleet.store.turns.save(this.turn.record)));
  }

  hear(event: BackendEvent): void {
    if (event.type === "usage") this.#guard(() => this.#spend(event));
    else if (event.type !== "alive" && event.type !== "restart") this.transcript.event(event);
    this.clock.alive(this.transcript.inTool);
  }

  violation(text: string): void {
    const { violations } = this.turn.record.result;
    if (violations.length < KEPT_VIOLATIONS) violations.push(redact(text));
    this.record("violation", { text });
    this.clock.alive();
  }

  lock(event: { pattern: string; phase: "waiting" | "held" | "freed"; holder?: string }): void {
    this.transcript.note("lock", event);
    if (event.phase === "waiting") {
      this.#lockWaits.add(event.pattern);
      this.clock.pause();
      this.transcript.lockWait = `waiting for the lock ${event.pattern}, which ${event.holder} holds`;
      this.transcript.doing();
    } else if (this.#lockWaits.delete(event.pattern) && this.#lockWaits.size === 0) {
      this.clock.count();
      this.transcript.lockWait = undefined;
      this.transcript.doing();
    }
  }

  #spend(usage: Extract<BackendEvent, { type: "usage" }>): void {
    const { agent, turn } = this;
    const { fleet, record } = agent;
    const spent = toSpent(usage);
    record.spent = add(record.spent, spent);
    record.heard ||= this.transcript.answered;
    turn.record.result.spent = add(turn.record.result.spent, spent);
    agent.commit([], () => {
      fleet.store.spending.add(fleet.root, spent);
      fleet.store.turns.save(turn.record);
    });
    const own = overOwnBudget(record.spec.budget, record.spent);
    if (own) this.stop({ outcome: "over_budget", error: own });
    const daily = overDailyBudget(fleet);
    if (daily) for (const { run } of fleet.live.values()) run?.stop({ outcome: "over_budget", error: daily });
  }

  /** For writes made on a backend's or a timer's behalf, where an error has no caller to go to. */
  #guard(write: () => void): void {
    try {
      write();
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): void {
    if (!this.stopped) log(`${this.agent.record.name}: ${messageOf(error)}`);
    this.stop({ outcome: "failed", error: messageOf(error) });
  }
}
