import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hold, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld();
const { spawn, send, status, script, seen } = world;
const LIMIT = { status: 429, error: "Usage limit reached for this quota" };
const heldByLimit = (name) => eventually(async () => (await status(name)).waiting?.includes("usage limit"));

test("an agent that is being pruned takes no message that it would then drop", async () => {
  await spawn("a", script(write("work.txt", "x")), { worktree: true });
  const pruned = world.call("prune", { states: ["idle"] });
  const refusal = await world.refusal("send", { agent_id: "a", message: "late", background: true });
  expect(refusal).toMatch(/being removed|there is no agent/);
  expect((await pruned).agents).toEqual([expect.not.objectContaining({ dropped: 1 })]);
});

test("stop does not wait for a set-up command, and two stops at once both get the answer", async () => {
  const begun = join(world.root, "begun");
  world.configure({ worktree_setup: `touch ${begun}; sleep 600` });
  const spawning = world.refusal("spawn", { agent_id: "a", worktree: true });
  await eventually(() => existsSync(begun));
  const stops = await Promise.all([1, 2].map(() => world.call("stop", { agent_id: "a" })));
  expect(stops).toMatchObject([{ agent_id: "a" }, { agent_id: "a" }]);
  expect(await spawning).toContain("was stopped while it started");
});

test("a spawn that fails does not take with it a message that was accepted meanwhile", async () => {
  const [begun, go] = ["failing", "go"].map((name) => join(world.root, name));
  const once = `test -f ${begun} && exit; touch ${begun}; until test -f ${go}; do sleep 0.05; done; exit 3`;
  world.configure({ worktree_setup: once });
  const spawning = world.refusal("spawn", { agent_id: "a", worktree: true, initial_prompt: "first" });
  await eventually(() => existsSync(begun));
  await send("a", "second", { background: true });
  await Bun.write(go, "");
  await spawning;
  await eventually(async () => (await status("a")).outcome === "completed");
  expect(seen().prompt).toEndWith("second");
});

test("interrupting an agent again and again while it resumes leaves one working conversation", async () => {
  world.configure({ release_ms: 0 });
  await spawn("a", "The word is larch.");
  await eventually(async () => !(await status("a")).pid);
  world.configure({});
  for (const message of ["one", "two", "three"]) await send("a", message, { mode: "interrupt", background: true });
  expect((await send("a", script(write("larch.txt", "x"), "Back."))).changed_files).toEqual(["larch.txt"]);
  expect(seen().text).toContain("The word is larch.");
});

test("wait still gives the result of an agent that was reaped while it waited for another", async () => {
  const [quick, slow] = [hold(), hold()];
  await spawn("quick", script(quick), { background: true, idle_ttl: 1 });
  await spawn("slow", script(slow), { background: true });
  const waiting = world.call("wait", { agent_ids: ["quick", "slow"] });
  await Promise.all([quick.reached, slow.reached, status("slow")]);
  quick.release("First.");
  await eventually(async () => (await world.names()).length === 1);
  slow.release("Second.");
  expect((await waiting).agents).toMatchObject([{ text: "First." }, { text: "Second." }]);
});

test("a verify that holds one caller's secret is never changed for a caller without it", async () => {
  const { call } = await world.connect({ env: { DEPLOY_TOKEN: "made-up-token" } });
  await call("spawn", { agent_id: "a", verify: "echo made-up-token | grep -x 'made.up.token'" });
  expect(await send("a", "Hello")).toMatchObject({ outcome: "failed", code: "secret" });
  expect((await call("send", { agent_id: "a", message: "Hello" })).checks).toMatchObject([{ exit_code: 0 }]);
});

test("a turn that waits out a usage limit is listed as queued, and an interrupt ends it and gets the preamble", async () => {
  await spawn("a", script(LIMIT), { background: true, preamble: "Mind the gap." });
  await heldByLimit("a");
  expect((await world.call("list", { states: ["queued"] })).agents).toMatchObject([{ agent_id: "a" }]);
  expect(await send("a", script("Instead."), { mode: "interrupt" })).toMatchObject({ state: "idle", text: "Instead." });
  expect(seen().prompt).toContain("Mind the gap.");
});

test("a message steered into a turn that then hits a usage limit reaches the model once", async () => {
  const silent = hold();
  await spawn("a", script(silent), { background: true });
  await silent.reached;
  await send("a", `Use tabs. ${script(LIMIT, "Tabs it is.")}`, { mode: "steer", background: true });
  silent.release();
  await eventually(async () => (await status("a")).outcome === "completed");
  expect(seen().text.match(/Use tabs/g)).toHaveLength(1);
});

test("of agents that adopt one conversation at once, or before the first has opened it, one gets it", async () => {
  await spawn("first", "Hello");
  const { session_id } = await world.call("stop", { agent_id: "first" });
  await spawn("slow", script(hold()), { background: true });
  const adopt = (name) => spawn(name, "Go on", { session_id, after: ["slow"], background: true, worktree: true });
  const results = [...(await Promise.allSettled(["a", "b"].map(adopt))), ...(await Promise.allSettled([adopt("c")]))];
  const refusal = expect.stringContaining("has that conversation");
  expect(results.flatMap(({ reason }) => reason?.message ?? [])).toEqual([refusal, refusal]);
  expect(world.git("for-each-ref", "refs/deleg8").match(/refs\//g)).toHaveLength(1);
  const { sessions = [] } = await world.call("list", { adoptable: true });
  expect(sessions.map((session) => session.session_id)).not.toContain(session_id);
});

test("wait's timeout covers a spawn that is still arriving", async () => {
  const [begun, go, codex] = ["asked", "answer", "slow-codex"].map((name) => join(world.root, name));
  const slow = `#!/bin/sh\ntouch ${begun}; until test -f ${go}; do sleep 0.05; done; exec codex "$@"\n`;
  writeFileSync(codex, slow, { mode: 0o755 });
  world.configure({ codex_bin: codex });
  const spawning = spawn("a", "Hello", { model: "sol 6" });
  await eventually(() => existsSync(begun));
  for (const agent_ids of [["a"], undefined]) {
    expect(await world.call("wait", { agent_ids, timeout_ms: 20 })).toEqual({
      agents: [{ agent_id: "a", state: "queued", waiting: "its spawn" }],
      reason: "timeout",
      busy: 1,
    });
  }
  await Bun.write(go, "");
  expect((await spawning).outcome).toBe("completed");
});

test("an agent that is reaped before anyone has heard of its end leaves its outcome and its session", async () => {
  const silent = hold();
  const { session_id } = await spawn("brief", script(silent), { background: true, idle_ttl: 1 });
  silent.release();
  const refusal = await eventually(() =>
    world.refusal("send", { agent_id: "brief", budget: { tokens: 1e6 } }).then(
      (message) => message.includes("ttl") && message,
      () => false,
    ),
  );
  expect(refusal).toMatch(new RegExp(`ttl ran out; brief completed.*session_id ${session_id}`));
  expect((await world.call("list")).notices).toEqual([expect.stringContaining(session_id)]);
});

test("an error while a turn's end is dealt with fails the turn, and frees its agent", async () => {
  const silent = hold();
  await spawn("a", script(silent), { background: true });
  await silent.reached;
  // Going on after a crash reads the transcript.
  using store = new Database(`${world.home.state}/store.sqlite`);
  store.run("UPDATE frames SET body = 'not JSON'");
  process.kill((await world.status("a")).pid, "SIGKILL");
  expect((await world.call("wait", { agent_ids: ["a"] })).agents).toMatchObject([{ state: "idle", outcome: "failed" }]);
  expect((await world.send("a", "Again")).outcome).toBe("completed");
});
