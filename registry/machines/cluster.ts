import { inBackground } from "../background.ts";
import { tagged } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { Kubernetes } from "../schemas/machines.ts";
import { parse } from "../schemas/parse.ts";
import { oneLine } from "../text.ts";
import { Alarm, atMost, succeeds } from "../waiting.ts";
import { Host, HostGone, type HostOwner } from "./host.ts";
import { CONTAINER, jobManifest } from "./job-manifest.ts";
import { exitCodeOf, isOver, listing, whyNotRunning } from "./job-status.ts";

const POLL_MS = 1000;
/** How often a pod with a sidecar is polled while no turn waits. */
const SIDECAR_POLL_MS = 15_000;
/** Not kubectl's `--request-timeout`: with that flag, it does not use the settings of the pod that it runs in. */
const KUBECTL_MS = 30_000;

/** One of deleg8's Jobs, which has one pod. */
interface Job {
  host: Host;
  /** Its pod's name, while that runs. */
  pod?: string;
  /** The cluster's reason why it does not. */
  problem?: string;
  /** The cluster has added a container to its pod, which would keep the Job running for ever. */
  hasSidecar?: boolean;
}

/** The Jobs that one `kubernetes` machine has. The cluster places them, limits them and clears them away. */
export class Cluster {
  readonly jobs = new Map<string, Job>();
  /** How many pods the waiting turns need on top of those that run. */
  wanted = 0;
  /** Why the cluster could not be asked, or refused a Job. */
  #refusal?: string;
  /** Why the last pod ended before it ran. */
  #startFailure?: string;
  /** While such a pod is listed, no other is started, so that a broken template does not flood the cluster. */
  #podsAreFailing = false;
  env: Env = {};
  #refreshing?: Promise<void>;
  #watching = false;
  readonly #nextPoll = new Alarm(() => inBackground(this.watch()));
  readonly #ran = new Set<string>();

  constructor(
    readonly name: string,
    public settings: Kubernetes,
    private readonly owner: HostOwner,
  ) {}

  get maxPods(): number {
    return this.settings.max_pods ?? 1;
  }

  get hasJobsToEnd(): boolean {
    return this.jobs.values().some(({ hasSidecar }) => hasSidecar);
  }

  /** Why no new pod is coming. */
  get problem(): string | undefined {
    return this.#refusal ?? this.jobs.values().find(({ problem }) => problem)?.problem ?? this.#startFailure;
  }

  get #labels(): Record<string, string> {
    return { "deleg8/owner": this.owner.id, "deleg8/machine": Bun.hash(this.name).toString(36) };
  }

  get #selector(): string {
    return `--selector=${Object.entries(this.#labels).map(([label, value]) => `${label}=${value}`)}`;
  }

  get #kubectl(): string[] {
    const { context, namespace } = this.settings;
    return [
      "kubectl",
      ...(context ? [`--context=${context}`] : []),
      ...(namespace ? [`--namespace=${namespace}`] : []),
    ];
  }

  job(name: string): Job {
    return this.jobs.getOrInsertComputed(name, () => {
      const command = async (env: Env): Promise<string[]> => {
        this.env = env;
        await this.#refresh();
        const job = this.jobs.get(name);
        if (!job) throw new HostGone("its pod is gone");
        if (!job.pod) throw new Refusal("machine_failed", job.problem ?? "its pod is not running");
        return [...this.#kubectl, "exec", "--stdin", `--container=${CONTAINER}`, job.pod, "--", "sh"];
      };
      return { host: new Host(`${this.name} (${name})`, { command }, this.owner) };
    });
  }

  /** Follows the cluster, and starts Jobs, for as long as pods are `wanted`. */
  async watch(): Promise<void> {
    if (this.#watching) return;
    this.#watching = true;
    do {
      this.#refusal = await this.#adjust().then(() => undefined, messageOf);
      this.owner.changed();
      await Bun.sleep(POLL_MS);
    } while (this.wanted > 0 || (this.#pending().length > 0 && !this.#refusal));
    this.#watching = false;
    this.#refusal = undefined;
    this.#startFailure = undefined;
  }

  /** Rejects with what would keep a pod from being started or reached. It starts none. */
  async check(): Promise<void> {
    await this.#refresh();
    await this.#create("--dry-run=server");
    await this.#run(["auth", "can-i", "create", "pods", "--subresource=exec"]).catch(() => {
      throw new Refusal("machine_failed", "You may not create pods/exec there. See examples/kubernetes/role.yaml.");
    });
  }

  async deleteAll(): Promise<void> {
    await this.#delete(this.#selector);
  }

  #create(...flags: string[]): Promise<string> {
    const manifest = jobManifest(this.settings.pod, this.#labels, this.owner.id, this.env);
    return this.#run(["create", "--filename=-", ...flags], manifest);
  }

  #delete(...jobs: string[]): Promise<string> {
    return this.#run(["delete", "jobs", "--wait=false", "--ignore-not-found", ...jobs]);
  }

  #pending(): string[] {
    return [...this.jobs].filter(([, { pod }]) => !pod).map(([name]) => name);
  }

  async #adjust(): Promise<void> {
    await this.#refresh();
    // The turns that wait may fit in the pods that have just been seen.
    this.owner.changed();
    const pending = this.#pending();
    // A pod that never ran would never end by itself.
    if (this.wanted === 0 && pending.length > 0) {
      for (const name of pending) this.jobs.delete(name);
      await this.#delete(...pending);
    }
    if (this.#podsAreFailing) return;
    for (let more = Math.min(this.wanted - pending.length, this.maxPods - this.jobs.size); more > 0; more--)
      await this.#create();
  }

  #refresh(): Promise<void> {
    this.#refreshing ??= this.#list().finally(() => {
      this.#refreshing = undefined;
      this.#nextPoll.set(this.hasJobsToEnd ? Date.now() + SIDECAR_POLL_MS : undefined);
    });
    return this.#refreshing;
  }

  async #list(): Promise<void> {
    const text = await this.#run(["get", "jobs,pods", "--output=json", this.#selector]);
    const items = parse(listing, JSON.parse(text), "kubectl's answer").items;
    const onlySidecarLeft: string[] = [];
    const alive = new Set<string>();
    for (const item of items.filter((item) => item.kind === "Job" && !isOver(item))) {
      const { name } = item.metadata;
      const pod = items.find(({ metadata }) => metadata.ownerReferences[0]?.name === name);
      if (pod && isOver(pod)) continue;
      if (pod && exitCodeOf(pod) !== undefined) {
        onlySidecarLeft.push(name);
        continue;
      }
      alive.add(name);
      if (pod?.status.phase === "Running" && !this.#ran.has(name)) {
        this.#ran.add(name);
        this.#startFailure = undefined;
      }
      const problem = pod ? whyNotRunning(pod) : await this.#whyNoPod(name);
      const running = pod?.status.phase === "Running" ? pod : undefined;
      const hasSidecar = running && running.status.containerStatuses.length > 1;
      Object.assign(this.job(name), { pod: running?.metadata.name, problem, hasSidecar });
    }
    for (const [name, { host }] of this.jobs) {
      if (alive.has(name)) continue;
      this.jobs.delete(name);
      host.close();
    }
    const neverRan = items.filter(
      (item) =>
        (item.status.phase === "Failed" || exitCodeOf(item)) &&
        !item.metadata.deletionTimestamp &&
        !this.#ran.has(item.metadata.ownerReferences[0]?.name ?? ""),
    );
    this.#podsAreFailing = neverRan.length > 0;
    this.#startFailure = neverRan.map(whyNotRunning).find(Boolean) ?? this.#startFailure;
    // If the cluster refuses, the next poll tries again.
    if (onlySidecarLeft.length > 0) await succeeds(this.#delete(...onlySidecarLeft));
  }

  /** A quota or an admission rule that refuses a pod says so only in an event. */
  async #whyNoPod(job: string): Promise<string | undefined> {
    const events = ["get", "events", `--field-selector=involvedObject.name=${job},type=Warning`];
    const text = await this.#run([...events, "--output=jsonpath={.items[*].message}"]).catch(() => "");
    return oneLine(text, 400) || undefined;
  }

  async #run(args: string[], input?: object): Promise<string> {
    const child = Bun.spawn([...this.#kubectl, ...args], {
      cwd: "/",
      env: { ...this.env, ...tagged() },
      stdio: [input ? Buffer.from(JSON.stringify(input)) : "ignore", "pipe", "pipe"],
    });
    const ended = await atMost(KUBECTL_MS, Promise.all([child.stdout.text(), child.stderr.text(), child.exited]));
    if (!ended) child.kill();
    const [output, errors, code] = ended ?? ["", `The cluster did not answer within ${KUBECTL_MS / 1000} s.`, 1];
    if (code !== 0)
      throw new Refusal("machine_failed", `kubectl ${args[0]} failed: ${oneLine(errors.trim().slice(-600), 600)}`);
    return output;
  }
}
