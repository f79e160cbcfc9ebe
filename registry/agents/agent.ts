import type { Launch } from "../backends/contract.ts";
import { defaults } from "../config/defaults.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import { unseal } from "../secrets.ts";
import type { AgentRecord, Notice, TurnRecord } from "../store/records.ts";
import { Alarm } from "../waiting.ts";
import type { Workspace } from "../workspace/contract.ts";
import { requirePriced } from "./budget.ts";
import type { Fleet } from "./fleet.ts";
import { type LifeEvent, transition } from "./lifecycle.ts";
import { fallBack, mayFallBack } from "./models.ts";
import { plain } from "./prompts.ts";
import type { Run } from "./run.ts";
import { Seat } from "./seat.ts";
import { byPriority, type Turn } from "./turn.ts";

/** Why a queued agent has not started. It is `stuck` if only a caller can change that. */
export interface Hold {
  why: string;
  stuck?: boolean;
  until?: number;
}

/** An agent's stored record, with what exists only in memory: its waiting turns, its running one and its process. */
export class Agent {
  readonly queue: Turn[] = [];
  run?: Run;
  seat?: Seat;
  hold?: Hold;
  /** That the fallback model took over outside a turn, for the next result to say. */
  fallback?: string;
  /** A turn whose end could not be stored, as on a full disk. */
  unsaved?: TurnRecord;
  removed = false;
  #chores = 0;
  #lastChore: Promise<unknown> = Promise.resolve();
  #closing: Promise<void> = Promise.resolve();
  #workspace?: { env: Env; workspace: Workspace };
  readonly #idle = new Alarm(() => void this.chore(() => this.release()));

  constructor(
    readonly fleet: Fleet,
    readonly record: AgentRecord,
  ) {}

  /** Nothing of it is in memory alone, so this object can be dropped. */
  get dormant(): boolean {
    return !this.run && !this.seat && !this.unsaved && !this.occupied && this.queue.length === 0;
  }

  get occupied(): boolean {
    return this.#chores > 0;
  }

  workspace(env: Env): Workspace {
    if (this.#workspace?.env !== env)
      this.#workspace = { env, workspace: this.fleet.workspace(this.record.spec.place, env) };
    return this.#workspace.workspace;
  }

  /** Stores the record as `events` leave it, together with `writes`. If that fails, the state has not changed. */
  commit(events: LifeEvent[], writes?: () => void): void {
    const { record, fleet } = this;
    const state = events.reduce(transition, record.state);
    const since = events.some((event) => event !== "message") || state !== record.state ? Date.now() : record.since;
    fleet.store.atomically(() => {
      fleet.store.agents.save({ ...record, state, since });
      writes?.();
    });
    Object.assign(record, { state, since });
  }

  /** Tells the fleet of a change that has been stored. */
  changed(): void {
    const resting = this.seat && !this.run && !this.removed;
    this.#idle.set(resting ? this.record.since + (this.fleet.config.release_ms ?? defaults.release_ms) : undefined);
    this.fleet.review(this);
  }

  /** Accepts a message. The caller then calls `changed`, which may start it. */
  enqueue(fields: Omit<TurnRecord, "id">, launch: Launch): Turn {
    const turn: Turn = { record: { ...fields, id: 0 }, launch, joined: [] };
    this.commit(["message"], () => {
      turn.record = this.fleet.store.turns.add(fields);
    });
    this.queue.push(turn);
    if (fields.urgent) this.queue.sort(byPriority);
    return turn;
  }

  markDelivered(turn: Turn): void {
    this.commit([], () => this.fleet.store.turns.save({ ...turn.record, phase: "delivered", prompt: plain("") }));
    turn.record.phase = "delivered";
    if (turn === this.run?.turn) turn.record.prompt = plain("");
    this.fleet.changes.announce();
  }

  takeFromQueue(turn: Turn): void {
    this.markDelivered(turn);
    this.queue.splice(this.queue.indexOf(turn), 1);
  }

  returnToQueue(turn: Turn): void {
    turn.record.phase = "queued";
    this.queue.push(turn);
    this.queue.sort(byPriority);
    this.commit([], () => this.fleet.store.turns.save(turn.record));
  }

  addFrame(turn: Turn, type: string, body: object): number {
    const { store, frames } = this.fleet;
    const size = store.atomically(() => store.frames.append(this.record.key, turn.record.number ?? 0, type, body));
    frames.announce();
    return size;
  }

  /** Leaves word for the window that sent `turn`. */
  notify({ record: { window } }: Turn, kind: Notice["kind"], text: string): void {
    const { store, root, changes } = this.fleet;
    const agent = this.record.name;
    store.atomically(() => store.notices.add(root, { agent, window, kind, text: `${agent} ${text}` }));
    changes.announce();
  }

  /** Runs `work` after the agent's earlier chores. No turn starts until it is done. */
  async chore<T>(work: () => Promise<T>): Promise<T> {
    this.#chores++;
    this.fleet.keep(this);
    const done = this.#lastChore.then(work);
    this.#lastChore = done.catch(() => {});
    return done.finally(() => {
      this.#chores--;
      this.changed();
    });
  }

  /** Changes the scope from the next turn on. */
  rescope(own: string[]): void {
    this.record.spec.rules = { ...this.record.spec.rules, own };
    this.record.briefed = false;
  }

  /** Makes the working tree ready, and gives the conversation: the warm one if that still fits, else a new one. */
  async prepare(launch: Launch, signal: AbortSignal): Promise<Seat> {
    const { record, fleet } = this;
    const { copy, setup } = record.spec;
    const after = record.spec.after.map(({ place }) => fleet.workspace(place, launch.env));
    await this.workspace(launch.env).prepare({ after, copy, setup: setup && unseal(setup, launch.env) }, signal);
    if (!this.seat?.adapt(launch)) await this.release();
    const seat = this.seat ?? (await this.#open(launch, signal));
    this.seat = seat;
    record.session = seat.conversation.session;
    record.model = seat.conversation.model ?? record.model;
    await requirePriced(this.fleet, record.spec, record.model, launch);
    return seat;
  }

  /** Lets go of the process, and ends what the agent started. The conversation stays resumable. */
  release(): Promise<void> {
    if (this.seat) this.#closing = this.seat.close();
    this.seat = undefined;
    return this.#closing;
  }

  async #open(launch: Launch, signal: AbortSignal): Promise<Seat> {
    const { spec, name } = this.record;
    const seat = await Seat.open(this, launch, signal).catch(async (error) => {
      if (!mayFallBack(spec, error)) throw error;
      this.fallback = await fallBack(spec, launch, spec.choice.model, error.message);
      return Seat.open(this, launch, signal);
    });
    void seat.conversation.lost.then(async (why) => {
      if (this.seat !== seat) return;
      log(`${name} lost its process: ${why}`);
      const closing = this.release();
      await Promise.try(() => this.commit(["lost"])).catch((error) => log(messageOf(error)));
      await this.chore(() => closing);
    });
    return seat;
  }
}
