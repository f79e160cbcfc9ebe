import { expect, test } from "bun:test";
import { fixtures } from "../support/backends/index.ts";
import { isOn, scriptsByBackend } from "../support/model/by-backend.ts";
import { hold, shell } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ backends: ["codex", "claude", "omp"] });
const { spawn, send, script, seen } = world;
const LIMIT = { status: 429, error: "You have hit your usage limit. Try again in 3600s" };
const NO_CREDIT = { status: 402, error: "Out of credit" };
const scriptFor = scriptsByBackend(world);

test("at Claude Code's usage limit Codex finishes the work, and rules, diff, undo and cost cover both", async () => {
  await spawn("planner", script("The plan is to plant a pine."));
  const brief = scriptFor({
    claude: [{ text: "First half.", ...shell("echo one > one.txt") }, LIMIT],
    codex: [shell("echo two > two.txt; echo no > other.md"), "Finished."],
  });
  const options = { backend: "claude", fallback_model: "codex:sol 6", own: ["*.txt"], after: ["planner"] };
  const agent = await spawn("a", `The word is spruce. ${brief}`, options);
  expect(agent).toMatchObject({
    outcome: "completed",
    text: "Finished.",
    backend: "codex",
    model: fixtures.codex.model,
    fallback: expect.stringMatching(/^codex:gpt-6-sol took over from claude:claude-opus.*usage limit/),
    changed_files: ["one.txt", "two.txt"],
    violations: [expect.stringContaining("other.md")],
    usage: { input_tokens: 300, output_tokens: 30 },
  });
  for (const told of ["The word is spruce", "plant a pine", "First half.", "echo one > one.txt", "*.txt"])
    expect(seen().text).toContain(told);
  expect((await world.call("output", { agent_id: "a", format: "diff" })).diff).toMatch(/\+one.*\+two/s);
  const { usage_by_model } = JSON.parse((await world.cli(["report", "--json"])).stdout);
  expect(usage_by_model.map(({ backend, model, usage }) => `${backend}:${model} ${usage.input_tokens}`).sort()).toEqual(
    [`claude:${fixtures.claude.model} 100`, `codex:${fixtures.codex.model} 300`],
  );
  expect((await world.call("undo", { agent_id: "a" })).files).toEqual(["one.txt", "two.txt"]);

  await send("a", "More.");
  expect(seen().text.match(/take this work over/g)).toHaveLength(1);
});

test("the fallbacks of a list take over in turn", async () => {
  const brief = scriptFor({ codex: [NO_CREDIT], omp: [NO_CREDIT], claude: ["Third."] });
  const agent = await spawn("a", brief, { fallback_model: ["omp:scripted/main", "opus"] });
  expect(agent).toMatchObject({ outcome: "completed", text: "Third.", backend: "claude" });
});

test.each([
  [["--fallback-model", "claude:opus", "--fallback-model", "luna 6"], "claude"],
  [["--fallback-model", '{"provider": "openai", "modelId": "gpt-6-luna"}'], "codex"],
])("the command line takes %j", async (flags, backend) => {
  const step = (request) => (isOn("codex", request) ? NO_CREDIT : "Here.");
  const { stdout } = await world.cli(["spawn", "a", script(...Array(9).fill(step)), "--json", ...flags]);
  expect(JSON.parse(stdout)).toMatchObject({ text: "Here.", backend });
});

test("send moves an agent that waits out a usage limit, and moves it back", async () => {
  const window = await world.connect({ env: { UNUSED_API_KEY: "a-made-up-login-of-its-own" } });
  const initial_prompt = `The word is oak. ${scriptFor({ claude: [LIMIT], codex: ["Taken."] })}`;
  const waiting = await window.call("spawn", { agent_id: "a", backend: "claude", initial_prompt });
  expect(waiting.waiting).toContain("usage limit");
  await send("a", undefined, { model: "codex" });
  expect((await world.call("wait", { agent_ids: ["a"] })).agents).toMatchObject([{ text: "Taken." }]);

  const back = await send("a", script("Back."), { model: "sonnet" });
  expect(back).toMatchObject({ text: "Back.", backend: "claude", model: fixtures.claude.otherModel });
  expect(seen().text).toMatch(/The word is oak.*Taken\./s);
});

test("a crash before the new backend has answered loses neither the hand-over nor the conversation", async () => {
  const silent = hold();
  const brief = scriptFor({ claude: ["Noted.", shell("true"), NO_CREDIT], codex: [silent, "Went on."] });
  await spawn("a", `The word is elm. ${brief}`, { backend: "claude", fallback_model: "codex" });
  await send("a", "Go on.", { background: true });
  await silent.reached;
  process.kill(await world.daemonPid(), "SIGKILL");
  const { agents } = await world.call("wait", { agent_ids: ["a"] });
  expect(agents).toMatchObject([{ outcome: "completed", text: "Went on.", resumed: 1 }]);
  expect(seen().text).toContain("The word is elm.");
});

test("escalate_model may be another backend's", async () => {
  const brief = scriptFor({ codex: ["Nothing to do."], claude: [shell("touch fixed"), "Fixed."] });
  const agent = await spawn("a", brief, { verify: "test -e fixed", trials: false, escalate_model: "opus" });
  expect(agent).toMatchObject({ outcome: "completed", backend: "claude", changed_files: ["fixed"] });
  await world.call("undo", { agent_id: "a" });
});

test.each([
  [{ fallback_model: ["opus", "gemini"] }, /^fallback_model: The program gemini was not found/],
  [{ fallback_model: "claude:nonsense" }, /^fallback_model: No model matches/],
  [{ escalate_model: "omp:scripted/nonsense" }, /^escalate_model: The backend does not know/],
  [{ escalate_model: "opus#huge" }, /^escalate_model: .* has no effort/],
  [{ each: ["codex", "claude:nonsense"], model: "{item}" }, /because of the item "claude:nonsense"/],
])("%j is refused at spawn", async (options, why) => {
  expect(await world.refusal("spawn", { agent_id: "a", initial_prompt: "Hello", ...options })).toMatch(why);
  expect(await world.names()).toEqual([]);
});

test("{item} in model gives one task to several models, across backends", async () => {
  const each = ["codex", "sonnet", "omp:scripted/spare"];
  expect((await spawn("all", "Hello", { each, model: "{item}" })).counts).toEqual({ completed: 3 });
  const asked = world.model.requests.map(({ model }) => model);
  expect(asked.sort()).toEqual([fixtures.claude.otherModel, fixtures.codex.model, "spare"]);
});
