import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld();
const { spawn, send, status, script, seen } = world;
const ask = (question) => tool("ask", { question });
const wait = (...agent_ids) => world.call("wait", { agent_ids });
const background = true;

test("a question outlasts a ttl and a crash, and the agents after it wait for the answer", async () => {
  const thinking = hold();
  await spawn("a", script(thinking), { background, idle_ttl: 1 });
  await spawn("b", "Second step", { background, after: ["a"] });
  await spawn("c", "Third step", { background, after: ["b"] });
  const waiting = wait("a", "b", "c");
  thinking.release(ask("Which database?"));
  expect(await waiting).toMatchObject({ reason: "blocked", agents: [{ question: "Which database?" }, {}, {}] });
  expect(await wait("c")).toMatchObject({ reason: "held", agents: [{ state: "queued" }] });

  process.kill(await world.daemonPid(), "SIGKILL");
  expect(await status("a")).toMatchObject({ outcome: "blocked", question: "Which database?" });
  await send("a", script("Used SQLite."));
  await eventually(async () => (await status("c")).outcome === "completed");
  expect(world.model.requests.find(({ prompt }) => prompt.endsWith("Second step")).prompt).toContain("Used SQLite.");
});

test("a message that was queued before the question is not taken for its answer", async () => {
  const thinking = hold();
  await spawn("a", script(thinking), { background });
  await thinking.reached;
  await send("a", "Then tidy up", { background });
  thinking.release(ask("Red or green?"));
  expect(await wait("a")).toMatchObject({ reason: "blocked", agents: [{ question: "Red or green?" }] });
  await send("a", "Green");
  await wait("a");
  expect(world.model.requests.slice(-2).map(({ prompt }) => prompt)).toEqual(["Green", "Then tidy up"]);
});

test("allow holds for one turn and is in the transcript, and a denylist that send gives stays", async () => {
  const command = "touch let-through";
  await spawn("a", "Hello");
  expect((await send("a", script(shell(command)), { denylist: ["^touch"] })).violations).toHaveLength(1);
  const allowed = await send("a", script(shell(command)), { allow: [command] });
  expect([allowed.violations, allowed.changed_files]).toEqual([undefined, ["let-through"]]);
  expect((await send("a", script(shell(command)))).violations).toHaveLength(1);
  const { frames } = await world.call("output", { agent_id: "a", format: "raw" });
  expect(frames.filter(({ type }) => type === "allow")).toMatchObject([{ turn: 3, allowed: [command] }]);
});

test("data is asked for again after a failed check, and goes to the agents that come after", async () => {
  const result_schema = { type: "array", items: { enum: ["red", "green"] } };
  const steps = script("It is red.", '["blue"]', '["red"]', write("fixed.txt", "x"), '["green"]');
  expect(await spawn("a", steps, { result_schema, verify: "test -f fixed.txt" })).toMatchObject({ data: ["green"] });
  const prompts = world.model.requests.map(({ prompt }) => prompt);
  expect(prompts[0]).toContain(JSON.stringify(result_schema));
  expect(prompts[1]).toContain("no valid JSON");
  expect(prompts[2]).toContain('/0 must be equal to one of the allowed values: ["red","green"]');
  await spawn("b", "Go on", { after: ["a"] });
  expect(seen().prompt).toContain('<data>\n["green"]\n</data>');
});

test("an answer that never fits fails the turn after three more tries", async () => {
  const result_schema = { $schema: "http://json-schema.org/draft-07/schema#", type: "string", format: "date" };
  world.model.otherwise = '"yesterday"';
  const { outcome, error, data } = await spawn("a", "When?", { result_schema });
  expect([outcome, data, world.model.requests.length]).toEqual(["failed", undefined, 4]);
  expect(error).toContain('must match format "date"');
});

test.each([
  [{ type: "objekt" }, "type must be equal to one of"],
  [{ type: "object", requierd: ["a"] }, "requierd"],
  [{ $ref: "other.json" }, "can't resolve reference"],
  [{ type: "string", pattern: "(" }, "regular expression"],
  [{ description: "x".repeat(200_000) }, "past the limit"],
])("a result_schema that cannot be used is refused at spawn: %#", async (result_schema, cause) => {
  expect(await world.refusal("spawn", { agent_id: "a", result_schema })).toContain(cause);
});

test("a schema whose check would never end fails its turn, while the daemon goes on answering", async () => {
  const level = (n) => ({ allOf: [{ $ref: `#/$defs/d${n + 1}` }, { $ref: `#/$defs/d${n + 1}` }] });
  const $defs = Object.fromEntries(
    Array.from({ length: 61 }, (_, n) => [`d${n}`, n < 60 ? level(n) : { type: "number" }]),
  );
  const endless = { $defs, $ref: "#/$defs/d0" };
  await spawn("a", script("1"), { result_schema: endless, background });
  await eventually(() => world.model.requests.length);
  expect((await status("a")).state).toBe("running");
  expect((await wait("a")).agents).toMatchObject([{ outcome: "failed", error: expect.stringContaining("limit") }]);
});

test("notify gets a question, a failure and the end of all work as JSON", async () => {
  const file = join(world.root, "events");
  world.configure({ notify: `cat >> ${file}` });
  const [question, failure, success] = [hold(), hold(), hold()];
  for (const [name, step] of Object.entries({ question, failure, success }))
    await spawn(name, script(step), { background });
  question.release(ask("Is $(this) `text`?"));
  await wait("question");
  failure.release({ status: 401, error: "Revoked" });
  await wait("failure");
  success.release();
  const events = () =>
    readFileSync(file, "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  await eventually(() => readFileSync(file, { flag: "a+" }).includes("finished"));
  expect(events()).toMatchObject([
    { event: "question", agent_id: "question", text: "Is $(this) `text`?", project: world.project },
    { event: "failure", agent_id: "failure", outcome: "failed", text: expect.stringContaining("Revoked") },
    { event: "finished", outcomes: { blocked: 1, failed: 1, completed: 1 } },
  ]);
});
