import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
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

test("a verify that holds one caller's secret still runs for a caller without it", async () => {
  const { call } = await world.connect({ env: { DEPLOY_TOKEN: "made-up-token" } });
  await call("spawn", { agent_id: "a", verify: 'test "made-up-token" = "$DEPLOY_TOKEN"' });
  expect(await send("a", "Hello")).toMatchObject({ outcome: "completed", checks: [{ exit_code: 0 }] });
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
