import type { Launch } from "../backends/contract.ts";
import { Locks } from "../gate/locks.ts";
import type { Machines } from "../machines/machines.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env, Home } from "../schemas/home.ts";
import { nearNames } from "../schemas/parse.ts";
import { type Secrets, secretsOf } from "../secrets.ts";
import type { AgentRecord, Place, Spent, TurnRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { overDailyBudget } from "../turns/budget.ts";
import type { Quotas } from "../turns/quota.ts";
import type { Pipeline } from "../turns/stage.ts";
import { launchName } from "../turns/turn.ts";
import { Announcer } from "../waiting.ts";
import { openWorkspace, type Workspace } from "../worktrees/workspace.ts";
import { Agent, type AgentServices } from "./agent.ts";
import { Batches } from "./batches.ts";
import { Dependencies } from "./dependencies.ts";
import { Groups } from "./groups.ts";
import { isBusy } from "./lifecycle.ts";
import { Notifier } from "./notify.ts";
import { ReadyQueue } from "./ready-queue.ts";

/** One project's agents. Only those with something in memory are `live`; the others are read from the store. */
export class Fleet implements AgentServices {
  readonly live = new Map<string, Agent>();
  /** Names that a `spawn` has taken but not yet stored. Each promise settles when it has, or has given up. */
  readonly spawning = new Map<string, Promise<unknown>>();
  readonly batches: Batches = new Batches(this);
  readonly dependencies: Dependencies = new Dependencies(this);
  readonly pipeline: Pipeline;
  readonly ready = new ReadyQueue();
  readonly running = new Set<Agent>();
  /** The agents that have changed since the scheduler last looked. */
  readonly changed = new Set<Agent>();
  readonly locks = new Locks();
  /** Announced when an agent's state or a notice has changed. */
  readonly changes = new Announcer();
  /** Announced when a frame has been stored. */
  readonly frames = new Announcer();
  /** The last config that could be read. */
  config: Config = {};
  /** What another machine has set for the turns that it runs here. It goes over the config. */
  limits: Config = {};
  /** The last caller's, for work that no call asked for. */
  env: Env = process.env as Env;
  /** A caller or the last daemon has brought an environment, so `env` and `config` are the user's. */
  attended = false;
  /** The turns that the last daemon left open. */
  readonly recovered: TurnRecord[] = [];
  readonly notifier: Notifier = new Notifier(this);
  /** The busy agents, each under its own name, under its batch's, and under none. The pipeline's reviewers are left out. */
  readonly #busy = new Groups<string | undefined, Agent>();
  /** The agents with open turns, by the names of those turns' launches, or under none if a turn has lost its launch. */
  readonly #byLaunch = new Groups<string | undefined, Agent>();
  #inRound = false;

  constructor(
    /** It changes if the project's folder is renamed. */
    public root: string,
    readonly home: Home,
    readonly store: Store,
    readonly quotas: Quotas,
    readonly machines: Machines,
    pipelineFor: (fleet: Fleet) => Pipeline,
    private readonly onChange: () => void,
  ) {
    this.pipeline = pipelineFor(this);
  }

  get secrets(): Secrets {
    return secretsOf(this.root);
  }

  get busy(): Agent[] {
    return [...this.busyIn()];
  }

  /** The busy agents that a name stands for: a batch's, or one agent. With no name, all of them. */
  busyIn(name?: string): ReadonlySet<Agent> {
    return this.#busy.get(name);
  }

  /** Whether any of these busy agents will get on with no caller's help. */
  goesOn(name?: string): boolean {
    const busy = this.busyIn(name);
    return !busy.isDisjointFrom(this.running) || busy.values().some(({ held }) => !held);
  }

  get lacksLaunch(): boolean {
    return this.#byLaunch.get(undefined).size > 0;
  }

  /** The launches of the open turns, by name. */
  get launches(): [string, Launch][] {
    return this.#byLaunch.keys().flatMap((name) => {
      const [agent] = this.#byLaunch.get(name);
      const turn = agent?.queue.all.find(({ record, launch }) => launch && launchName(record) === name);
      return name && turn?.launch ? [[name, { ...turn.launch, limits: this.limits }]] : [];
    });
  }

  /** One that is not live is made afresh, so change it before awaiting anything, or inside its `blockTurnsDuring`. */
  agent(record: AgentRecord): Agent {
    return this.live.get(record.name) ?? new Agent(this, record);
  }

  lookUp(name: string): Agent | undefined {
    const live = this.live.get(name);
    if (live) return live.removed ? undefined : live;
    const record = this.store.agents.byName(this.root, name);
    return record && this.agent(record);
  }

  /** Nothing if the agent has been removed, even if a new one has its name. */
  lookUpSame({ name, key }: { name: string; key: string }): Agent | undefined {
    const agent = this.lookUp(name);
    return agent?.record.key === key ? agent : undefined;
  }

  find(name: string, field = "agent_id"): Agent {
    const agent = this.lookUp(name);
    if (agent) return agent;
    if (this.batches.get(name))
      throw new Refusal("is_batch", `${field}: ${name} is a batch. Name one of its agents; output lists them.`, name);
    const reaped = this.store.notices
      .of(this.root)
      .find((notice) => notice.agent === name && notice.kind === "removed");
    const near = reaped ? `${reaped.text}.` : nearNames(name, this.store.agents.names(this.root));
    const hint = near || "Use list to see its agents, or spawn to start one.";
    throw new Refusal("no_agent", `${field}: there is no agent ${name} in ${this.root}. ${hint}`, name);
  }

  /** The agents that these names stand for, each once. A batch's come in the order of its items. */
  expand(names: string[], field = "agent_id"): Agent[] {
    const agents = [...new Set(names)].flatMap((name) =>
      this.batches.get(name)
        ? this.store.batches.agents(this.root, name).map((record) => this.agent(record))
        : this.find(name, field),
    );
    return [...new Map(agents.map((agent) => [agent.record.key, agent])).values()];
  }

  /** Lets a call that was sent right behind a `spawn` find that agent. */
  async spawned(names: string[] = [...this.spawning.keys()]): Promise<void> {
    await Promise.allSettled(names.map((name) => this.spawning.get(name)));
  }

  ownerOf({ spec: { owner } }: AgentRecord): Agent | undefined {
    const author = owner && this.live.get(owner.name);
    return author?.record.key === owner?.key ? author : undefined;
  }

  /** The turn that an agent's results show. */
  shownTurn({ unsaved, queue, record: { shown } }: Agent): TurnRecord | undefined {
    const inMemory = [queue.active?.turn.record, ...unsaved, queue.waiting[0]?.record].find(
      (turn) => turn?.id === shown,
    );
    return inMemory ?? (shown === undefined ? undefined : this.store.turns.byId(shown));
  }

  workspace(place: Place, env: Env): Workspace {
    return openWorkspace({ ...place, home: this.home, store: this.store, env });
  }

  /** Holds the agent in memory, and has the scheduler look at it in its next round. */
  keep(agent: Agent): void {
    if (!agent.removed) this.live.set(agent.record.name, agent);
    this.#index(agent);
  }

  /** Follows up a change to an agent: keeps it in memory only if need be, and tells the supervisor. */
  agentChanged(agent: Agent): void {
    const { name } = agent.record;
    if (!agent.fullyStored && !agent.removed) this.live.set(name, agent);
    else if (this.live.get(name) === agent) this.live.delete(name);
    this.inOneRound(() => this.#index(agent));
  }

  #index(agent: Agent): void {
    const { record, run, queue, removed } = agent;
    this.changed.add(agent);
    if (run) this.running.add(agent);
    else this.running.delete(agent);
    const isListed = isBusy(record.state) && !removed && !record.spec.owner;
    this.#busy.set(agent, isListed ? [record.name, record.spec.batch, undefined] : []);
    const launchNames = queue.all.map(({ record, launch }) => launch && launchName(record));
    this.#byLaunch.set(agent, launchNames);
  }

  /** Makes changes to many agents, and only then has the scheduler and all who wait look at them. */
  inOneRound(changes: () => unknown): void {
    const isOutermost = !this.#inRound;
    this.#inRound = true;
    try {
      changes();
    } finally {
      this.#inRound = !isOutermost;
      if (isOutermost) this.onChange();
    }
  }

  ended(agent: AgentRecord, turn: TurnRecord, launch?: Launch): void {
    if (agent.spec.owner) return;
    this.pipeline.ended(agent, turn, launch);
    this.batches.ended(agent, turn);
    this.notifier.turnEnded(agent, turn.result);
  }

  enforceBatchBudget(spender: AgentRecord, spent: Spent): void {
    const error = this.batches.spend(spender, spent);
    if (!error) return;
    for (const { run, payer } of this.running)
      if (payer.record.spec.batch === spender.spec.batch) run?.stop({ outcome: "over_budget", error });
  }

  enforceDailyBudget(): void {
    const error = overDailyBudget(this);
    if (error) for (const { run } of this.running) run?.stop({ outcome: "over_budget", error });
  }
}
