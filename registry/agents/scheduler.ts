import type { Launch } from "../backends/contract.ts";
import { defaults } from "../config/defaults.ts";
import { log } from "../log.ts";
import type { Machines } from "../machines/machines.ts";
import { messageOf } from "../refusal.ts";
import type { AgentRecord } from "../store/records.ts";
import { nextHour } from "../store/spending.ts";
import { oneLine } from "../text.ts";
import { overDailyBudget, overOwnBudget } from "../turns/budget.ts";
import type { Turn, WaitReason } from "../turns/turn.ts";
import { Alarm } from "../waiting.ts";
import type { Agent } from "./agent.ts";
import { amended } from "./amendments.ts";
import { diskNearlyFull } from "./disk.ts";
import type { Fleet } from "./fleet.ts";
import { byAge, isUnderWay, type Line, type Ready } from "./ready-queue.ts";

const STORE_RETRY_MS = 5000;
const LONG_WAIT_MS = 120_000;

const firstOf = ({ turns }: Line): Ready => turns[0] as Ready;

/**
 * Starts waiting turns, oldest first, as far as the limits allow. It looks only at the agents that have changed, and at
 * the first turn of each line of the ready queue, so its work does not grow with the number that wait.
 */
export class Scheduler {
  /** While set, no turn starts, for this reason. */
  closed?: string;
  #scheduling = false;
  #again = false;
  /** The agents that met an error, as on a full disk. */
  readonly #toRetry = new Map<Agent, Fleet>();
  readonly #alarm = new Alarm(() => this.schedule());

  constructor(
    private readonly fleets: Map<string, Fleet>,
    private readonly machines: Machines,
  ) {}

  /** Starting or ending a turn calls this again, so a call from within only asks for another round. */
  schedule(): void {
    this.#again = true;
    if (this.#scheduling) return;
    this.#scheduling = true;
    for (const [agent, fleet] of this.#toRetry) fleet.changed.add(agent);
    this.#toRetry.clear();
    try {
      while (this.#again || this.fleets.values().some(({ changed }) => changed.size > 0)) this.#round();
    } finally {
      this.#scheduling = false;
    }
    for (const fleet of this.fleets.values()) {
      fleet.notifier.review();
      fleet.changes.announce();
    }
  }

  /** Starts one turn at most, since that changes the order of the lines and the room for them. */
  #round(): void {
    this.#again = false;
    const fleets = [...this.fleets.values()];
    for (const fleet of fleets) {
      for (const agent of fleet.changed) {
        fleet.changed.delete(agent);
        this.#retryOnError(fleet, agent, () => this.#enqueueIfReady(fleet, agent));
      }
    }
    const lines = fleets.flatMap((fleet) => fleet.ready.lines.map((line) => ({ fleet, line, first: firstOf(line) })));
    this.machines.startRound();
    for (const { fleet, line, first } of lines.sort((a, b) => byAge(a.first, b.first))) {
      this.#retryOnError(fleet, first.agent, () => this.#startOrWait(fleet, line));
      if (this.#again) return;
    }
    const retryAt = this.#toRetry.size > 0 ? Date.now() + STORE_RETRY_MS : Infinity;
    this.#alarm.set(lines.reduce((at, { line }) => Math.min(at, line.reason?.until ?? Infinity), retryAt));
  }

  #enqueueIfReady(fleet: Fleet, agent: Agent): void {
    const after = agent.record.state === "queued" ? fleet.dependencies.whyWait(agent) : undefined;
    const turn = agent.record.state === "queued" ? agent.queue.waiting[0] : undefined;
    const reason = turn && whyAgentWaits(agent, turn, after);
    if (turn?.launch && !reason) {
      agent.waitsWith = fleet.ready.add({ agent, turn, launch: turn.launch });
      return;
    }
    fleet.ready.remove(agent);
    agent.waitsWith = { reason };
    this.#passOnReason(fleet, agent);
  }

  #startOrWait(fleet: Fleet, line: Line): void {
    const first = firstOf(line);
    const before = line.reason;
    const reason = this.#whyLineWaits(fleet, line);
    line.reason = reason;
    const isNews = reason?.needsCaller !== before?.needsCaller || !reason?.long !== !before?.long;
    const untold = isNews ? line.turns.map(({ agent }) => agent) : [...line.newcomers];
    line.newcomers.clear();
    for (const agent of untold) this.#retryOnError(fleet, agent, () => this.#passOnReason(fleet, agent));
    if (!reason) first.agent.queue.start(first.turn, first.launch);
  }

  #passOnReason(fleet: Fleet, agent: Agent): void {
    fleet.dependencies.changed(agent);
    agent.notices.ofWait(agent.queue.waiting[0]);
  }

  #whyLineWaits(fleet: Fleet, line: Line): WaitReason | undefined {
    const { agent, turn, launch } = firstOf(line);
    if (this.closed) return { why: this.closed };
    if (isUnderWay(turn)) return undefined;
    const limit =
      fleet.batches.whyWait(agent.payer.record, turn.record) ??
      dailyLimit(fleet) ??
      usageLimit(fleet, amended(agent.record, turn.record.change), launch) ??
      diskNearlyFull([fleet.home.state, fleet.home.worktrees, agent.record.spec.place.cwd]);
    if (limit) return limit;
    const here = (): WaitReason | undefined => this.#noRoom(fleet);
    return this.machines.place(agent, { config: fleet.config, env: launch.env }, here, line.turns.length);
  }

  /** A limit from the config is for the project. The default comes from the machine's memory, which all projects share. */
  #noRoom(fleet: Fleet): WaitReason | undefined {
    const { max_running } = fleet.config;
    const sharing = max_running ? [fleet] : [...this.fleets.values()];
    const runningHere = sharing.flatMap(({ running }) => [...running]).filter(({ record }) => !record.remote);
    const most = max_running ?? defaults.max_running;
    return runningHere.length >= most ? { why: `max_running ${most}` } : undefined;
  }

  #retryOnError(fleet: Fleet, agent: Agent, work: () => void): void {
    try {
      work();
    } catch (error) {
      log(`${agent.record.name}: ${messageOf(error)}`);
      fleet.ready.remove(agent);
      agent.waitsWith = { reason: { why: messageOf(error), needsCaller: true } };
      this.#toRetry.set(agent, fleet);
      this.#again = true;
    }
  }
}

/** The reasons that are an agent's own. Only a change to that agent, or to one that it comes after, ends them. */
function whyAgentWaits(agent: Agent, turn: Turn, after: WaitReason | undefined): WaitReason | undefined {
  const { outcome } = agent.record;
  const { spec, spent } = agent.payer.record;
  if (isUnderWay(turn) && turn.launch) return undefined;
  if (after) return after;
  if (outcome === "blocked" && !turn.record.urgent)
    return { why: "an answer to its question", needsCaller: true, quiet: true };
  if (agent.turnsBlocked) return { why: "another call to this agent" };
  if (!turn.launch && turn.launchProblem) return { why: turn.launchProblem, needsCaller: true };
  if (!turn.launch) return { why: "a client to bring an environment, after the daemon's restart" };
  const why = overOwnBudget(spec.budget, spent);
  return why ? { why, needsCaller: true } : undefined;
}

function dailyLimit(fleet: Fleet): WaitReason | undefined {
  const why = overDailyBudget(fleet);
  return why ? { why, needsCaller: true, until: nextHour() } : undefined;
}

function usageLimit({ quotas }: Fleet, record: AgentRecord, launch: Launch): WaitReason | undefined {
  const pause = record.spec.fallback ? undefined : quotas.pause(record, launch);
  if (!pause) return undefined;
  const { until, error } = pause;
  const why = `a usage limit, until ${new Date(until).toISOString()}: ${oneLine(error, 200)}`;
  return { why, until, long: until - Date.now() > LONG_WAIT_MS };
}
