import { inBackground } from "../background.ts";
import { rollBackRewrites } from "../changes/rewrite.ts";
import { loadConfig } from "../config/load.ts";
import { log } from "../log.ts";
import { Machines } from "../machines/machines.ts";
import { messageOf } from "../refusal.ts";
import type { Caller } from "../schemas/caller.ts";
import { type Env, type Home, storeFile } from "../schemas/home.ts";
import { Store } from "../store/store.ts";
import { Quotas } from "../turns/quota.ts";
import type { Pipeline } from "../turns/stage.ts";
import { Announcer } from "../waiting.ts";
import { upgradeFormat1 } from "../worktrees/format-1/upgrade.ts";
import { removeAllScratch } from "../worktrees/scratch.ts";
import type { Agent } from "./agent.ts";
import { keepMs } from "./expiry.ts";
import { Fleet } from "./fleet.ts";
import { bringEnvironment, inheritLaunches, type OpenLaunches } from "./launches.ts";
import { Reaper } from "./reaper.ts";
import { clearNewWorktree, recoverAgent } from "./recovery.ts";
import { dismissReviewers } from "./remove.ts";
import { followRename } from "./renames.ts";
import { Scheduler } from "./scheduler.ts";

/** After a restart, the clients that sent waiting turns get this long to come back with their own environments. */
const RETURN_MS = 1000;

/** Every project's fleet, over one store and one queue. */
export class Supervisor {
  readonly store: Store;
  /** Announced whenever any agent has changed. */
  readonly changes = new Announcer();
  readonly #fleets = new Map<string, Fleet>();
  readonly #reapers = new Map<Fleet, Reaper>();
  readonly #quotas = new Quotas();
  readonly #machines: Machines;
  readonly #scheduler: Scheduler;
  readonly #startedAt = Date.now();

  constructor(
    readonly home: Home,
    private readonly pipelineFor: (fleet: Fleet, supervisor: Supervisor) => Pipeline,
  ) {
    this.store = new Store(storeFile(home));
    this.#machines = new Machines(home, this.store, () => this.#schedule());
    this.#scheduler = new Scheduler(this.#fleets, this.#machines);
  }

  get agents(): Agent[] {
    return [...this.#fleets.values()].flatMap((fleet) => [...fleet.live.values()]);
  }

  /** Whether exiting would lose anything: a process, a running turn, or the environment of a waiting one. */
  get needed(): boolean {
    const isNeeded = ({ connection, turnsBlocked, queue }: Agent): unknown =>
      queue.active || connection.conversation || turnsBlocked || queue.waiting.some(({ launch }) => launch);
    return (
      this.#machines.hasJobsToEnd ||
      this.#fleets
        .values()
        .some(({ live, pipeline }) => live.values().some(isNeeded) || pipeline.following.launches.length > 0)
    );
  }

  get hasRunningTurns(): boolean {
    return this.#fleets.values().some(({ running }) => running.size > 0);
  }

  get notifying(): boolean {
    return this.#fleets.values().some(({ notifier }) => notifier.pending);
  }

  fleet(root: string): Fleet {
    return this.#fleets.getOrInsertComputed(root, () => {
      const pipelineFor = (fleet: Fleet): Pipeline => this.pipelineFor(fleet, this);
      const fleet: Fleet = new Fleet(root, this.home, this.store, this.#quotas, this.#machines, pipelineFor, () => {
        this.#schedule();
        this.#reapers.get(fleet)?.plan();
        fleet.frames.announce();
      });
      this.#reapers.set(fleet, new Reaper(fleet));
      return fleet;
    });
  }

  /** The fleet for a caller in this project. If its folder has been renamed, its agents come along. */
  fleetAt(root: string): Fleet {
    const from = followRename(this.store, root);
    const moved = from && this.#fleets.get(from);
    if (!moved) return this.fleet(root);
    this.#fleets.delete(from);
    this.#fleets.set(root, Object.assign(moved, { root }));
    for (const agent of [...moved.live.values()]) agent.projectMoved(from, root);
    return moved;
  }

  /** Takes up the turns that the last daemon left open. */
  async recover(): Promise<void> {
    const { home, store } = this;
    await rollBackRewrites(store);
    await removeAllScratch(home, store).catch((error) => log(`removing scratch worktrees: ${messageOf(error)}`));
    await upgradeFormat1({ home, store, env: process.env as Env });
    for (const root of store.agents.projects()) followRename(store, root);
    for (const root of store.pullRequests.projectsWithFollowed()) this.fleet(root);
    const open = Map.groupBy(this.store.turns.open(), ({ agent }) => agent);
    const recoveries = [...open].map(([key, records]) => {
      const record = this.store.agents.byKey(key);
      const turns = records.map((turn) => ({ record: turn, joined: [] }));
      const fleet = record && this.fleet(record.project);
      return fleet && recoverAgent(fleet, fleet.agent(record), turns);
    });
    const leftovers = this.store.newWorktrees
      .all()
      .map((place) => clearNewWorktree(this.fleet(place.project.root), place));
    await Promise.all([...recoveries, ...leftovers]);
    for (const { project, owner } of store.agents.owners()) inBackground(dismissReviewers(this.fleet(project), owner));
    this.#schedule();
  }

  /**
   * Brings a fleet up to date at the start of a call. Gives the error if the config cannot be read; the last good one
   * then stays, so that agents can still be seen and stopped.
   */
  async enter(fleet: Fleet, caller: Caller): Promise<unknown> {
    fleet.env = caller.env;
    const earlier = fleet.config;
    const problem = await loadConfig(fleet.root, caller.env, this.home).then(
      (config) => {
        fleet.config = { ...config, ...fleet.limits };
      },
      (error: unknown) => error,
    );
    if (fleet.config.keep_days !== earlier.keep_days)
      this.store.ifRoom(() => this.store.removed.keepFor(fleet.root, keepMs(fleet.config)));
    const isFirst = !fleet.attended;
    fleet.attended = true;
    if (isFirst) fleet.pipeline.resume({});
    if (fleet.lacksLaunch) {
      const offer = (toAll: boolean): void => {
        bringEnvironment(fleet, caller, toAll, problem);
        this.#recheckBusy(fleet);
      };
      offer(false);
      setTimeout(() => fleet.lacksLaunch && offer(true), Math.max(0, this.#startedAt + RETURN_MS - Date.now()));
    }
    if (isFirst || !Bun.deepEquals(fleet.config, earlier)) this.#schedule();
    if (!problem) await this.#reapers.get(fleet)?.sweep();
    return problem;
  }

  /** No more turns start. They are still accepted, and wait in the store for the next daemon. */
  closeQueue(why: string): void {
    this.#scheduler.closed = why;
    this.#schedule();
  }

  /** Cuts the running turns, and lets go of every process. Unless that is `deliberate`, it counts as a crash. */
  async shutDown(deliberate: boolean, callsAreDone: () => boolean): Promise<void> {
    this.closeQueue("the daemon is stopping");
    const cut = { outcome: "interrupted", error: "The daemon was stopped. Use send to go on.", deliberate } as const;
    await this.changes.until(() => {
      for (const agent of this.agents) {
        agent.stopWarmingUp();
        if (agent.queue.active) agent.queue.active.stop(cut);
        else if (agent.connection.conversation) agent.disconnect();
      }
      return this.agents.every(({ queue, turnsBlocked }) => !queue.active && !turnsBlocked) && callsAreDone();
    });
    for (const agent of this.agents) if (agent.unsaved.length) this.store.ifRoom(() => agent.commit([]));
  }

  /** With `unattended`, only those of the projects whose work goes on by itself after a crash. */
  launches(unattended = false): OpenLaunches {
    const fleets = this.#fleets.values().filter(({ config }) => !unattended || config.resume !== false);
    return Object.fromEntries(
      fleets.flatMap(({ launches, pipeline }) => [...pipeline.following.launches, ...launches]),
    );
  }

  async takeOver(launches: OpenLaunches): Promise<void> {
    for (const fleet of this.#fleets.values()) {
      await inheritLaunches(fleet, launches);
      fleet.pipeline.resume(launches);
      this.#recheckBusy(fleet);
    }
  }

  #recheckBusy(fleet: Fleet): void {
    fleet.inOneRound(() => fleet.busy.map((agent) => agent.changed()));
  }

  #schedule(): void {
    this.#scheduler.schedule();
    this.changes.announce();
  }
}
