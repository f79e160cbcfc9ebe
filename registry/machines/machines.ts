import { writeFileSync } from "node:fs";
import { inBackground } from "../background.ts";
import { defaults } from "../config/defaults.ts";
import { readText } from "../files.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import { type Env, type Home, inState } from "../schemas/home.ts";
import { ANY, type Kubernetes, type Machine } from "../schemas/machines.ts";
import type { AgentFacts, AgentRecord, Spec } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { Cluster } from "./cluster.ts";
import { Host, type HostOwner } from "./host.ts";
import { overSsh } from "./ssh.ts";

const MAX_RUNNING = 8;
/** A machine that is away is tried again only when a turn looks for room. */
const RETRY_ANY_MS = 10_000;
const DAY_MS = 24 * 3_600_000;

/** Why a turn cannot start on a machine now. See `WaitReason`. */
interface NoPlace {
  why: string;
  long?: boolean;
  until?: number;
  needsCaller?: boolean;
}

type Setting = { config: Config; env: Env };

/** What placing an agent needs of it. */
interface Placeable {
  readonly record: AgentRecord;
  readonly config: Config;
  update(facts: AgentFacts): void;
  updateSpec(change: Pick<Spec, "machine">): void;
}

function machineNamed(name: string, { machines = {} }: Config): Machine {
  const found = Object.hasOwn(machines, name) && machines[name];
  if (found) return found;
  const known = Object.keys(machines);
  const wayOut = known.length ? `Use ${[...known, ANY].join(", ")}, or add` : "Add";
  throw new Refusal(
    "not_found",
    `machine: there is no ${name}. ${wayOut} it to machines in ~/.claude/deleg8.local.md.`,
    name,
  );
}

/** The other machines of all projects, and which of them an agent's turn goes to. */
export class Machines implements HostOwner {
  readonly #hosts = new Map<string, Host>();
  readonly #clusters = new Map<string, Cluster>();
  /** For each cluster, how many turns have found no pod in this round of the scheduler. */
  readonly #unplaced = new Map<Cluster, number>();
  #id?: string;

  constructor(
    private readonly home: Home,
    private readonly store: Store,
    readonly changed: () => void,
  ) {}

  get id(): string {
    const file = inState(this.home, "daemon.id");
    if (!this.#id && !readText(file)) writeFileSync(file, crypto.getRandomValues(new Uint8Array(6)).toHex());
    this.#id ??= readText(file);
    return this.#id;
  }

  get runningTurns(): number {
    const pods = [...this.#clusters.values()].flatMap(({ jobs }) => [...jobs.values()].map(({ host }) => host));
    return [...this.#hosts.values(), ...pods].reduce((sum, { running }) => sum + running.size, 0);
  }

  /** Whether a Job would run for ever if this daemon left now. */
  get hasJobsToEnd(): boolean {
    return this.#clusters.values().some((cluster) => cluster.hasJobsToEnd);
  }

  hasAgent(key: string): boolean {
    return this.store.agents.byKey(key) !== undefined;
  }

  /** What ssh reaches, or the pod of this Job. */
  host(name: string, { ssh = "", kubernetes }: Machine, job: string | undefined, { config, env }: Setting): Host {
    const host = kubernetes
      ? this.cluster(name, kubernetes, env).job(job ?? "").host
      : this.#hosts.getOrInsertComputed(`${name} ${ssh}`, () => new Host(name, overSsh(ssh), this));
    const { release_ms = defaults.release_ms, keep_days = defaults.keep_days } = config;
    return Object.assign(host, { env, stay: { idleMs: release_ms, keepMs: keep_days * DAY_MS } });
  }

  cluster(name: string, settings: Kubernetes, env: Env): Cluster {
    const key = JSON.stringify([name, settings.context, settings.namespace]);
    const cluster = this.#clusters.getOrInsertComputed(key, () => new Cluster(name, settings, this));
    return Object.assign(cluster, { settings, env });
  }

  /** The host that has an agent's files. */
  hostOf({ record: { spec, remote }, config }: Placeable, env: Env): Host | undefined {
    return remote && this.host(spec.machine ?? "", remote.reached, remote.job, { config, env });
  }

  /** Rejects with the reason if an agent could not start there. */
  async check(name: string, setting: Setting): Promise<void> {
    const machine = machineNamed(name, setting.config);
    if (!machine.kubernetes) {
      await this.host(name, machine, undefined, setting).connect();
      return;
    }
    const cluster = this.cluster(name, machine.kubernetes, setting.env);
    if (cluster.jobs.size === 0) await cluster.check();
  }

  startRound(): void {
    this.#unplaced.clear();
    for (const cluster of this.#clusters.values()) cluster.wanted = 0;
  }

  /**
   * Finds room for an agent's next turn, and has it record the place. `noRoomHere` is about this machine. `waiting` is
   * how many turns wait for the same room, this one among them.
   */
  place(agent: Placeable, setting: Setting, noRoomHere: () => NoPlace | undefined, waiting = 1): NoPlace | undefined {
    const { machine } = agent.record.spec;
    if (!machine) return noRoomHere();
    if (machine !== ANY) {
      try {
        return this.#placeOn(machine, agent, setting, waiting);
      } catch (error) {
        return { why: messageOf(error), needsCaller: true };
      }
    }
    const here = noRoomHere();
    const names = here ? Object.keys(setting.config.machines ?? {}) : [];
    const name = names.find((each) => !this.#placeOn(each, agent, setting, waiting));
    if (here && !name) return { why: "room on any machine", until: Date.now() + RETRY_ANY_MS };
    agent.updateSpec({ machine: name });
    return undefined;
  }

  #placeOn(name: string, agent: Placeable, setting: Setting, waiting: number): NoPlace | undefined {
    const { record } = agent;
    const machine = machineNamed(name, setting.config);
    const { ssh, kubernetes, max_running = MAX_RUNNING } = machine;
    const reached = ssh ? { ssh } : { kubernetes };
    const take = (job: string | undefined, most: number): NoPlace | undefined => {
      const host = this.host(name, machine, job, setting);
      const reason = host.running.size < most ? whyNotConnected(host) : { why: `max_running of ${name}` };
      if (reason) return reason;
      const fresh = { job, project: Bun.hash(record.project).toString(36), seen: 0 };
      agent.update({ remote: { ...(record.remote && record.remote.job === job ? record.remote : fresh), reached } });
      return undefined;
    };
    if (!kubernetes) return take(undefined, max_running);

    const cluster = this.cluster(name, kubernetes, setting.env);
    const pods = [...cluster.jobs].filter(([, { pod }]) => pod);
    const perPod = Math.ceil(max_running / cluster.maxPods);
    const running = pods.reduce((sum, [, { host }]) => sum + host.running.size, 0);
    const unplaced = this.#unplaced.get(cluster) ?? 0;
    if (running + unplaced >= max_running) return { why: `max_running of ${name}` };
    const own = pods.find(([job]) => job === record.remote?.job);
    const [job] = own ?? pods.find(([, { host }]) => host.running.size < perPod) ?? [];
    if (job) return take(job, perPod);

    const withoutPod = Math.min(unplaced + waiting, max_running - running);
    this.#unplaced.set(cluster, withoutPod);
    cluster.wanted = Math.ceil(withoutPod / perPod);
    inBackground(cluster.watch());
    const { problem } = cluster;
    return { why: `a pod of ${name}${problem ? `: ${problem}` : ""}`, long: !!problem };
  }
}

function whyNotConnected(host: Host): NoPlace | undefined {
  if (host.connected) return undefined;
  if (Date.now() >= host.retryAt) host.connect().catch(() => {});
  const why = `a connection to ${host.name}${host.problem ? `. ${host.problem}` : ""}`;
  return host.connecting ? { why } : { why, long: !!host.problem, until: host.retryAt };
}
