import { inBackground } from "../background.ts";
import { log } from "../log.ts";
import { messageOf } from "../refusal.ts";
import { Alarm } from "../waiting.ts";
import type { Agent } from "./agent.ts";
import type { Fleet } from "./fleet.ts";
import { isBusy } from "./lifecycle.ts";
import { removeAgent } from "./remove.ts";

const RETRY_MS = 60_000;
/** Notices for this window go to whoever calls next. */
const NO_WINDOW = { pid: 0, host: 0 };

/** Removes a project's agents when their `idle_ttl` or `dead_ttl` runs out. */
export class Reaper {
  readonly #alarm = new Alarm(() => inBackground(this.sweep()));
  #sweeping?: Promise<void>;
  #notBefore = 0;

  constructor(private readonly fleet: Fleet) {}

  plan(): void {
    const next = this.#next();
    this.#alarm.set(next && Math.max(next.at, this.#notBefore));
  }

  /** Removes all that are due. Never rejects. */
  sweep(): Promise<void> {
    this.#sweeping ??= this.#removeDue()
      .catch((error) => {
        log(`reaping in ${this.fleet.root}: ${messageOf(error)}`);
        this.#notBefore = Date.now() + RETRY_MS;
        this.#alarm.set(this.#notBefore);
      })
      .finally(() => {
        this.#sweeping = undefined;
      });
    return this.#sweeping;
  }

  #next(): { key: string; at: number } | undefined {
    const { store, root, config } = this.fleet;
    return store.agents.nextToExpire(root, { idle: config.idle_ttl, dead: config.dead_ttl });
  }

  async #removeDue(): Promise<void> {
    const { fleet } = this;
    for (let due = this.#next(); due && Math.max(due.at, this.#notBefore) <= Date.now(); due = this.#next()) {
      const record = fleet.store.agents.byKey(due.key);
      const agent = record && fleet.agent(record);
      // An agent that a call is working on is looked at again when that call is done.
      if (!agent || agent.turnsBlocked || isBusy(agent.record.state)) return this.#alarm.set(undefined);
      await this.#remove(agent);
    }
    this.plan();
  }

  /** Leaves a notice if something would otherwise go unseen: unmerged work, or an end that no caller was told of. */
  async #remove(agent: Agent): Promise<void> {
    const { fleet } = this;
    const { name } = agent.record;
    const untold = fleet.store.notices
      .of(fleet.root)
      .findLast((notice) => notice.agent === name && (notice.kind === "finished" || notice.kind === "failed"));
    const { backend, session_id, branch } = await removeAgent(fleet, agent, fleet.env).catch((error) => {
      // Its ttl starts again, so that it does not stand in the others' way.
      fleet.lookUp(name)?.commit(["drop"]);
      throw error;
    });
    if (!branch && !untold) return;
    const parts = [
      `${name} was removed when its ttl ran out`,
      untold?.text,
      session_id && `spawn with backend ${backend} and session_id ${session_id} picks its conversation up`,
      branch && `its unmerged work is on the branch ${branch}`,
    ];
    const text = parts.filter(Boolean).join("; ");
    fleet.store.notices.add(fleet.root, { agent: name, window: NO_WINDOW, kind: "removed", text });
    fleet.changes.announce();
  }
}
