import { defaults } from "../config/defaults.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { nextHour } from "../store/spending.ts";
import { oneLine } from "../text.ts";
import { Alarm } from "../waiting.ts";
import { awaitPredecessors } from "./after.ts";
import type { Agent, Hold } from "./agent.ts";
import { overDailyBudget, overOwnBudget } from "./budget.ts";
import type { Fleet } from "./fleet.ts";
import type { Turn } from "./turn.ts";
import { startTurn } from "./turns.ts";

const STORE_RETRY_MS = 5000;

/** Starts waiting turns, oldest first, as far as the limits allow. */
export class Scheduler {
  /** While set, no turn starts, for this reason. */
  closed?: string;
  #busy = false;
  #again = false;
  readonly #alarm = new Alarm(() => this.schedule());

  constructor(private readonly fleets: Map<string, Fleet>) {}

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
    for (const fleet of this.fleets.values()) fleet.changes.announce();
  }

  #round(): void {
    this.#again = false;
    const agents = [...this.fleets.values()].flatMap((fleet) => [...fleet.live.values()]);
    const running = agents.filter(({ run }) => run);
    const waiting = agents.flatMap((agent) =>
      agent.run ? [] : agent.queue.slice(0, 1).map((turn) => ({ agent, turn })),
    );
    const overBudget = new Map<Fleet, string | undefined>();
    let wakeAt = Infinity;
    for (const { agent, turn } of waiting.sort((a, b) => a.turn.record.id - b.turn.record.id)) {
      try {
        const hold = this.#hold(agent, turn, running, overBudget);
        if (hold?.stuck && !agent.hold?.stuck) agent.notify(turn, "held", `is held: ${hold.why}`);
        agent.hold = hold;
        if (!hold && turn.launch) {
          startTurn(agent, turn, turn.launch);
          running.push(agent);
        }
      } catch (error) {
        log(`${agent.record.name}: ${messageOf(error)}`);
        agent.hold = { why: messageOf(error), stuck: true, until: Date.now() + STORE_RETRY_MS };
      }
      wakeAt = Math.min(wakeAt, agent.hold?.until ?? Infinity);
    }
    this.#alarm.set(wakeAt);
  }

  /** `overBudget` keeps each project's answer for the round, in which nothing is spent. */
  #hold(
    agent: Agent,
    { launch, obstacle }: Turn,
    running: Agent[],
    overBudget: Map<Fleet, string | undefined>,
  ): Hold | undefined {
    const { fleet, record } = agent;
    const after = awaitPredecessors(agent);
    if (after) return after;
    if (this.closed) return { why: this.closed };
    if (agent.occupied) return { why: "another call to this agent" };
    if (!launch && obstacle) return { why: obstacle, stuck: true };
    if (!launch) return { why: "a client to bring an environment, after the daemon's restart" };

    const own = overOwnBudget(record.spec.budget, record.spent);
    if (own) return { why: own, stuck: true };
    const daily = overBudget.getOrInsertComputed(fleet, overDailyBudget);
    if (daily) return { why: daily, stuck: true, until: nextHour() };

    const pause = record.spec.fallback ? undefined : fleet.quotas.pause(record, launch);
    if (pause) {
      const { until, error } = pause;
      return { why: `a usage limit, until ${new Date(until).toISOString()}: ${oneLine(error, 200)}`, until };
    }

    // A limit from the config is for the project. The default comes from the machine's memory, which all projects share.
    const { max_running } = fleet.config;
    const rivals = max_running ? running.filter((other) => other.fleet === fleet) : running;
    const most = max_running ?? defaults.max_running;
    return rivals.length >= most ? { why: `max_running ${most}` } : undefined;
  }
}
