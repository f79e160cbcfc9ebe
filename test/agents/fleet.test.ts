import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { hold, shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ backends: ["codex", "omp"] });
const { spawn, send, status, script, seen } = world;
const background = { background: true };
const outcomes = ({ agents }) =>
  Object.fromEntries(agents.map(({ agent_id, state, outcome }) => [agent_id, outcome ?? state]));

test("past max_running turns wait in order, with no process, and waiting is not running time", async () => {
  world.configure({ max_running: 1 });
  const silent = hold();
  await spawn("first", script(silent), background);
  for (const name of ["second", "third"]) {
    const queued = await spawn(name, `I am ${name}`, background);
    expect([queued.state, queued.waiting, queued.pid]).toEqual(["queued", "max_running 1", undefined]);
  }
  expect(await world.call("wait", { timeout_ms: 50 })).toMatchObject({ reason: "timeout", busy: 3 });
  silent.release();
  expect(outcomes(await world.call("wait"))).toEqual({ first: "completed", second: "completed", third: "completed" });
  expect(world.model.requests.slice(1).map(({ prompt }) => prompt.split("\n").at(-1))).toEqual([
    "I am second",
    "I am third",
  ]);
  expect(await world.call("wait")).toEqual({ agents: [], reason: "finished" });
});

test("wait returns for any, early for a failure, and only once for that failure", async () => {
  const [quick, failing, slow] = [hold(), hold(), hold()];
  for (const [name, step] of Object.entries({ quick, failing, slow })) await spawn(name, script(step), background);
  const any = world.call("wait", { until: "any" });
  quick.release();
  expect(outcomes(await any)).toEqual({ quick: "completed", failing: "running", slow: "running" });

  const agent_ids = ["failing", "slow"];
  failing.release({ status: 401, error: "No key" });
  expect(await world.call("wait", { agent_ids })).toMatchObject({ reason: "failed", busy: 1 });
  expect((await world.call("wait", { agent_ids, timeout_ms: 50 })).reason).toBe("timeout");
  slow.release();
  expect(await world.call("wait", { agent_ids })).toMatchObject({ reason: "finished", usage: { input_tokens: 100 } });
});

test("after hands over results, even of an agent removed since, and a failure calls off the chain", async () => {
  const [silent, doomed] = [hold(), hold()];
  await spawn("early", script(write("early.txt", "x\n"), "Early findings."));
  await spawn("late", script(silent), background);
  expect((await spawn("joins", "Sum up", { after: ["early", "late"], ...background })).waiting).toBe("after late");
  await world.call("stop", { agent_id: "early" });
  silent.release("Late findings.");
  expect(outcomes(await world.call("wait", { agent_ids: ["joins"] }))).toEqual({ joins: "completed" });
  expect(seen().prompt).toMatch(/Early findings\..*early\.txt.*Late findings\..*Sum up/s);

  await spawn("doomed", script(doomed), background);
  await spawn("next", "Never", { after: ["doomed"], ...background });
  await spawn("last", "Never", { after: ["next"], ...background });
  doomed.release({ status: 401, error: "No key" });
  await eventually(async () => (await status("last")).outcome);
  expect((await status("next")).error).toMatch(/^Not started, because doomed ended failed: .*No key/);
  expect(await status("last")).toMatchObject({ state: "idle", outcome: "failed" });
  expect((await send("next", "Go anyway")).outcome).toBe("completed");
});

test("a failing verify goes back to the agent until it passes, at most three times, inside the sandbox", async () => {
  const verify = "cat answer.txt; grep -qx 42 answer.txt";
  const fixed = await spawn(
    "fixes",
    script(write("answer.txt", "41\n"), "Done.", shell("echo 42 > answer.txt"), "Fixed."),
    { verify },
  );
  expect(fixed).toMatchObject({
    outcome: "completed",
    text: "Done.\n\nFixed.",
    checks: [{ command: verify, exit_code: 0, output: "42" }],
  });
  expect(seen().prompt).toMatch(/failed with exit code 1.*41/s);

  world.model.requests.length = 0;
  const stuck = await spawn("claims", script(...Array(9).fill("All tests pass!")), {
    verify: "touch canary",
    sandbox: "read-only",
  });
  expect(stuck).toMatchObject({ outcome: "failed", text: "All tests pass!", checks: [{ exit_code: 1 }] });
  expect([world.model.requests.length, world.exists("canary")]).toEqual([4, false]);
});

test("timeout_ms ends a verify that hangs, but does not count a wait for a lock", async () => {
  expect((await spawn("hangs", "Hello", { verify: "sleep 600", timeout_ms: 1500 })).outcome).toBe("timed_out");

  const exclusive = [{ pattern: "true" }];
  await spawn("holder", "Hello", { exclusive, verify: "true; until [ -e go ]; do sleep 0.05; done", ...background });
  await eventually(async () => (await status("holder")).locks);
  await spawn("waiter", "Hello", { exclusive, verify: "true", timeout_ms: 3000, ...background });
  await eventually(async () => (await status("waiter")).activity_ms > 3000);
  world.write({ go: "" });
  expect(outcomes(await world.call("wait", { agent_ids: ["holder", "waiter"] }))).toEqual({
    holder: "completed",
    waiter: "completed",
  });
});

test("an agent's budget stops its turn and holds its queue until send raises it", async () => {
  const silent = hold();
  const steps = [silent, ...Array(5).fill(shell("true")), write("canary", "x")];
  await spawn("a", script(...steps), { backend: "omp", budget: { usd: 0.003 }, ...background });
  await send("a", script("Queued one."), background);
  silent.release(shell("true"));
  await eventually(async () => (await status("a")).state === "queued");
  expect(await status("a")).toMatchObject({ outcome: "over_budget", waiting: expect.stringContaining("of $0.003") });
  expect((await world.call("wait")).agents).toMatchObject([{ state: "queued" }]);
  expect(await world.refusal("send", { agent_id: "a", message: "More" })).toContain("Raise it");

  await world.call("send", { agent_id: "a", budget: { usd: 1 } });
  expect((await world.call("wait")).agents).toMatchObject([{ outcome: "completed", text: "Queued one." }]);
  expect(world.exists("canary")).toBe(false);
});

test("the daily budget stops every running turn, holds the rest, and outlasts the agents that spent it", async () => {
  world.configure({ daily_budget: { tokens: 1_000_000 }, max_running: 2 });
  const spender = hold();
  await spawn("bystander", script(hold()), background);
  await spawn("spender", script(spender, hold()), background);
  await spawn("waits", "Hello", background);
  spender.release({ text: "Costly.", tokens: { input: 1000, output: 1_000_000 } });
  await eventually(async () => (await world.call("list", { states: ["running"] })).agents.length === 0);
  expect(outcomes(await world.call("list"))).toEqual({
    bystander: "over_budget",
    spender: "over_budget",
    waits: "queued",
  });

  await world.call("stop", { agent_id: "spender" });
  expect((await status("waits")).waiting).toContain("daily_budget");
  expect((await world.call("list")).usage_today.output_tokens).toBeGreaterThanOrEqual(1_000_000);
  world.configure({ daily_budget: { tokens: 9_000_000 } });
  expect(outcomes(await world.call("wait", { agent_ids: ["waits"] }))).toEqual({ waits: "completed" });
});

test("overlapping scopes are pointed out at spawn", async () => {
  await spawn("wide", undefined, { own: ["src/**"] });
  expect((await spawn("apart", undefined, { own: ["docs/**"] })).warnings).toBeUndefined();
  expect((await spawn("inside", undefined, { own: ["src/api/*.ts"] })).warnings).toEqual([
    expect.stringContaining("overlaps that of wide."),
  ]);
});

test("reaping keeps a worktree's unmerged work on a branch, and tells the next caller which", async () => {
  await spawn("a", script(write("work.txt", "kept\n")), { worktree: true, idle_ttl: 1 });
  const [notice] = await eventually(async () => (await world.call("list")).notices);
  expect(world.git("show", `${notice.split(" ").at(-1)}:work.txt`)).toBe("kept");
});

test("outside git all works but worktree and merge, which say why", async () => {
  const { call } = await world.connect({ env: { DELEG8_CWD: `${world.root}/plain` } });
  await Bun.write(`${world.root}/plain/notes.txt`, "mine\n");
  const agent = await call("spawn", { agent_id: "a", initial_prompt: script(shell("rm notes.txt")) });
  expect(agent.changed_files).toEqual(["notes.txt"]);
  expect((await call("undo", { agent_id: "a" })).files).toEqual(["notes.txt"]);
  await expect(call("merge", { agent_id: "a" })).rejects.toThrow("git");
  await expect(call("spawn", { agent_id: "b", worktree: true })).rejects.toThrow("git");
});

test("the config's effort holds for a named model that has it, and an effort holds for the fallback", async () => {
  world.configure({ default_backend: "omp", effort: "low" });
  expect((await spawn("named", "Hello", { model: "spare" })).effort).toBe("low");
  expect((await spawn("suffix", "Hello", { model: "spare#high" })).effort).toBe("high");
  const options = { effort: "medium", fallback_model: "spare" };
  await spawn("refused", script({ status: 402, error: "No credit" }, "Here."), options);
  expect(seen()).toMatchObject({ model: "spare", effort: "medium" });
  expect((await spawn("unknown", "Hello", { ...options, model: "nonsense" })).effort).toBe("medium");
  world.configure({ default_backend: "omp", effort: "ultra" });
  expect(await spawn("lacking", "Hello", { model: "spare" })).not.toHaveProperty("effort");
});

test("a turn that does not complete says what to do next, and a fallback that cannot work is refused at once", async () => {
  const omp = { backend: "omp" };
  const refused = await spawn("refused", script({ status: 401, error: "No key" }), omp);
  expect(refused.error).toMatch(/No key.*login.*Use send to go on/s);
  expect((await spawn("slow", script(hold()), { ...omp, timeout_ms: 50 })).error).toContain("Use send to go on");
  const neither = { agent_id: "a", ...omp, model: "scripted/one", fallback_model: "scripted/two" };
  expect(await world.refusal("spawn", neither)).toMatch(/fallback_model: The backend does not know scripted\/two/);
});

test("an interrupting message tries the provider at once, however far off its reset is", async () => {
  const limit = { status: 429, error: "You have hit your usage limit", headers: { "retry-after": "3600" } };
  await spawn("a", script(limit), { backend: "omp", ...background });
  await eventually(async () => (await status("a")).waiting?.includes("usage limit"));
  expect((await send("a", script("Paid up."), { mode: "interrupt" })).text).toBe("Paid up.");
});

test("effort beats a suffix in the config, and is refused where it contradicts one beside it", async () => {
  world.configure({ default_model: "sol 6#max", effort: "medium" });
  expect((await spawn("usual")).effort).toBe("max");
  expect((await spawn("asked", undefined, { effort: "low" })).effort).toBe("low");
  expect(await world.refusal("spawn", { agent_id: "a", model: "sol 6#max", effort: "low" })).toContain("contradicts");
});

test("{provider, modelId} reaches a backend with one provider as the id alone", async () => {
  await spawn("a", "Hello", { backend: "codex", model: { provider: "openai", modelId: "gpt-6-sol" } });
  expect(seen().model).toBe("gpt-6-sol");
});

test("another backend's session_id is refused with the way out", async () => {
  await spawn("a", "Hello", { backend: "omp" });
  const { session_id, backend } = await world.call("stop", { agent_id: "a" });
  expect(await world.refusal("spawn", { agent_id: "a", session_id })).toContain("not codex's, name its backend");
  expect((await spawn("a", undefined, { session_id, backend })).session_id).toBe(session_id);
});

test("a turn whose folder is gone fails before the model is asked", async () => {
  world.write({ "doomed/a.txt": "a\n" });
  await spawn("a", undefined, { cwd: "doomed" });
  rmSync(`${world.project}/doomed`, { recursive: true });
  expect(await send("a", "Hello")).toMatchObject({ outcome: "failed", error: expect.stringContaining("is gone") });
  expect(world.model.requests).toEqual([]);
});

test("the command line succeeds for a turn left to queue, and fails for one that it waited for in vain", async () => {
  world.configure({ max_running: 1, background: true });
  await spawn("first", script(hold()));
  expect((await world.cli(["spawn", "second", "Hello"])).code).toBe(0);
  await world.call("stop", { agent_id: "first" });
  await world.call("wait");
  world.configure({ daily_budget: { tokens: 1 } });
  expect(await world.cli(["send", "second", "More"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("is held"),
  });
});

test("a bare wait fails for a failure that an earlier call only mentioned, and does so once", async () => {
  const failing = hold();
  await world.cli(["spawn", "doomed", script(failing), "--background"]);
  failing.release({ status: 401, error: "No key" });
  expect(await eventually(async () => (await world.call("list")).notices)).toEqual([expect.stringContaining("No key")]);
  expect((await world.call("list")).notices).toBeUndefined();
  expect((await world.cli(["wait"])).code).toBe(1);
  expect((await world.cli(["wait"])).code).toBe(0);
});
