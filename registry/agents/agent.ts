import { existsSync } from "node:fs";
import type { Launch } from "../backends/contract.ts";
import { ModelUnavailable } from "../backends/failures.ts";
import { defaults } from "../config/defaults.ts";
import { log } from "../log.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { sandboxProblem } from "../sandbox/probe.ts";
import type { Env } from "../schemas/home.ts";
import type { Budget } from "../schemas/options.ts";
import type { StoppedAgent } from "../schemas/results.ts";
import { unseal } from "../secrets.ts";
import type { AgentRecord, Notice, TurnRecord } from "../store/records.ts";
import { Alarm, unlessAborted } from "../waiting.ts";
import type { Workspace } from "../worktrees/contract.ts";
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
  /** Turns whose change could not be stored, as on a full disk. They go with the next commit. */
  unsaved: TurnRecord[] = [];
  /** Set while it is being removed. */
  leaving?: Promise<StoppedAgent>;
  removed = false;
  #warming?: AbortController;
  #chores = 0;
  #lastChore: Promise<unknown> = Promise.resolve();
  #closing: Promise<void> = Promise.resolve();
  #workspace?: { env: Env; workspace: Workspace };
  readonly #idle = new Alarm(() => this.letGo());

  constructor(
    readonly fleet: Fleet,
    readonly record: AgentRecord,
  ) {}

  /** Nothing of it is in memory alone, so this object can be dropped. */
  get dormant(): boolean {
    return !this.run && !this.seat && !this.occupied && this.queue.length + this.unsaved.length === 0;
  }

  /** The running turn and the waiting ones. */
  get turns(): Turn[] {
    return this.run ? [this.run.turn, ...this.queue] : [...this.queue];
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
      for (const turn of this.unsaved) fleet.store.turns.save(turn);
      writes?.();
    });
    this.unsaved = [];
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

  /** Changes the budget, or the scope from the next turn on. If that cannot be stored, neither has changed. */
  amend({ own, budget = this.record.spec.budget }: { own?: string[]; budget?: Budget }): void {
    const { record } = this;
    const [before, briefed] = [{ ...record.spec }, record.briefed];
    Object.assign(record.spec, { budget, rules: own ? { ...before.rules, own } : before.rules });
    record.briefed &&= !own;
    try {
      this.commit([]);
    } catch (error) {
      Object.assign(record.spec, { budget: before.budget, rules: before.rules });
      record.briefed = briefed;
      throw error;
    }
  }

  /** That its commands would run without the OS sandbox that its rules ask for, if so. */
  async sandboxWarning(env: Env): Promise<string | undefined> {
    return this.record.spec.rules.sandbox === "full-access" ? undefined : sandboxProblem(env);
  }

  /** Prepares an agent that has no turn yet. */
  warmUp(launch: Launch, cancelled: AbortSignal): Promise<void> {
    this.#warming = new AbortController();
    const signal = AbortSignal.any([cancelled, this.#warming.signal]);
    return this.chore(() => this.prepare(launch, signal).then(() => this.commit([])));
  }

  /** A set-up command can take any time, and stopping must not wait for it. */
  stopWarmingUp(): void {
    this.#warming?.abort(new Refusal(`${this.record.name} was stopped while it started. Spawn it again.`));
  }

  /** Makes the working tree ready, and gives the conversation: the warm one if that still fits, else a new one. */
  async prepare(launch: Launch, signal: AbortSignal): Promise<Seat> {
    const { record, fleet } = this;
    const { copy, setup } = record.spec;
    const after = record.spec.after.map(({ place }) => fleet.workspace(place, launch.env));
    await this.workspace(launch.env).prepare({ after, copy, setup: setup && unseal(setup, launch.env) }, signal);
    const { cwd } = this.workspace(launch.env);
    if (!existsSync(cwd)) throw new Refusal(`Its folder ${cwd} is gone. Bring that back and send again, or stop it.`);
    if (!this.seat?.adapt(launch)) await this.release();
    const seat = this.seat ?? (await this.#open(launch, signal));
    record.session = seat.conversation.session;
    record.model = seat.conversation.model ?? record.model;
    await unlessAborted(requirePriced(fleet, record.spec, record.model, launch), signal);
    return seat;
  }

  /** Lets go of the process, and ends what the agent started. The conversation stays resumable. */
  release(): Promise<void> {
    if (this.seat) this.#closing = this.seat.close();
    this.seat = undefined;
    return this.#closing;
  }

  /** Releases at once, for those who cannot wait for it. No turn starts until it is done. */
  letGo(): void {
    const closing = this.release();
    void this.chore(() => closing);
  }

  async #open(launch: Launch, signal: AbortSignal): Promise<Seat> {
    const { spec, name } = this.record;
    const seat = await Seat.open(this, launch, signal).catch(async (error) => {
      if (!mayFallBack(spec, error)) throw error;
      this.fallback = await fallBack(spec, launch, spec.choice.model, error.message, signal);
      return Seat.open(this, launch, signal).catch((second) => {
        throw second instanceof ModelUnavailable
          ? new Refusal(`${error.message} fallback_model: ${second.message}`)
          : second;
      });
    });
    // The process may be gone already, so the seat is taken before its loss is listened for.
    this.seat = seat;
    seat.conversation.lost
      .then((why) => {
        if (this.seat !== seat) return;
        log(`${name} lost its process: ${why}`);
        this.letGo();
        this.commit(["lost"]);
      })
      .catch((error) => log(messageOf(error)));
    return seat;
  }
}
