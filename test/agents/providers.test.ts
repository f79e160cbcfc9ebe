import { expect, test } from "bun:test";
import { startHook } from "../plugin/hook.ts";
import { fixtures } from "../support/backends/index.ts";
import { hold, shell } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ backends: ["omp", "codex", "claude"] });
const { spawn, send, status, script } = world;
const background = { background: true };
const LIMIT = { status: 429, error: "You have hit your usage limit", headers: { "retry-after": "3600" } };
const MODEL_LIMIT = { ...LIMIT, error: "You have exhausted your capacity on this model." };

/** A limit outlasts the agent that met it, so each test ends the one that it has caused. */
const lift = (name) => send(name, "Paid up.", { mode: "interrupt" });

test("one model's quota holds the agents on that model, and no others", async () => {
  const { model, otherModel } = fixtures.omp;
  await spawn("first", script(MODEL_LIMIT), { model });
  expect(await spawn("same", "Hello", { model })).toMatchObject({ state: "queued" });
  expect(await spawn("other", "Hello", { model: otherModel })).toMatchObject({ outcome: "completed" });
  await lift("first");
  expect((await world.call("wait", { agent_ids: ["same"] })).agents).toMatchObject([{ outcome: "completed" }]);
});

test("a login's quota holds its other models too, and a call that would wait for long says so at once", async () => {
  const told = {
    state: "queued",
    waiting: expect.stringMatching(/usage limit, until/),
    error: expect.stringContaining("goes on by itself"),
  };
  expect(await spawn("first", script(LIMIT))).toMatchObject(told);
  expect(await spawn("other", "Hello", { model: fixtures.omp.otherModel })).toMatchObject(told);
  expect((await status("other")).waiting).toContain(LIMIT.error);
  await lift("first");
});

test("a long wait for a quota ends wait early, once", async () => {
  await spawn("a", script(LIMIT), background);
  expect(await world.call("wait")).toMatchObject({
    reason: "stalled",
    agents: [{ waiting: expect.stringContaining("until") }],
  });
  expect((await world.call("wait", { timeout_ms: 100 })).reason).toBe("timeout");
  await lift("a");
});

test("a long wait for a quota wakes the window", async () => {
  const asked = hold();
  await spawn("a", script(asked, LIMIT), background);
  await asked.reached;
  const woken = startHook(world, "wake");
  asked.release(LIMIT);
  expect(await woken).toMatchObject({ code: 2, stderr: expect.stringContaining("a waits for a usage limit, until") });
  await lift("a");
});

test.each([
  ["no credit", { status: 400, error: "Your credit balance is too low" }],
  ["a login's quota", LIMIT],
  ["a model's quota", MODEL_LIMIT],
])("fallback_model takes over on %s", async (_, refusal) => {
  const { model, otherModel } = fixtures.omp;
  const step = (request) => (model.endsWith(request.model) ? refusal : "Here.");
  expect(await spawn("a", script(...Array(20).fill(step)), { model, fallback_model: otherModel })).toMatchObject({
    outcome: "completed",
    text: "Here.",
    model: otherModel,
    fallback: expect.stringContaining(refusal.error),
  });
});

test("cached tokens are reported apart, and count towards no cap in tokens", async () => {
  world.configure({ daily_budget: { tokens: 100_000 } });
  const tokens = { input: 100, output: 10, cached: 150_000 };
  const steps = [
    { ...shell("true"), tokens },
    { text: "Done.", tokens },
  ];
  const usage = { input_tokens: 200, output_tokens: 20, cached_tokens: 300_000 };
  const agent = await spawn("a", script(...steps), { backend: "claude", budget: { tokens: 1000 } });
  expect(agent).toMatchObject({ outcome: "completed", usage });
  expect(agent.usage.estimated).toBeUndefined();
  expect(await world.call("list")).toMatchObject({ usage, usage_today: { cached_tokens: 300_000 } });
  expect((await world.cli(["status", "a"])).stdout).toContain("220 tokens and 300k cached, $");
});

test("a reply that the provider begins again is void: in the result, for followers, and after a crash", async () => {
  world.configure({ resume: false });
  fixtures.claude.allowRetries(world.env.HOME);
  const retried = hold();
  const steps = [{ text: "The answer is 41 beca", cut: true }, retried];
  await spawn("a", script(...steps), { backend: "claude", verify: "touch checking && sleep 600", ...background });
  await eventually(async () => (await status("a")).text?.includes("41"));
  retried.release("The answer is 42.");
  await eventually(() => world.exists("checking"));
  expect((await status("a")).text).toBe("The answer is 42.");

  process.kill(await world.daemonPid(), "SIGKILL");
  expect(await status("a")).toMatchObject({ outcome: "interrupted", text: "The answer is 42." });
  expect((await world.cli(["output", "a", "--follow"])).stdout).toMatch(/41 beca\nrestart: .*void.*\nThe answer is 42/);
});

test("a cost from a price list is marked as an estimate, and a cap in dollars counts it", async () => {
  const costly = { ...shell("true"), tokens: { input: 1000, output: 100_000 } };
  const options = { backend: "codex", model: fixtures.codex.model, budget: { usd: 0.01 } };
  const usage = { usd: expect.any(Number), estimated: true };
  expect(await spawn("a", script(costly, hold()), options)).toMatchObject({ outcome: "over_budget", usage });
  expect((await world.call("list")).usage.estimated).toBe(true);
  expect((await world.cli(["status", "a"])).stdout).toMatch(/tokens, ~\$\d/);
});
