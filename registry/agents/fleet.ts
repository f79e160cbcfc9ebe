import { Locks } from "../gate/locks.ts";
import { Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env, Home } from "../schemas/home.ts";
import { nearNames } from "../schemas/parse.ts";
import type { AgentRecord, Place, TurnRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { Changes } from "../waiting.ts";
import type { Workspace } from "../worktrees/contract.ts";
import { openWorkspace } from "../worktrees/workspace.ts";
import { Agent } from "./agent.ts";
import { isBusy } from "./lifecycle.ts";
import type { Quotas } from "./quota.ts";
import { Reaper } from "./reaper.ts";

/** One project's agents. Only those with something in memory are `live`; the others are read from the store. */
export class Fleet {
  readonly live = new Map<string, Agent>();
  /** Names that a `spawn` has taken but not yet stored. Each promise settles when it has, or has given up. */
  readonly arriving = new Map<string, Promise<unknown>>();
  readonly locks = new Locks();
  readonly reaper = new Reaper(this);
  /** Announced when an agent's state or a notice has changed. */
  readonly changes = new Changes();
  /** Announced when a frame has been stored. */
  readonly frames = new Changes();
  /** The last config that could be read. */
  config: Config = {};
  /** The last caller's, for work that no call asked for. */
  env: Env = process.env as Env;

  constructor(
    readonly root: string,
    readonly home: Home,
    readonly store: Store,
    readonly quotas: Quotas,
    private readonly schedule: () => void,
  ) {}

  get busy(): Agent[] {
    return [...this.live.values()].filter(({ record }) => isBusy(record.state));
  }

  /** One that is not live is made afresh, so change it before awaiting anything, or inside its `chore`. */
  agent(record: AgentRecord): Agent {
    return this.live.get(record.name) ?? new Agent(this, record);
  }

  lookUp(name: string): Agent | undefined {
    const live = this.live.get(name);
    if (live) return live.removed ? undefined : live;
    const record = this.store.agents.byName(this.root, name);
    return record && this.agent(record);
  }

  find(name: string, field = "agent_id"): Agent {
    const agent = this.lookUp(name);
    if (agent) return agent;
    const reaped = this.store.notices
      .of(this.root)
      .find((notice) => notice.agent === name && notice.kind === "removed");
    const near = reaped ? `${reaped.text}.` : nearNames(name, this.store.agents.names(this.root));
    const hint = near || "Use list to see its agents, or spawn to start one.";
    throw new Refusal(`${field}: there is no agent ${name} in ${this.root}. ${hint}`);
  }

  /** Lets a call that was sent right behind a `spawn` find that agent. */
  async arrivals(names: string[] = [...this.arriving.keys()]): Promise<void> {
    await Promise.allSettled(names.map((name) => this.arriving.get(name)));
  }

  /** The turn that an agent's results show. */
  shownTurn({ run, unsaved, queue, record: { shown } }: Agent): TurnRecord | undefined {
    const inMemory = [run?.turn.record, ...unsaved, queue[0]?.record].find((turn) => turn?.id === shown);
    return inMemory ?? (shown === undefined ? undefined : this.store.turns.byId(shown));
  }

  workspace(place: Place, env: Env): Workspace {
    return openWorkspace({ ...place, home: this.home, env });
  }

  keep(agent: Agent): void {
    if (!agent.removed) this.live.set(agent.record.name, agent);
  }

  /** Follows up a change to an agent: starts what can start, wakes those who wait, and sets the reaper. */
  review(agent: Agent): void {
    const { name } = agent.record;
    if (!agent.dormant && !agent.removed) this.keep(agent);
    else if (this.live.get(name) === agent) this.live.delete(name);
    this.schedule();
    this.frames.announce();
    if (!agent.run) this.reaper.plan();
  }
}
