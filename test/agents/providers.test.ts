import { expect, test } from "bun:test";
import { startHook } from "../plugin/hook.ts";
import { fixtures } from "../support/backends/index.ts";
import { hold } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ backends: ["omp", "codex", "gemini"] });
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
