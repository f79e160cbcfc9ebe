import { expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { shell } from "../support/model/server.ts";
import { eventually, writeFiles } from "../support/scratch.ts";

/** Refusals that the status alone would misjudge, as providers send them. */
const NO_CREDIT = { status: 400, error: "Your credit balance is too low to access the API." };
const OVERLOADED = { status: 503, type: "server_is_overloaded", error: "The model is overloaded." };
const NOT_IN_PLAN = {
  status: 429,
  type: "usage_not_included",
  error: "Quota exceeded for metric: requests, limit: 0, model: this-one",
};
/** Google's words, with the headers by which Codex learns the same. */
const MODEL_USED_UP = {
  status: 429,
  type: "usage_limit_reached",
  error: "You have exhausted your capacity on this model. Your quota will reset after 14h0m0s.",
  headers: {
    "retry-after": "50400",
    "x-codex-active-limit": "codex_model",
    "x-codex-model-limit-name": "This model",
    "x-codex-model-primary-used-percent": "100",
    "x-codex-model-primary-reset-at": String(Math.round(Date.now() / 1000) + 50_400),
  },
};
const LOGIN_PAGE = { page: "<!doctype html>\n<title>Sign in</title>\n<form>Sign in to the guest network</form>\n" };

/** What real providers and real users' machines do to a backend. */
export function providers(suite) {
  const { spawn, send, script, seen, fixture } = suite;

  test("a reply that the token limit cuts fails the turn", async () => {
    const agent = await spawn({ initial_prompt: script(shell("true"), { text: "The first half", limit: true }) });
    expect(agent).toMatchObject({ outcome: "failed", error: expect.stringContaining("limit of tokens") });
    expect(await send(agent, script("The rest."))).toMatchObject({ outcome: "completed", text: "The rest." });
  });

  test.each([
    ["a login page", [LOGIN_PAGE]],
    ["a login page after a command", [shell("true"), LOGIN_PAGE]],
    ["an empty reply", Array(20).fill("")],
    ["a reply of white space", Array(20).fill(" \n")],
  ])("%s fails the turn, though verify would pass", async (_, steps) => {
    const agent = await spawn({ initial_prompt: script(...steps), verify: "true" });
    expect(agent).toMatchObject({ outcome: "failed", error: expect.stringContaining("send to go on") });
    expect(await send(agent, script("Back."))).toMatchObject({ outcome: "completed", text: "Back." });
  });

  test.each([
    ["stops", { cut: true }],
    ["reports an error", { error: "Internal server error, please retry" }],
  ])("a stream that %s and is tried again leaves nothing of itself in the reply", async (_, fault) => {
    const { HOME } = suite.world.env;
    const settings = Object.fromEntries(suite.settings().map((text, index) => [fixture.settings[index], text]));
    fixture.allowRetries?.(HOME);
    const initial_prompt = script({ text: "The answer is 41 beca", ...fault }, "The answer is 42.");
    const agent = await spawn({ initial_prompt }).finally(() => writeFiles(HOME, settings));
    const retried = suite.world.model.requests.length > 1;
    expect(agent).toMatchObject(retried ? { outcome: "completed", text: "The answer is 42." } : { outcome: "failed" });
  });

  test.each([
    ["the credit has run out", NO_CREDIT],
    ["the model is overloaded", OVERLOADED],
    ["the plan does not include the model", NOT_IN_PLAN],
  ])("fallback_model takes over when %s", async (_, refusal) => {
    const other = fixture.otherModel.split("/").at(-1);
    const step = ({ model }) => (model === other ? "Took over." : refusal);
    const initial_prompt = script(...Array(50).fill(step));
    const agent = await spawn({ model: fixture.model, fallback_model: fixture.otherModel, initial_prompt });
    expect(agent).toMatchObject({ outcome: "completed", text: "Took over.", model: fixture.otherModel });
  });

  test("a 429 that never passes fails the turn, and is not waited out", async () => {
    const agent = await spawn({ initial_prompt: script(NOT_IN_PLAN) });
    expect(agent).toMatchObject({ outcome: "failed", error: expect.stringMatching(/limit: 0|plan/) });
  });

  test("one model's quota holds that model until it resets, and no other", async () => {
    const { world } = suite;
    // A login of its own, so that the wait does not reach later tests.
    const window = await world.connect({ env: { UNUSED_API_KEY: "another-made-up-login" } });
    const held = await spawn({ model: fixture.model, initial_prompt: script(MODEL_USED_UP), background: true }, window);
    const [until] = await eventually(async () => (await suite.status(held)).waiting?.match(/\d{4}-\S+Z/));
    expect(Math.round((Date.parse(until) - Date.now()) / 3_600_000)).toBeOneOf([13, 14]);
    const free = await spawn({ model: fixture.otherModel, initial_prompt: script("Free.") }, window);
    expect(free).toMatchObject({ outcome: "completed", text: "Free." });
  });

  test("cache reads are reported apart, and do not use up a budget of tokens", async () => {
    const tokens = { input: 100, cached: 50_000, output: 10 };
    const initial_prompt = script(
      { ...shell("true"), tokens },
      { ...shell("true"), tokens },
      { text: "Done.", tokens },
    );
    const agent = await spawn({ initial_prompt, budget: { tokens: 1000 } });
    expect(agent).toMatchObject({
      outcome: "completed",
      usage: { input_tokens: 300, cached_tokens: 150_000, output_tokens: 30 },
    });
  });

  test("a budget in dollars ends a turn while it runs", async () => {
    const costly = { ...shell("true"), tokens: { input: 100, output: 20_000 } };
    const agent = await spawn({ initial_prompt: script(...Array(30).fill(costly)), budget: { usd: 0.01 } });
    expect(agent.outcome).toBe("over_budget");
    expect(agent.usage.usd).toBeGreaterThan(0.01);
    expect(suite.world.model.requests.length).toBeLessThan(10);
  });

  test("commands find the tools on the caller's PATH, and nothing on loopback goes to the caller's proxy", async () => {
    const { world } = suite;
    const proxied = [];
    using proxy = Bun.serve({
      hostname: "127.0.0.1",
      port: 0,
      fetch(request) {
        proxied.push(request.url);
        return new Response(null, { status: 502 });
      },
    });
    const venv = join(world.root, "venv", "bin");
    writeFiles(venv, { "only-in-venv": "#!/bin/sh\necho found$((1+1))\n" });
    chmodSync(join(venv, "only-in-venv"), 0o755);
    const env = { PATH: `${venv}:${world.env.PATH}`, HTTP_PROXY: proxy.url.href, http_proxy: proxy.url.href };
    const agent = await spawn({ initial_prompt: script(shell("only-in-venv")) }, await world.connect({ env }));
    expect(proxied.filter((url) => /127\.0\.0\.1|localhost/.test(url))).toEqual([]);
    expect(agent.outcome).toBe("completed");
    expect(seen().results[0]).toContain("found2");
  });
}
