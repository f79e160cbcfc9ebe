import type { TurnRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { oneLine, someOf } from "../text.ts";
import { report } from "../turns/prompts.ts";
import type { WaitReason } from "../turns/turn.ts";
import type { Agent } from "./agent.ts";
import { isBusy } from "./lifecycle.ts";

interface DependenciesOwner {
  readonly store: Store;
  readonly live: ReadonlyMap<string, Agent>;
  lookUpSame(agent: { name: string; key: string }): Agent | undefined;
  shownTurn(agent: Agent): TurnRecord | undefined;
  keep(agent: Agent): void;
}

/** What the agents of one `spawn` with `after` still wait for. */
class Wait implements WaitReason {
  /** The question or the hold has a notice of its own. */
  readonly quiet = true;
  /** The names of the pending predecessors that cannot go on until a caller acts. */
  readonly stuck = new Set<string>();

  constructor(
    readonly list: string,
    readonly size: number,
    /** The names of the predecessors that have not completed, by key. */
    readonly pending: Map<string, string>,
  ) {}

  get needsCaller(): boolean {
    return this.stuck.size > 0;
  }

  get why(): string {
    const [stuck] = this.stuck;
    return `after ${someOf([...this.pending.values()])}${stuck ? `; ${stuck} is blocked or held` : ""}`;
  }
}

/** Follows the agents that others come `after`. A change to one of them costs the same however many wait for it. */
export class Dependencies {
  readonly #byList = new Map<string, Wait>();
  readonly #byPredecessor = new Map<string, Set<Wait>>();

  constructor(private readonly fleet: DependenciesOwner) {}

  /** If a predecessor has failed, this ends the agent's waiting turns. */
  whyWait({ record }: Agent): WaitReason | undefined {
    const list = this.fleet.store.dependencies.listOf(record.key);
    return list === undefined ? undefined : (this.#byList.get(list) ?? this.#load(list));
  }

  changed({ record: { key } }: Agent): void {
    for (const wait of this.#byPredecessor.get(key) ?? []) {
      const wasStuck = wait.needsCaller;
      this.#check(wait, key);
      if (wait.pending.size === 0) this.#byList.delete(wait.list);
      if (wait.pending.size > 0 && wait.needsCaller === wasStuck) continue;
      for (const agent of this.#dependants(wait)) this.fleet.keep(agent);
    }
  }

  #load(list: string): Wait | undefined {
    const { dependencies } = this.fleet.store;
    const pending = new Map(dependencies.pending(list).map(({ key, name }) => [key, name]));
    if (pending.size === 0) return undefined;
    const wait = new Wait(list, dependencies.size(list), pending);
    for (const key of pending.keys()) this.#check(wait, key);
    if (pending.size === 0) return undefined;
    for (const key of pending.keys()) this.#byPredecessor.getOrInsert(key, new Set()).add(wait);
    this.#byList.set(list, wait);
    return wait;
  }

  /** A report is stored as soon as its agent completes, since that agent may be removed later. */
  #check(wait: Wait, key: string): void {
    const { fleet } = this;
    const name = wait.pending.get(key) as string;
    const predecessor = fleet.lookUpSame({ name, key });
    wait.stuck.delete(name);
    if (predecessor) {
      const { state, outcome } = predecessor.record;
      if (predecessor.held || (outcome === "blocked" && !isBusy(state))) wait.stuck.add(name);
      if (isBusy(state) || !outcome || outcome === "blocked") return;
    }
    const result = predecessor && fleet.shownTurn(predecessor)?.result;
    if (result?.outcome === "completed") {
      fleet.store.atomically(() =>
        fleet.store.dependencies.saveReport(wait.list, key, report(name, result, wait.size)),
      );
      this.#stopWaitingFor(wait, key);
      return;
    }
    const error = result?.error ? `: ${oneLine(result.error, 200)}` : ".";
    this.#callOff(wait, result ? `${name} ended ${result.outcome}${error}` : `${name} was removed.`);
  }

  #callOff(wait: Wait, cause: string): void {
    const { store } = this.fleet;
    for (const { record, queue } of this.#dependants(wait)) {
      const error = `Not started, because ${cause}\nTo run ${record.name} anyway, send it its prompt.`;
      queue.drop({ outcome: "failed", error });
      store.ifRoom(() => store.dependencies.release(record.key));
    }
    for (const key of wait.pending.keys()) this.#stopWaitingFor(wait, key);
  }

  #stopWaitingFor(wait: Wait, key: string): void {
    wait.pending.delete(key);
    const waits = this.#byPredecessor.get(key);
    if (waits?.delete(wait) && waits.size === 0) this.#byPredecessor.delete(key);
  }

  #dependants({ list }: Wait): Agent[] {
    const { store, live } = this.fleet;
    const agents = store.dependencies.dependantNames(list).flatMap((name) => live.get(name) ?? []);
    return agents.filter(({ record }) => record.state === "queued");
  }
}
