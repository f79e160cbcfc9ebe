import { defaults } from "../config/defaults.ts";
import { log } from "../log.ts";
import type { Machines } from "../machines/machines.ts";
import { messageOf } from "../refusal.ts";
import { nextHour } from "../store/spending.ts";
import { oneLine } from "../text.ts";
import { overDailyBudget, overOwnBudget } from "../turns/budget.ts";
import type { Turn, WaitReason } from "../turns/turn.ts";
import { Alarm } from "../waiting.ts";
import { awaitPredecessors } from "./after.ts";
import type { Agent } from "./agent.ts";
import type { Fleet } from "./fleet.ts";

const STORE_RETRY_MS = 5000;
const LONG_WAIT_MS = 120_000;

/** What a round has read from the store about one project. It holds for the round, in which nothing is spent. */
interface Readings {
  overBudget(): string | undefined;
  lookUp(name: string): Agent | undefined;
}

function readingsOf(fleet: Fleet): Readings {
  let daily: { error?: string } | undefined;
  const resting = new Map<string, Agent | undefined>();
  return {
    overBudget() {
      daily ??= { error: overDailyBudget(fleet) };
      return daily.error;
    },
    lookUp: (name) =>
      fleet.live.has(name) ? fleet.lookUp(name) : resting.getOrInsertComputed(name, () => fleet.lookUp(name)),
  };
}

/** Starts waiting turns, oldest first, as far as the limits allow. */
export class Scheduler {
  /** While set, no turn starts, for this reason. */
  closed?: string;
  #busy = false;
  #again = false;
  readonly #alarm = new Alarm(() => this.schedule());

  constructor(
    private readonly fleets: Map<string, Fleet>,
    private readonly machines: Machines,
  ) {}

  /** Starting or ending a turn calls this again, so a call from within only asks for another round. */
  schedule(): void {
    this.#again = true;
    if (this.#busy) return;
    this.#busy = true;
    try {
      while (this.#again) this.#round();
    } finally {
      this.#busy = false;
    }
    for (const fleet of this.fleets.values()) {
      fleet.notifier.review();
      fleet.changes.announce();
    }
  }

  #round(): void {
    this.#again = false;
    this.machines.startRound();
    const running = new Map<Fleet, number>();
    const count = (fleet: Fleet, { record }: Agent): unknown =>
      record.remote || running.set(fleet, (running.get(fleet) ?? 0) + 1);
    const waiting: { fleet: Fleet; agent: Agent; turn: Turn }[] = [];
    for (const fleet of this.fleets.values()) {
      for (const agent of fleet.live.values()) {
        const turn = agent.queue.waiting[0];
        if (agent.run) count(fleet, agent);
        else if (turn) waiting.push({ fleet, agent, turn });
      }
    }
    const readings = new Map<Fleet, Readings>();
    let wakeAt = Infinity;
    for (const { fleet, agent, turn } of waiting.sort((a, b) => a.turn.record.id - b.turn.record.id)) {
      try {
        const reason =
          this.#whyWait(fleet, agent, turn, readings.getOrInsertComputed(fleet, readingsOf)) ??
          this.#findRoom(fleet, agent, turn, running);
        if (reason?.needsCaller && !reason.quiet && !agent.held)
          agent.notify(turn.record, "held", `is held: ${reason.why}`);
        if (reason?.long && !turn.longWaitTold) agent.notify(turn.record, "stalled", `waits for ${reason.why}`);
        turn.longWaitTold ||= reason?.long;
        agent.waitReason = reason;
        if (!reason && turn.launch) {
          agent.queue.start(turn, turn.launch);
          count(fleet, agent);
        }
      } catch (error) {
        log(`${agent.record.name}: ${messageOf(error)}`);
        agent.waitReason = { why: messageOf(error), needsCaller: true, until: Date.now() + STORE_RETRY_MS };
      }
      wakeAt = Math.min(wakeAt, agent.waitReason?.until ?? Infinity);
    }
    this.#alarm.set(wakeAt);
  }

  #findRoom(fleet: Fleet, { record }: Agent, turn: Turn, running: Map<Fleet, number>): WaitReason | undefined {
    const here = (): WaitReason | undefined => noRoom(fleet, running);
    if (!record.spec.machine) return here();
    if (turn.record.handedOver) return undefined;
    return this.machines.place(record, { config: fleet.config, env: turn.launch?.env ?? fleet.env }, here);
  }

  #whyWait(
    fleet: Fleet,
    agent: Agent,
    { launch, launchProblem, record: turn }: Turn,
    { overBudget, lookUp }: Readings,
  ): WaitReason | undefined {
    const { record } = agent;
    // It runs on another machine already, and only has to be followed again.
    if (turn.handedOver && launch && !this.closed) return undefined;
    const after = awaitPredecessors(fleet, agent, lookUp);
    if (after) return after;
    if (record.outcome === "blocked" && !turn.urgent)
      return { why: "an answer to its question", needsCaller: true, quiet: true };
    if (this.closed) return { why: this.closed };
    if (agent.turnsBlocked) return { why: "another call to this agent" };
    if (!launch && launchProblem) return { why: launchProblem, needsCaller: true };
    if (!launch) return { why: "a client to bring an environment, after the daemon's restart" };

    const batch = fleet.batches.whyWait(record, turn);
    if (batch) return batch;
    const own = overOwnBudget(record.spec.budget, record.spent);
    if (own) return { why: own, needsCaller: true };
    const daily = overBudget();
    if (daily) return { why: daily, needsCaller: true, until: nextHour() };

    const pause = record.spec.fallback ? undefined : fleet.quotas.pause(record, launch);
    if (!pause) return undefined;
    const { until, error } = pause;
    return {
      why: `a usage limit, until ${new Date(until).toISOString()}: ${oneLine(error, 200)}`,
      until,
      long: until - Date.now() > LONG_WAIT_MS,
    };
  }
}

/** A limit from the config is for the project. The default comes from the machine's memory, which all projects share. */
function noRoom(fleet: Fleet, running: Map<Fleet, number>): WaitReason | undefined {
  const { max_running } = fleet.config;
  const count = max_running ? (running.get(fleet) ?? 0) : running.values().reduce((sum, each) => sum + each, 0);
  const most = max_running ?? defaults.max_running;
  return count >= most ? { why: `max_running ${most}` } : undefined;
}
