import { z } from "zod";
import { readSettings, resolvePath, userHome } from "../config/settings-files.ts";
import { tagged } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import type { Env } from "../schemas/home.ts";
import type { Kubernetes } from "../schemas/machines.ts";
import { parse } from "../schemas/parse.ts";
import { oneLine } from "../text.ts";
import { Alarm, atMost, succeeds } from "../waiting.ts";
import { Host, HostGone, type HostOwner } from "./host.ts";
import { folderThere } from "./send-release.ts";

const LOOK_MS = 1000;
/** How often a pod with a sidecar is looked at while no turn waits. */
const SIDECAR_LOOK_MS = 15_000;
/** Not kubectl's `--request-timeout`: with that flag, it does not use the settings of the pod that it runs in. */
const KUBECTL_MS = 30_000;
/** How long a new pod waits for its first connection. */
const FIRST_STAY_S = 600;
/** An ended Job stays long enough for its reason to be read. */
const ENDED_JOB_S = 5;
const CONTAINER = "deleg8";
/** A container that waits for one of these reasons is on its way. */
const STARTING = /^(ContainerCreating|PodInitializing)$/;

const template = z.looseObject({
  metadata: z.looseObject({ labels: z.record(z.string(), z.string()).optional() }).optional(),
  spec: z.looseObject({
    containers: z.array(z.looseObject({ image: z.string() })).min(1),
    initContainers: z.array(z.unknown()).default([]),
  }),
});

const reason = z.object({ reason: z.string(), message: z.string() }).partial();
const terminated = reason.extend({ exitCode: z.int() });
const container = z.object({ name: z.string(), state: z.object({ waiting: reason, terminated }).partial() });
const containers = z.array(container).default([]);
const listing = z.object({
  items: z.array(
    z.object({
      kind: z.string(),
      metadata: z.object({
        name: z.string(),
        deletionTimestamp: z.string().optional(),
        ownerReferences: z.array(z.object({ name: z.string() })).default([]),
      }),
      status: reason.extend({
        phase: z.string().optional(),
        failed: z.int().optional(),
        succeeded: z.int().optional(),
        conditions: z.array(reason.extend({ type: z.string(), status: z.string() })).default([]),
        initContainerStatuses: containers,
        containerStatuses: containers,
      }),
    }),
  ),
});
type ClusterObject = z.infer<typeof listing>["items"][number];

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

/** Of deleg8's own container in a pod, once that has ended. */
function exitCodeOf({ status }: ClusterObject): number | undefined {
  return status.containerStatuses.find(({ name }) => name === CONTAINER)?.state.terminated?.exitCode;
}

function isOver({ metadata, status }: ClusterObject): boolean {
  return (
    !!(metadata.deletionTimestamp || status.failed || status.succeeded) || /Succeeded|Failed/.test(`${status.phase}`)
  );
}

function problemOf({ status }: ClusterObject): string | undefined {
  const unscheduled = status.conditions.find(({ type, status }) => type === "PodScheduled" && status === "False");
  const states = [...status.initContainerStatuses, ...status.containerStatuses].map(({ state }) => state);
  const found =
    unscheduled ??
    states.find(({ terminated }) => terminated?.exitCode)?.terminated ??
    states.find(({ waiting }) => waiting?.reason && !STARTING.test(waiting.reason))?.waiting ??
    (status.reason ? status : undefined);
  return found && oneLine(`${found.reason}: ${found.message ?? ""}`, 400);
}

/** The pod's main process. The relay keeps moving the time in `stay-until`, so a pod that nobody uses ends by itself. */
function keeper(owner: string): string {
  return `trap exit TERM
first=$(($(date +%s) + ${FIRST_STAY_S}))
while [ "$(date +%s)" -lt "$(cat ${folderThere(owner)}/stay-until 2>/dev/null || echo $first)" ]; do sleep 1; done`;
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
  #failing = false;
  env: Env = {};
  #looking?: Promise<void>;
  #watching = false;
  readonly #nextLook = new Alarm(() => void this.watch());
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
        await this.#look();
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
      await Bun.sleep(LOOK_MS);
    } while (this.wanted > 0 || (this.#pending().length > 0 && !this.#refusal));
    this.#watching = false;
    this.#refusal = undefined;
    this.#startFailure = undefined;
  }

  /** Rejects with what would keep a pod from being started or reached. It starts none. */
  async check(): Promise<void> {
    await this.#look();
    await this.#run(["create", "--dry-run=server", "--filename=-"], this.#manifest());
    await this.#run(["auth", "can-i", "create", "pods", "--subresource=exec"]).catch(() => {
      throw new Refusal("machine_failed", "You may not create pods/exec there. See examples/kubernetes/role.yaml.");
    });
  }

  async deleteAll(): Promise<void> {
    await this.#delete(this.#selector);
  }

  #delete(...jobs: string[]): Promise<string> {
    return this.#run(["delete", "jobs", "--wait=false", "--ignore-not-found", ...jobs]);
  }

  #pending(): string[] {
    return [...this.jobs].filter(([, { pod }]) => !pod).map(([name]) => name);
  }

  async #adjust(): Promise<void> {
    await this.#look();
    // The turns that wait may fit in the pods that have just been seen.
    this.owner.changed();
    const pending = this.#pending();
    // A pod that never ran would never end by itself.
    if (this.wanted === 0 && pending.length > 0) {
      for (const name of pending) this.jobs.delete(name);
      await this.#delete(...pending);
    }
    if (this.#failing) return;
    for (let more = Math.min(this.wanted - pending.length, this.maxPods - this.jobs.size); more > 0; more--)
      await this.#run(["create", "--filename=-"], this.#manifest());
  }

  #look(): Promise<void> {
    this.#looking ??= this.#list().finally(() => {
      this.#looking = undefined;
      this.#nextLook.set(this.hasJobsToEnd ? Date.now() + SIDECAR_LOOK_MS : undefined);
    });
    return this.#looking;
  }

  async #list(): Promise<void> {
    const text = await this.#run(["get", "jobs,pods", "--output=json", this.#selector]);
    const items = parse(listing, JSON.parse(text), "kubectl's answer").items;
    const outlived: string[] = [];
    const alive = new Set<string>();
    for (const item of items.filter((item) => item.kind === "Job" && !isOver(item))) {
      const { name } = item.metadata;
      const pod = items.find(({ metadata }) => metadata.ownerReferences[0]?.name === name);
      if (pod && isOver(pod)) continue;
      if (pod && exitCodeOf(pod) !== undefined) {
        outlived.push(name);
        continue;
      }
      alive.add(name);
      if (pod?.status.phase === "Running" && !this.#ran.has(name)) {
        this.#ran.add(name);
        this.#startFailure = undefined;
      }
      const problem = pod ? problemOf(pod) : await this.#whyNoPod(name);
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
    this.#failing = neverRan.length > 0;
    this.#startFailure = neverRan.map(problemOf).find(Boolean) ?? this.#startFailure;
    // Only a sidecar is left in these. If the cluster refuses, the next look tries again.
    if (outlived.length > 0) await succeeds(this.#delete(...outlived));
  }

  /** A quota or an admission rule that refuses a pod says so only in an event. */
  async #whyNoPod(job: string): Promise<string | undefined> {
    const events = ["get", "events", `--field-selector=involvedObject.name=${job},type=Warning`];
    const text = await this.#run([...events, "--output=jsonpath={.items[*].message}"]).catch(() => "");
    return oneLine(text, 400) || undefined;
  }

  #manifest(): object {
    const file = resolvePath(this.settings.pod, userHome(this.env), this.env);
    const written = readSettings(file);
    if (!written)
      throw new Refusal(
        "bad_settings",
        `The pod template ${file} is missing or empty. See examples/kubernetes/pod.yaml.`,
        file,
      );
    const { metadata, spec } = parse(template, Bun.YAML.parse(written), file);
    const [first, ...others] = spec.containers;
    const main = { ...first, name: CONTAINER, command: ["sh", "-c", keeper(this.owner.id)], args: undefined };
    // In this form the cluster ends a sidecar when the main container has ended.
    const initContainers = [...spec.initContainers, ...others.map((other) => ({ ...other, restartPolicy: "Always" }))];
    return {
      apiVersion: "batch/v1",
      kind: "Job",
      metadata: { generateName: "deleg8-", labels: this.#labels },
      spec: {
        // A new pod would have none of the old one's files.
        backoffLimit: 0,
        ttlSecondsAfterFinished: ENDED_JOB_S,
        template: {
          metadata: { annotations: metadata?.annotations, labels: { ...metadata?.labels, ...this.#labels } },
          spec: {
            automountServiceAccountToken: false,
            ...spec,
            restartPolicy: "Never",
            initContainers,
            containers: [main],
          },
        },
      },
    };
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
