import { join } from "node:path";
import type { Launch } from "../backends/contract.ts";
import { inBackground } from "../background.ts";
import type { Confinement } from "../gate/contract.ts";
import type { AgentGate } from "../gate/gate.ts";
import type { Locks } from "../gate/locks.ts";
import { log } from "../log.ts";
import { realPath } from "../paths.ts";
import type { Tag } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env, Home } from "../schemas/home.ts";
import type { FrameBody, StoppedAgent } from "../schemas/results.ts";
import { secretsOf, unseal } from "../secrets.ts";
import type { Predecessor } from "../store/dependencies.ts";
import type {
  AgentFacts,
  AgentRecord,
  Amendment,
  Notice,
  Place,
  Spec,
  Spent,
  TurnProgress,
  TurnRecord,
} from "../store/records.ts";
import { oneLine } from "../text.ts";
import { overOwnBudget, requirePriced } from "../turns/budget.ts";
import { whereWorkIs } from "../turns/prompts.ts";
import { Queue, type QueueOwner, type QueueServices } from "../turns/queue.ts";
import { startingAgain } from "../turns/resume.ts";
import type { Prepared, Run } from "../turns/run.ts";
import { labelOf, type Turn, type WaitReason } from "../turns/turn.ts";
import { add } from "../turns/usage.ts";
import { Alarm, type Announcer, unlessAborted } from "../waiting.ts";
import type { Workspace } from "../worktrees/workspace.ts";
import { amended } from "./amendments.ts";
import { Connection } from "./connection.ts";
import { releaseTime } from "./idle.ts";
import { followLateWrites } from "./late-writes.ts";
import { type LifeEvent, transition } from "./lifecycle.ts";
import { newGate } from "./new-gate.ts";
import { OpenTurnNotices } from "./notices.ts";
import { moveRecord } from "./renames.ts";
import { prepareFiles } from "./working-tree.ts";

const TASK_LENGTH = 200;

/** What an agent needs from its fleet. */
export interface AgentServices extends QueueServices {
  readonly home: Home;
  readonly config: Config;
  readonly locks: Locks;
  readonly frames: Announcer;
  workspace(place: Place, env: Env): Workspace;
  /** The author that a reviewer of the pipeline works for. */
  ownerOf(reviewer: AgentRecord): Agent | undefined;
  keep(agent: Agent): void;
  agentChanged(agent: Agent): void;
  /** Counts what was spent against the budget of the agent's batch, if it has one. */
  enforceBatchBudget(spender: AgentRecord, spent: Spent): void;
  enforceDailyBudget(): void;
}

/** An agent's stored record, with what exists only in memory: its queue of turns and its link to the backend. */
export class Agent implements QueueOwner {
  readonly queue: Queue;
  readonly notices: OpenTurnNotices;
  readonly connection: Connection = new Connection(this);
  /** Set by the scheduler. Agents in one line of the ready queue share it. */
  waitsWith: { readonly reason?: WaitReason } = {};
  fallback?: string;
  /** Turns whose change could not be stored, as on a full disk. They go with the next commit. */
  unsaved: TurnRecord[] = [];
  /** Set while it is being removed. */
  removal?: Promise<StoppedAgent>;
  removed = false;
  readonly #fleet: AgentServices;
  #warmingUp?: AbortController;
  #blockers = 0;
  #lastBlocker: Promise<unknown> = Promise.resolve();
  #workspace?: { env: Env; cwd: string; workspace: Workspace };
  readonly #idle = new Alarm(() => this.#release());

  constructor(
    fleet: AgentServices,
    readonly record: AgentRecord,
  ) {
    this.#fleet = fleet;
    this.queue = new Queue(this, fleet);
    this.notices = new OpenTurnNotices(this, fleet);
  }

  get config(): Config {
    return this.#fleet.config;
  }

  get run(): Run | undefined {
    return this.queue.run;
  }

  /** The agent whose budgets its usage counts against. */
  get payer(): Agent {
    return this.#fleet.ownerOf(this.record) ?? this;
  }

  /** What it is doing, while it is `running`. */
  get activity(): { text: string; since: number } | undefined {
    return this.run?.transcript.activity ?? this.queue.staged?.activity;
  }

  get waitReason(): WaitReason | undefined {
    return this.waitsWith.reason;
  }

  /** Its next turn cannot start until a caller acts. */
  get held(): boolean {
    return !this.run && this.waitReason?.needsCaller === true;
  }

  get turnsBlocked(): boolean {
    return this.#blockers > 0;
  }

  /** Whether the store has all of it, so that this object can be dropped. */
  get fullyStored(): boolean {
    return !this.connection.conversation && !this.turnsBlocked && this.queue.all.length + this.unsaved.length === 0;
  }

  workspace(env: Env): Workspace {
    const { place } = this.record.spec;
    if (this.#workspace?.env !== env || this.#workspace.cwd !== place.cwd)
      this.#workspace = { env, cwd: place.cwd, workspace: this.#fleet.workspace(place, env) };
    return this.#workspace.workspace;
  }

  /** The agents that it comes `after`, until it has been told their reports. */
  predecessors(): Predecessor[] {
    return this.#fleet.store.dependencies.predecessorsOf(this.record.key);
  }

  reports(): string[] {
    const { place } = this.record.spec;
    const worktrees = realPath(this.#fleet.home.worktrees);
    return this.predecessors().map(({ key, project, worktree, report }) => {
      const isElsewhere = worktree && (!place.worktree || project !== place.project.root);
      return [report, isElsewhere && whereWorkIs(join(worktrees, key))].filter(Boolean).join("\n");
    });
  }

  /** The model has seen its briefing. A later one, after a change of rules, does not repeat the reports. */
  markBriefed(): void {
    const { store } = this.#fleet;
    this.update({ briefed: true });
    // A reviewing expert's later verdicts are on the same agents.
    if (!this.record.spec.judges) store.ifRoom(() => store.dependencies.release(this.record.key));
  }

  newGate(env: Env, tag: Tag, confinement: Confinement): AgentGate {
    const { journal } = this.workspace(env);
    followLateWrites(journal, this.#fleet, () => (this.run || this.removed ? undefined : this.record.shown));
    return newGate(this, this.#fleet, { env, tag, confinement });
  }

  async prepareFiles(launch: Launch, signal: AbortSignal, steps: Pick<Spec, "copy" | "setup">): Promise<Workspace> {
    const workspace = this.workspace(launch.env);
    await prepareFiles(this, workspace, launch, { ...steps, sync: this.run?.turn.record.sync }, signal);
    return workspace;
  }

  async prepare(launch: Launch, signal: AbortSignal): Promise<Prepared> {
    const { record } = this;
    const turn = this.run?.turn.record;
    const workspace = await this.prepareFiles(launch, signal, record.spec);
    return startingAgain(turn, signal, async () => {
      const { conversation, gate, launch: used } = await this.connection.open(launch, workspace.cwd, signal);
      this.update({ session: conversation.session, model: conversation.model ?? record.model });
      await unlessAborted(requirePriced(this.config, record.spec, record.model, used), signal);
      return { conversation, gate, workspace };
    });
  }

  /** Prepares an agent that has no turn yet. */
  warmUp(launch: Launch, cancelled: AbortSignal): Promise<void> {
    this.#warmingUp = new AbortController();
    const signal = AbortSignal.any([cancelled, this.#warmingUp.signal]);
    return this.blockTurnsDuring(() => this.prepare(launch, signal).then(() => this.commit([])));
  }

  /** A set-up command can take any time, and stopping must not wait for it. */
  stopWarmingUp(): void {
    this.#warmingUp?.abort(
      new Refusal("removed", `${this.record.name} was stopped while it started. Spawn it again.`, this.record.name),
    );
  }

  disconnect(): void {
    const closing = this.connection.close();
    inBackground(this.blockTurnsDuring(() => closing));
  }

  projectMoved(from: string, to: string): void {
    this.#change(moveRecord(this.record, from, to));
    const error = "The project's folder was renamed.";
    this.queue.active?.stop({ outcome: "interrupted", error, deliberate: true });
    this.disconnect();
  }

  /** Lets go of what an idle agent holds. A batch would otherwise keep a copy of the dependencies for every item. */
  #release(): void {
    this.disconnect();
    const workspace = this.record.spec.batch ? this.#workspace?.workspace : undefined;
    if (workspace) this.blockTurnsDuring(() => workspace.putAwayDependencies()).catch((error) => log(messageOf(error)));
  }

  processLost(why: string): void {
    log(`${this.record.name} lost its process: ${why}`);
    this.disconnect();
    this.commit(["lost"]);
  }

  /** Runs `work` after any earlier such work. No turn starts until it is done. */
  async blockTurnsDuring<T>(work: () => Promise<T>): Promise<T> {
    this.#blockers++;
    this.#fleet.keep(this);
    const done = this.#lastBlocker.then(work);
    this.#lastBlocker = done.catch(() => {});
    return done.finally(() => {
      this.#blockers--;
      this.changed();
    });
  }

  /** Accepts a message. The caller then calls `changed`, which may start it. */
  accept(message: Omit<TurnRecord, "id">, launch: Launch): Turn {
    const { record, queue } = this;
    // An answer goes before the messages that were sent without knowing of the question.
    const answers = record.outcome === "blocked" && !queue.waiting[0]?.record.urgent;
    const fields = { ...message, urgent: message.urgent || answers, label: labelOf(launch) };
    const task = record.task ?? oneLine(secretsOf(record.project).redact(unseal(message.prompt.text, {})), TASK_LENGTH);
    this.#change({ task, created: record.created ?? Date.now() });
    const turn: Turn = { record: { ...fields, id: 0 }, launch, joined: [] };
    this.commit(["message"], () => {
      turn.record = this.#fleet.store.turns.add(fields);
    });
    this.queue.add(turn);
    return turn;
  }

  changed(): void {
    const resting = this.connection.conversation && !this.run && !this.removed;
    this.#idle.set(resting ? releaseTime(this.#fleet, this.record) : undefined);
    this.#fleet.agentChanged(this);
  }

  commit(events: LifeEvent[], writes?: () => void): void {
    const { record } = this;
    const { store } = this.#fleet;
    const state = events.reduce(transition, record.state);
    const since = events.some((event) => event !== "message") || state !== record.state ? Date.now() : record.since;
    store.atomically(() => {
      store.agents.save({ ...record, state, since });
      for (const turn of this.unsaved) store.turns.save(turn);
      writes?.();
    });
    this.unsaved = [];
    this.#change({ state, since });
  }

  commitOrDefer(turns: TurnRecord[], events: LifeEvent[], writes?: () => void): void {
    const { record } = this;
    this.unsaved.push(...turns);
    try {
      this.commit(events, writes);
    } catch (error) {
      log(`${record.name}: ${messageOf(error)}`);
      this.#change({ state: events.reduce(transition, record.state) });
      for (const turn of turns.filter(({ phase }) => phase === "ended")) {
        Object.assign(turn.result, { outcome: "failed", error: messageOf(error) });
        if (record.shown === turn.id) this.#change({ outcome: "failed" });
      }
    }
    this.changed();
  }

  /** This and the next two change only memory. The next `save` or `commit` stores the change. */
  update(facts: AgentFacts): void {
    this.#change(facts);
  }

  updateSpec(change: Partial<Pick<Spec, "choice" | "fallback" | "escalate" | "machine">>): void {
    Object.assign(this.record.spec, change);
  }

  updateTurn(turn: TurnRecord, progress: TurnProgress): void {
    Object.assign(turn, progress);
  }

  showStart({ id }: TurnRecord): void {
    this.#change({ runs: this.record.runs + 1, shown: id, outcome: undefined, question: undefined });
  }

  showEnd({ id, result: { outcome, question } }: TurnRecord): void {
    this.#change({ shown: id, outcome, question, ended: Date.now() });
  }

  #change(change: Partial<AgentRecord>): void {
    Object.assign(this.record, change);
  }

  amend(change: Amendment): void {
    const { store } = this.#fleet;
    const { spec, ...rest } = amended(this.record, change);
    store.atomically(() => store.agents.save({ ...rest, spec }));
    Object.assign(this.record.spec, spec);
    this.#change(rest);
  }

  save(turn: TurnRecord): void {
    this.commit([], () => this.#fleet.store.turns.save(turn));
  }

  markDelivered(turn: TurnRecord): void {
    this.save({ ...turn, phase: "delivered" });
    this.updateTurn(turn, { phase: "delivered" });
    this.#fleet.changes.announce();
  }

  spend(turn: TurnRecord, spent: Spent, model: string = this.record.model ?? ""): void {
    const { payer } = this;
    const { store, root } = this.#fleet;
    store.atomically(() => {
      this.#count(turn, spent);
      if (payer !== this) payer.#count(payer.queue.all.find(({ record }) => record.stage)?.record, spent);
      store.spending.add(root, this.record.spec.backend, model, spent);
    });
    const error = overOwnBudget(payer.record.spec.budget, payer.record.spent);
    if (error) this.run?.stop({ outcome: "over_budget", error });
    this.#fleet.enforceBatchBudget(payer.record, spent);
    this.#fleet.enforceDailyBudget();
  }

  #count(turn: TurnRecord | undefined, spent: Spent): void {
    this.#change({ spent: add(this.record.spent, spent) });
    if (turn) turn.result.spent = add(turn.result.spent, spent);
    this.commit([], () => turn && this.#fleet.store.turns.save(turn));
  }

  addFrame(turn: TurnRecord, body: FrameBody): number {
    const { store, frames } = this.#fleet;
    const size = store.atomically(() => store.frames.append(this.record.key, turn.number ?? 0, body));
    frames.announce();
    return size;
  }

  notify(turn: TurnRecord, kind: Notice["kind"], text: string): void {
    this.notices.add(turn, kind, text);
  }
}
