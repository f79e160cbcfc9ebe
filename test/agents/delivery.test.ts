import { expect, test } from "bun:test";
import { hold } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld();
const { spawn, send, status, script, seen } = world;
const prompts = () => world.model.requests.map(({ prompt }) => prompt.split("\n").at(-1));

async function busyAgent(name, more) {
  const silent = hold();
  await spawn(name, script(silent), { background: true, ...more });
  await silent.reached;
  world.model.requests.length = 0;
  return silent;
}

test("messages from two clients at once each run once, in order, and each caller gets its own reply", async () => {
  await spawn("a");
  world.model.otherwise = ({ prompt }) => `re ${prompt.split("\n").at(-1)}`;
  const clients = await Promise.all([world.connect(), world.connect()]);
  const messages = clients.map((_, who) => Array.from({ length: 6 }, (_, index) => `from ${who} number ${index}`));
  const sends = clients.flatMap(({ call }, who) =>
    messages[who].map((message) => call("send", { agent_id: "a", message })),
  );
  expect((await Promise.all(sends)).map(({ text }) => text)).toEqual(messages.flat().map((message) => `re ${message}`));
  for (const who of [0, 1])
    expect(prompts().filter((prompt) => prompt.startsWith(`from ${who}`))).toEqual(messages[who]);
});

test("an interrupting message aborts the running turn and goes before those that wait", async () => {
  await busyAgent("a");
  expect(await send("a", "later", { background: true })).toMatchObject({ state: "running", queued: 1 });
  expect((await send("a", "now", { mode: "interrupt" })).outcome).toBe("completed");
  await world.call("wait");
  expect(prompts()).toEqual(["now", "later"]);
  const { turns } = await world.call("output", { agent_id: "a", format: "summary" });
  expect(turns.map(({ outcome }) => outcome)).toEqual(["aborted", "completed", "completed"]);
});

test("a send right behind a spawn finds the agent", async () => {
  const [, second] = await Promise.all([spawn("a", "first", { background: true }), send("a", "second")]);
  expect(second.outcome).toBe("completed");
  expect(prompts()).toEqual(["first", "second"]);
});

test("a waiting call reports progress, and cancelling it aborts the turn", async () => {
  await spawn("a");
  const cancel = new AbortController();
  const progress = Promise.withResolvers();
  const input = { agent_id: "a", message: script(hold()) };
  const call = world.call("send", input, { signal: cancel.signal, onprogress: progress.resolve }).catch(() => {});
  expect((await progress.promise).message).toContain("a: waiting for the model");
  cancel.abort();
  await call;
  expect((await world.call("wait", { agent_ids: ["a"] })).agents).toMatchObject([
    { state: "idle", outcome: "aborted" },
  ]);
});

test.each(["closes", "is killed"])(
  "a turn goes on when its window %s, and the next caller is told once",
  async (how) => {
    const window = await world.connect();
    const silent = hold();
    window.call("spawn", { agent_id: "a", initial_prompt: script(silent) }).catch(() => {});
    await silent.reached;
    const { pid } = window;
    if (how === "closes") await window.close();
    else process.kill(pid, "SIGKILL");
    await eventually(() => !isAlive(pid));
    silent.release("Finished alone.");

    const told = await eventually(async () => (await world.call("list")).notices);
    expect(told).toEqual(["a completed (no files changed)"]);
    const later = await status("a");
    expect([later.text, later.notices]).toEqual(["Finished alone.", undefined]);
  },
);

test("an idle agent's process is released, and two clients that resume it together get one conversation", async () => {
  world.configure({ release_ms: 50 });
  const { session_id } = await spawn("a", "The word is teak.");
  await eventually(async () => (await status("a")).pid === undefined);
  expect((await status("a")).state).toBe("idle");
  world.configure({});
  const other = await world.connect();
  const both = await Promise.all([send("a", "one"), other.call("send", { agent_id: "a", message: "two" })]);
  expect(both).toMatchObject(Array(2).fill({ outcome: "completed", session_id, pid: both[0].pid }));
  expect(seen().text).toContain("The word is teak.");
});

test("moving between MCP and the command line keeps the process, and another key gets another", async () => {
  const { pid } = await spawn("a", "Hello");
  const terminal = {
    TERM: "xterm",
    PWD: "/elsewhere",
    SHLVL: "3",
    TMUX_PANE: "%4",
    CLAUDE_CODE_MESSAGING_SOCKET: "/x",
  };
  const sendWith = async (env) => JSON.parse((await world.cli(["send", "a", "Again", "--json"], { env })).stdout);
  expect((await sendWith(terminal)).pid).toBe(pid);
  expect((await sendWith({ SCRIPTED_CODEX_KEY: "another-made-up-key" })).pid).not.toBe(pid);
  expect(world.model.requests.map(({ key }) => key)).toEqual([
    ...Array(2).fill(world.env.SCRIPTED_CODEX_KEY),
    "another-made-up-key",
  ]);
});

test("names belong to a project, and any folder inside it sees them", async () => {
  await spawn("tester");
  world.write({ "deep/file": "" });
  expect((await world.cli(["status", "tester"], { cwd: `${world.project}/deep` })).code).toBe(0);
  const elsewhere = await world.connect({ env: { DELEG8_CWD: world.env.HOME } });
  expect(await elsewhere.call("spawn", { agent_id: "tester" })).toMatchObject({ cwd: world.env.HOME });
  await elsewhere.call("stop", { all: true });
  expect(await world.names()).toEqual(["tester"]);
});

test("a silent provider shows as a stall, wakes wait, and is ended in the end", async () => {
  world.configure({ stall_ms: 60_000 });
  await spawn("a", "Hello");
  world.configure({ stall_ms: 300, silence_ms: 2500 });
  await send("a", script(hold()), { background: true });
  expect(await world.call("wait")).toMatchObject({ reason: "stalled", agents: [{ state: "running", stalled: true }] });
  const [ended] = (await world.call("wait", { agent_ids: ["a"] })).agents;
  expect(ended).toMatchObject({ outcome: "timed_out", error: expect.stringContaining("No sign of life") });
});

test("a ttl removes an agent that rests, and never one in a turn", async () => {
  const silent = await busyAgent("busy", { idle_ttl: 1 });
  await spawn("kept", "Hello", { idle_ttl: 0 });
  await spawn("follows-config", "Hello");
  world.configure({ idle_ttl: 1 });
  await eventually(async () => !(await world.names()).includes("follows-config"));
  expect(await world.names()).toEqual(["busy", "kept"]);
  silent.release();
  await eventually(async () => (await world.names()).length === 1);
});

test("prune and dead_ttl remove dead agents, and prune only those unless told", async () => {
  const other = await world.connect({ env: { SEPARATE: "process" } });
  const { pid } = await other.call("spawn", { agent_id: "crashed", initial_prompt: "Hello" });
  await other.call("spawn", { agent_id: "reaped", initial_prompt: "Hello", dead_ttl: 1 });
  await spawn("resting", "Hello");
  process.kill(pid, "SIGKILL");
  await eventually(async () => (await world.names()).length === 2);
  expect((await world.call("list", { states: ["dead"] })).agents).toMatchObject([
    { agent_id: "crashed", outcome: "completed" },
  ]);
  expect((await world.call("prune")).agents).toMatchObject([{ agent_id: "crashed", session_id: expect.any(String) }]);
  expect((await world.call("prune", { states: ["idle"] })).agents).toMatchObject([{ agent_id: "resting" }]);
});

test("stop answers the calls that wait on the agent, and says how many messages never ran", async () => {
  await busyAgent("a");
  const waiting = send("a", "never runs");
  await eventually(async () => (await status("a")).queued);
  expect(await world.call("stop", { agent_id: "a" })).toMatchObject({ outcome: "aborted", dropped: 1 });
  expect((await waiting).outcome).toBe("aborted");
  expect(prompts()).toEqual([]);
});
