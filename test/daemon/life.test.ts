import { expect, test } from "bun:test";
import { cpSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import manifest from "../../package.json";
import { bunCommand } from "../../registry/processes/bun.ts";
import { controlSocket, logFile } from "../../server/home.ts";
import { hold, shell } from "../support/model/server.ts";
import { eventually, isAlive, packageRoot } from "../support/scratch.ts";
import { deleg8Command, startWorld } from "../support/world.ts";

const start = (options) => startWorld({ backends: ["codex"], config: { default_backend: "codex" }, ...options });
const lastLines = ({ model }) => model.requests.map(({ prompt }) => prompt.split("\n").at(-1));

test("twenty clients that start together, over a stale socket and a spoilt lock file, get one daemon", async () => {
  await using world = await start();
  writeFileSync(controlSocket(world.home), "");
  writeFileSync(join(world.home.state, "daemon.lock"), `${process.pid}\n`.repeat(200));
  const results = await Promise.all(Array.from({ length: 20 }, () => world.cli(["daemon", "start", "--json"])));
  expect(new Set(results.map(({ stdout }) => JSON.parse(stdout).pid))).toEqual(new Set([await world.daemonPid()]));
  expect((await world.cli(["daemon", "logs"])).stdout.match(/started as/g)).toHaveLength(1);
});

test("the daemon leaves when it has nothing to do, and a client that stayed starts the next", async () => {
  await using world = await start({ config: { default_backend: "codex", release_ms: 0 } });
  world.env.DELEG8_LINGER_MS = "500";
  const { pid } = await world.call("spawn", { agent_id: "a", initial_prompt: "The word is elm." });
  await eventually(() => readFileSync(logFile(world.home), "utf8").includes("leaving"));
  await eventually(() => !isAlive(pid));
  expect((await world.call("send", { agent_id: "a", message: "Which word?" })).outcome).toBe("completed");
  expect(world.model.requests.at(-1).text).toContain("The word is elm.");
});

test("the daemon's heartbeat stops with its last turn", async () => {
  await using world = await start();
  const beat = () => statSync(join(world.home.state, "outages.json")).mtimeMs;
  const silent = hold();
  await world.call("spawn", { agent_id: "a", initial_prompt: world.model.script(silent), background: true });
  const first = beat();
  await eventually(() => beat() > first);
  silent.release();
  await world.call("wait", { agent_ids: ["a"] });
  const ended = Date.now();
  await Bun.sleep(2200);
  expect(beat()).toBeLessThanOrEqual(ended + 1);
});

test("daemon stop refuses to cut a turn unless forced, and a forced stop loses no message", async () => {
  await using world = await start();
  const silent = hold();
  const waiting = world
    .refusal("spawn", { agent_id: "a", initial_prompt: world.model.script(silent) })
    .catch((error) => error.message);
  await silent.reached;
  await world.call("send", { agent_id: "a", message: "queued", background: true });
  expect(await world.cli(["daemon", "stop"])).toMatchObject({ code: 1, stderr: expect.stringContaining("--force") });
  expect((await world.cli(["daemon", "stop", "--force"])).code).toBe(0);
  expect(await waiting).toContain("The daemon was stopped");
  expect((await world.cli(["daemon", "status"])).code).toBe(1);
  expect((await world.call("wait", { agent_ids: ["a"], until: "any" })).agents).toHaveLength(1);
  await eventually(() => lastLines(world).at(-1) === "queued");
});

test("after the daemon is killed, waiting calls go on, and each queued message runs once with its sender's key", async () => {
  await using world = await start();
  const silent = hold();
  const other = await world.connect({ env: { SCRIPTED_CODEX_KEY: "the-other-made-up-key" } });
  const cut = world.call("spawn", { agent_id: "a", initial_prompt: world.model.script(silent) });
  await silent.reached;
  await other.call("send", { agent_id: "a", message: "theirs: the-other-made-up-key", background: true });
  const retried = world.call("send", { agent_id: "a", message: "mine" });
  await eventually(async () => (await world.call("status", { agent_id: "a" })).queued === 2);
  process.kill(await world.daemonPid(), "SIGKILL");

  expect((await cut).outcome).toBe("interrupted");
  expect((await retried).outcome).toBe("completed");
  expect(lastLines(world).slice(1)).toEqual(["theirs: the-other-made-up-key", "mine"]);
  expect(world.model.requests.slice(1).map(({ key }) => key)).toEqual([
    "the-other-made-up-key",
    world.env.SCRIPTED_CODEX_KEY,
  ]);
});

test("a newer client takes over once the running turn ends, and what was sent meanwhile runs on the new daemon", async () => {
  await using world = await start();
  const newer = join(world.root, "newer");
  for (const part of ["server", "registry", "bunfig.toml"])
    cpSync(join(packageRoot, part), join(newer, part), { recursive: true });
  symlinkSync(join(packageRoot, "node_modules"), join(newer, "node_modules"));
  writeFileSync(join(newer, "package.json"), JSON.stringify({ ...manifest, version: "999.0.0" }));
  const daemon = async () => JSON.parse((await world.cli(["daemon", "status", "--json"])).stdout);

  const silent = hold();
  const running = world.call("spawn", { agent_id: "a", initial_prompt: world.model.script(silent) });
  await silent.reached;
  const before = await daemon();
  const updated = await world.connect({ command: bunCommand(join(newer, "server", "deleg8.ts")) });
  const follows = updated.call("send", { agent_id: "a", message: "next" });
  await eventually(async () => (await daemon()).successor);
  const queued = await world.cli(["spawn", "b", "from a terminal", "--background"], {
    env: { SCRIPTED_CODEX_KEY: "the-terminals-key" },
  });
  expect(queued.stderr).toContain("999.0.0 to take over");

  silent.release("Not cut.");
  expect(await running).toMatchObject({ outcome: "completed", text: "Not cut." });
  expect((await follows).outcome).toBe("completed");
  await world.call("wait", { agent_ids: ["b"] });
  expect(await daemon()).toMatchObject({ version: "999.0.0" });
  expect(isAlive(before.pid)).toBe(false);
  expect(lastLines(world).slice(1).sort()).toEqual(["from a terminal", "next"]);
  expect(world.model.requests.find(({ prompt }) => prompt.endsWith("from a terminal")).key).toBe("the-terminals-key");
});

test("an agent with full access still cannot start agents of its own", async () => {
  await using world = await start();
  const nested = shell(`${deleg8Command.join(" ")} spawn child Hello 2>&1`);
  await world.call("spawn", { agent_id: "a", sandbox: "full-access", initial_prompt: world.model.script(nested) });
  expect(world.model.requests.at(-1).text).toContain("An agent may not manage agents");
  expect((await world.call("list")).agents).toHaveLength(1);
});

test("a daemon whose socket, or its whole folder, is deleted makes it again and cuts no turn", async () => {
  await using world = await start();
  const silent = hold();
  const running = world.call("spawn", { agent_id: "a", initial_prompt: world.model.script(silent) });
  await silent.reached;
  const pid = await world.daemonPid();
  for (const path of [controlSocket(world.home), world.home.sockets, controlSocket(world.home)]) {
    rmSync(path, { recursive: true });
    expect(JSON.parse((await world.cli(["daemon", "start", "--json"])).stdout)).toMatchObject({ pid, running: 1 });
  }
  silent.release();
  expect((await running).outcome).toBe("completed");
});
