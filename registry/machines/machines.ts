import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { defaults } from "../config/defaults.ts";
import { readText } from "../files.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Config } from "../schemas/config.ts";
import type { Env, Home } from "../schemas/home.ts";
import { ANY, type Kubernetes, type Machine } from "../schemas/machines.ts";
import type { AgentRecord } from "../store/records.ts";
import type { Store } from "../store/store.ts";
import { Cluster } from "./cluster.ts";
import { conversationPin } from "./conversations.ts";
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

interface CallersSide {
  config: Config;
  env: Env;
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
    const file = join(this.home.state, "daemon.id");
    if (!this.#id && !readText(file)) writeFileSync(file, crypto.getRandomValues(new Uint8Array(6)).toHex());
    this.#id ??= readText(file);
    return this.#id;
  }

  /** The hosts that run a turn. */
  get busy(): Host[] {
    const pods = [...this.#clusters.values()].flatMap(({ jobs }) => [...jobs.values()].map(({ host }) => host));
    return [...this.#hosts.values(), ...pods].filter(({ running }) => running.size > 0);
  }

  hasAgent(key: string): boolean {
    return this.store.agents.byKey(key) !== undefined;
  }

  /** What ssh reaches, or the pod of this Job. */
  host(name: string, { ssh = "", kubernetes }: Machine, job: string | undefined, { config, env }: CallersSide): Host {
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
  hostOf({ spec, remote }: AgentRecord, setting: CallersSide): Host | undefined {
    return remote && this.host(spec.machine ?? "", remote.reached, remote.job, setting);
  }

  /** Rejects with the reason if an agent could not start there. */
  async check(name: string, setting: CallersSide): Promise<void> {
    const machine = machineNamed(name, setting.config);
    if (!machine.kubernetes) return void (await this.host(name, machine, undefined, setting).connect());
    const cluster = this.cluster(name, machine.kubernetes, setting.env);
    if (cluster.jobs.size === 0) await cluster.check();
  }

  /** Clears up after an agent that has been removed. A host that is away does so when it is next reached. */
  async remove(record: AgentRecord, setting: CallersSide): Promise<void> {
    if (record.carried) this.store.ifRoom(() => this.store.journal.unpin(conversationPin(record.key)));
    const host = this.hostOf(record, setting);
    if (!host || !record.remote) return;
    const removing = host.ask("remove", { project: record.remote.project, key: record.key }).catch(() => {});
    if (host.connected) await removing;
  }

  startRound(): void {
    this.#unplaced.clear();
    for (const cluster of this.#clusters.values()) cluster.wanted = 0;
  }

  /** Finds room for an agent's next turn, and notes the place in its record. `noRoomHere` is about this machine. */
  place(record: AgentRecord, setting: CallersSide, noRoomHere: () => NoPlace | undefined): NoPlace | undefined {
    const { spec } = record;
    if (spec.machine !== ANY) {
      try {
        return this.#placeOn(spec.machine ?? "", record, setting);
      } catch (error) {
        return { why: messageOf(error), needsCaller: true };
      }
    }
    const here = noRoomHere();
    const names = here ? Object.keys(setting.config.machines ?? {}) : [];
    const name = names.find((each) => !this.#placeOn(each, record, setting));
    if (here && !name) return { why: "room on any machine", until: Date.now() + RETRY_ANY_MS };
    spec.machine = name;
    return undefined;
  }

  #placeOn(name: string, record: AgentRecord, setting: CallersSide): NoPlace | undefined {
    const machine = machineNamed(name, setting.config);
    const { ssh, kubernetes, max_running = MAX_RUNNING } = machine;
    const reached = ssh ? { ssh } : { kubernetes };
    const take = (job: string | undefined, most: number): NoPlace | undefined => {
      const host = this.host(name, machine, job, setting);
      const reason = host.running.size < most ? whyNotConnected(host) : { why: `max_running of ${name}` };
      if (reason) return reason;
      const project = Bun.hash(record.project).toString(36);
      if (!record.remote || record.remote.job !== job) record.remote = { reached, job, project, seen: 0 };
      record.remote.reached = reached;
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

    this.#unplaced.set(cluster, unplaced + 1);
    cluster.wanted = Math.ceil((unplaced + 1) / perPod);
    void cluster.watch();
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
