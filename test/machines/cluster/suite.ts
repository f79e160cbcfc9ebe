import { afterAll, afterEach, beforeAll, describe, expect, test } from "bun:test";
import { asking } from "../../conformance/asking.ts";
import { conversations } from "../../conformance/conversations.ts";
import { faults } from "../../conformance/faults.ts";
import { rules } from "../../conformance/rules.ts";
import { conformance } from "../../conformance/suite.ts";
import { hold, shell, write } from "../../support/model/server.ts";
import { eventually } from "../../support/scratch.ts";
import { startWorld } from "../../support/world.ts";
import { injectSidecars, joinCluster, kubectlInPod, restartApiServer, SIDECAR } from "./cluster.ts";

const config = { machine: "cluster" };
function inPods(suite) {
  let cluster;
  beforeAll(async () => {
    cluster = await joinCluster(suite.world, [suite.backend]);
    config.machines = { cluster: cluster.machine() };
    suite.world.configure({});
  });
  afterAll(() => cluster.kubectl("delete", "jobs", "--all"));
}
// conformance.txt names the tests that run. The others signal the backend's process, or share files with it mid-turn.
conformance("conformance in a pod", "codex", { config, parts: [inPods, conversations, asking, rules, faults] });

describe("on a cluster", () => {
  const backends = ["codex", "omp", "claude", "gemini"];
  let world;
  let cluster;
  const configure = (settings, change, more) =>
    world.configure({ default_backend: "codex", machines: { cluster: cluster.machine(settings, change) }, ...more });
  const spawn = (agent_id, initial_prompt, more) =>
    world.call("spawn", { agent_id, initial_prompt, machine: "cluster", ...more });
  const status = (agent_id) => world.call("status", { agent_id });
  const jobs = () => cluster.kubectl("get", "jobs", "--output=name");
  /** `wait` also returns for news, such as a pod that is slow to come. */
  async function finished(agent_id) {
    while ((await world.call("wait", { agent_ids: [agent_id] })).reason !== "finished");
    return status(agent_id);
  }

  beforeAll(async () => {
    world = await startWorld({ backends: [], files: { "src/a.txt": "a\n", "theirs.txt": "theirs\n" } });
    cluster = await joinCluster(world, backends);
  });
  afterEach(async () => {
    await world.call("stop", { all: true });
    await world.cli(["daemon", "stop", "--force"]);
    cluster.kubectl("delete", "jobs", "--all", "--cascade=foreground");
    world.model.otherwise = "done";
  });
  afterAll(() => world[Symbol.asyncDispose]());

  test("rules hold in an unprivileged pod that cannot run bubblewrap", async () => {
    configure();
    const steps = [
      shell("id -u; bwrap --dev-bind / / true || echo no-$((1+1))"),
      shell("rm theirs.txt; echo b > src/b.txt"),
    ];
    const result = await spawn("ruled", world.model.script(...steps, shell("git push")), { own: ["src/**"] });
    expect(result).toMatchObject({ outcome: "completed", machine: "cluster", changed_files: ["src/b.txt"] });
    expect(world.model.requests.at(-1).results[0]).toMatch(/1000.*no-2/s);
    expect(result.violations.join()).toMatch(/theirs\.txt.*git push/s);
    const { checks } = JSON.parse((await world.cli(["doctor", "--json"])).stdout);
    expect(checks.find(({ name }) => name === "machine cluster")).toMatchObject({
      state: "ok",
      detail: expect.stringContaining("codex"),
    });
  });

  test("a pod that cannot be scheduled, pulled or started shows the cluster's reason, and its Job goes with the agent", async () => {
    const faults = {
      "Insufficient cpu": (spec) => Object.assign(spec.containers[0].resources.requests, { cpu: "4000" }),
      StartError: (spec) => Object.assign(spec.initContainers[0], { command: ["/missing"] }),
      ErrImageNeverPull: (spec) =>
        Object.assign(spec.containers[0], { image: "localhost/none:1", imagePullPolicy: "Never" }),
    };
    for (const [reason, change] of Object.entries(faults)) {
      configure({}, change);
      expect(await spawn("stuck", "Hello")).toMatchObject({
        state: "queued",
        waiting: expect.stringContaining(reason),
      });
      await world.call("stop", { agent_id: "stuck" });
      await eventually(() => jobs() === "");
    }
  });

  test("a pod keeps unfetched work while this machine is away, then goes, and conversations go on in the next", async () => {
    configure({}, undefined, { release_ms: 1000 });
    for (const backend of backends) await spawn(backend, `The word is ${backend}-nut.`, { backend, background: true });
    const [before, last] = [hold(), hold()];
    await spawn("late", world.model.script(before, last), { background: true });
    await before.reached;
    for (const backend of backends) expect((await finished(backend)).outcome).toBe("completed");
    const [{ metadata }] = cluster.pods();
    await world.cli(["daemon", "stop", "--force"]);
    before.release(write("src/late.txt", "late\n"));
    await last.reached;
    last.release("Done alone");
    // Nothing marks a pod's staying, so this outlasts release_ms and the pod's own look at the time.
    await Bun.sleep(4000);
    expect(cluster.pods().map((pod) => [pod.metadata.name, pod.status.phase])).toEqual([[metadata.name, "Running"]]);
    expect(await finished("late")).toMatchObject({ text: "Done alone", changed_files: ["src/late.txt"] });
    await eventually(() => jobs() === "");

    configure();
    for (const agent_id of backends) {
      const { session_id } = await status(agent_id);
      const result = await world.call("send", { agent_id, message: "Which word?" });
      expect(result.outcome).toBe("completed");
      expect(world.model.requests.at(-1).text).toContain(`The word is ${agent_id}-nut.`);
      // Gemini CLI's conversation cannot be carried, so it is told of it.
      expect([agent_id, result.session_id === session_id]).toEqual([agent_id, agent_id !== "gemini"]);
    }
  });

  test("a template's second container ends with the pod, also with no daemon here", async () => {
    configure({}, (spec) => spec.containers.push(SIDECAR), { release_ms: 1000 });
    expect((await spawn("paired", "Hello")).outcome).toBe("completed");
    await world.cli(["daemon", "stop", "--force"]);
    await eventually(() => jobs() === "");
  });

  test("a Job whose pod has an injected sidecar is ended, and its place is free for the next", async () => {
    using _ = injectSidecars(cluster.namespace);
    configure({}, undefined, { release_ms: 2000 });
    expect((await spawn("meshed", "Hello")).outcome).toBe("completed");
    expect(cluster.pods().map(({ spec }) => spec.containers.map(({ name }) => name))).toEqual([["deleg8", "sidecar"]]);
    await eventually(() => jobs() === "");

    // With no daemon, the pod outlives its main container, and holds the only place until the next call.
    expect((await world.call("send", { agent_id: "meshed", message: "Again" })).outcome).toBe("completed");
    await world.cli(["daemon", "stop", "--force"]);
    const first = jobs();
    await eventually(() =>
      cluster.pods().some(({ status }) => status.phase === "Running" && status.containerStatuses[0].state.terminated),
    );
    expect((await world.call("send", { agent_id: "meshed", message: "Once more" })).outcome).toBe("completed");
    expect(jobs()).not.toContain(first);
  });

  test("deleg8 reaches its cluster from inside a pod, with no kubeconfig", async () => {
    using _ = kubectlInPod(world);
    const machine = cluster.machine();
    delete machine.kubernetes.context;
    world.configure({ default_backend: "codex", machines: { cluster: machine } });
    expect((await spawn("inside", "Hello")).outcome).toBe("completed");
  });

  test("a batch of 30 over three pods on two nodes outlasts a deleted pod and a restarted API server", async () => {
    const apart = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "DoNotSchedule" };
    const labelSelector = { matchExpressions: [{ key: "deleg8/owner", operator: "Exists" }] };
    configure({ max_pods: 3, max_running: 9 }, (spec) =>
      Object.assign(spec, { topologySpreadConstraints: [{ ...apart, labelSelector }] }),
    );
    let gate = Promise.withResolvers();
    const held = new Set();
    world.model.otherwise = async ({ text, results }) => {
      const [, item] = /Work on (item\d+)/.exec(text);
      if (results.length === 0) return shell(`echo ${item} >> src/${item}.txt`);
      held.add(item);
      await gate.promise;
      return `Did ${item}`;
    };
    const each = Array.from({ length: 30 }, (_, index) => `item${index}`);
    await spawn("many", "Work on {item}", { each, background: true });
    await eventually(() => held.size === 9);
    const pods = cluster.pods();
    expect([pods.length, new Set(pods.map(({ spec }) => spec.nodeName)).size]).toEqual([3, 2]);

    cluster.kubectl("delete", "pod", pods[0].metadata.name);
    const first = gate;
    gate = Promise.withResolvers();
    held.clear();
    first.resolve();
    await eventually(() => held.size >= 6);
    restartApiServer();
    gate.resolve();
    await finished("many");

    const results = await Promise.all(each.map((item) => status(`many-${item}`)));
    expect(results.map(({ text, changed_files }) => [text, changed_files])).toEqual(
      each.map((item) => [`Did ${item}`, [`src/${item}.txt`]]),
    );
    expect(results.filter(({ warnings }) => /went away in mid-turn.*was lost/.test(warnings))).toHaveLength(3);
    await world.call("merge", { agent_ids: each.map((item) => `many-${item}`) });
    expect(each.map((item) => world.read(`src/${item}.txt`))).toEqual(each.map((item) => `${item}\n`));

    expect((await world.cli(["uninstall", "--yes"])).code).toBe(0);
    await eventually(() => jobs() === "");
  });
});
