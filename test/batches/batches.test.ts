import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { hold, tool, write } from "../support/model/server.ts";
import { writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ backends: ["omp"] });
const numbered = (count) => Array.from({ length: count }, (_, index) => `item${index + 1}`);
const itemOf = ({ text }) => /<<(.*?)>>/.exec(text)[1];
const BRIEF = "Work on <<{item}>>.";
const size = (...parts) => JSON.stringify(parts).length;
const inProject = (path) => join(world.project, path);
const writesItsFile = (folder) => (request) =>
  request.results.length ? "done" : write(`${folder}/${itemOf(request)}.txt`, "made\n");

test("thirty that go well cost under 3,000 characters, and the batch's name works in each tool", async () => {
  world.configure({ max_running: 10 });
  world.model.otherwise = writesItsFile("out");
  const rules = { own: ["out/{item}.txt"], verify: "test -f out/{item}.txt" };
  const input = { agent_id: "all", initial_prompt: BRIEF, each: numbered(30), ...rules, background: true };
  const started = await world.call("spawn", input);
  await world.spawn("sum", "Sum up <<sum>>.", { after: ["all"], background: true });
  const waited = await world.call("wait", { agent_ids: ["all"] });
  expect(waited).toMatchObject({
    reason: "finished",
    agents: [{ agent_id: "all", outcome: "completed", counts: { completed: 30 }, note: "Files changed: 30." }],
  });
  expect(size(input, started, waited)).toBeLessThan(3000);

  await world.call("wait", { agent_ids: ["sum"] });
  expect(world.seen().text).toContain("out/item30.txt");
  expect(await world.status("all-item7")).toMatchObject({ batch: "all", changed_files: ["out/item7.txt"] });
  expect((await world.call("output", { agent_id: "all", format: "diff" })).diff).toContain("+++ b/out/item30.txt");
  writeFiles(world.project, { "out/item3.txt": "the user's\n" });
  const undone = await world.call("undo", { agent_id: "all" });
  expect(undone).toMatchObject({ refused: [{ agent_id: "all-item3" }] });
  expect([undone.files.length, existsSync(inProject("out/item1.txt"))]).toEqual([29, false]);
  expect(await world.call("stop", { agent_id: "all" })).toEqual({ agents: [], batches: { all: 30 } });
  expect((await world.call("undo", { agent_id: "all", redo: true })).files).toHaveLength(29);
  expect(await world.names()).toEqual(["sum"]);
  expect(await world.spawn("all", "Again <<again>>.")).toMatchObject({ outcome: "completed" });
});

test("a batch is refused whole", async () => {
  await world.spawn("job-b");
  const refusal = (more) => world.refusal("spawn", { agent_id: "job", initial_prompt: BRIEF, ...more });
  expect(await refusal({ each: ["a", "b"] })).toContain("job-b is taken");
  expect(await refusal({ each: ["a", "../up"], own: ["{item}/**"] })).toMatch(/"\.\.\/up".*leaves the agent's folder/);
  expect(await refusal({ each: [".", "missing"], cwd: "{item}" })).toMatch(/"missing".*no folder/);
  expect(await refusal({ each: ["a", "x y"], verify: "sh -c 'ls {item}'" })).toContain("cannot be quoted safely");
  expect(await refusal({ each: ["a", " "] })).toContain("each[1]: must not be empty");
  expect(await refusal({ each: [] })).toContain("must not be empty");
  expect(await refusal({ each: numbered(10_001) })).toContain("10,000 items");
  expect(await world.names()).toEqual(["job-b"]);
  expect(world.model.requests).toEqual([]);
});

test("an item stays text in the brief, in own and in verify, however that is quoted", async () => {
  const each = ["$(touch ran)", "it's; touch ran", '"; touch ran; "', "$& {item}", "*", "[ab]", "é 日本"];
  world.model.otherwise = (request) => {
    const item = JSON.parse(`"${itemOf(request)}"`);
    return [write(`text/${item}`, item), write("text/a", "not mine")][request.results.length] ?? "done";
  };
  const verify = `test -f text/{item} && test -f "text/{item}" && test -f 'text/{item}'`;
  const result = await world.spawn("odd", BRIEF, { each, own: ["text/{item}"], verify });
  expect(result.counts).toEqual({ completed: each.length });
  expect(result.attention[0].violations[0]).toContain("text/a");
  for (const item of each) expect(readFileSync(inProject(`text/${item}`), "utf8")).toBe(item);
  expect(["ran", "text/a"].filter((path) => existsSync(inProject(path)))).toEqual([]);
});

test("when the first three fail alike the rest are held, and one send retries and releases them", async () => {
  world.configure({ max_running: 1 });
  const result = await world.spawn("job", BRIEF, { each: numbered(6), verify: "no-such-program {item}" });
  expect(result).toMatchObject({ counts: { failed: 3, queued: 3 }, waiting: expect.stringContaining("failed alike") });
  expect(await world.call("wait", { agent_ids: ["job"] })).toMatchObject({ reason: "held" });
  world.model.requests.length = 0;
  expect(await world.send("job", "Use pnpm.", { verify: "true {item}" })).toMatchObject({ counts: { completed: 6 } });
  expect(world.model.requests.map(({ prompt }) => prompt.includes("Use pnpm."))).toEqual(Array(6).fill(true));
});

test.each([[["core", "ui", "api", "docs"]], [["1", "2", "3", "4"]]])(
  "like failures hold the rest also when one of the items %j is a word of their error",
  async (each) => {
    world.configure({ max_running: 1 });
    const result = await world.spawn("job", BRIEF, {
      each,
      verify: "echo test_{item}.py: core dumped, 1 error; false",
    });
    expect(result).toMatchObject({ counts: { failed: 3, queued: 1 }, waiting: expect.stringContaining("core dumped") });
  },
);

test("a batch after a batch is held with it, goes on with it, and stores each report once", async () => {
  await world.spawn("spender", "Hello");
  world.configure({ daily_budget: { tokens: 1 } });
  world.model.otherwise = ({ prompt }) => `Report on ${/.*<<(.*?)>>/s.exec(prompt)[1]}.`;
  await world.spawn("first", BRIEF, { each: numbered(5), background: true });
  await world.spawn("second", BRIEF, { each: ["x", "y", "z"], after: ["first"], background: true });
  await world.spawn("third", "Last <<z>>", { after: ["second"], background: true });
  expect(await world.call("wait", { agent_ids: ["third"] })).toMatchObject({ reason: "held" });
  using store = new Database(join(world.home.state, "store.sqlite"), { readonly: true });
  const rows = () => store.query("SELECT count(*) FROM predecessors").values()[0][0];
  expect(rows()).toBe(5 + 3);

  world.configure({});
  expect((await world.call("wait", { agent_ids: ["third"] })).agents).toMatchObject([{ outcome: "completed" }]);
  const told = world.model.requests.filter(({ prompt }) => /Report on item1.*Report on item5/s.test(prompt));
  expect([told.length, rows()]).toEqual([3, 0]);
});

test("a failure calls off a whole batch that comes after it", async () => {
  const doomed = hold();
  await world.spawn("doomed", world.script(doomed), { background: true });
  await world.spawn("job", BRIEF, { each: numbered(20), after: ["doomed"], background: true });
  doomed.release({ status: 401, error: "No key" });
  expect((await world.call("wait", { agent_ids: ["job"] })).agents[0].counts).toEqual({ failed: 20 });
  expect(await world.send("job-item1", "Go <<anyway>>")).toMatchObject({ outcome: "completed" });
});

test("checks that fail for different reasons hold nothing, and the result says why each failed", async () => {
  world.configure({ max_running: 1 });
  const result = await world.spawn("job", BRIEF, {
    each: ["ant", "bee", "cat", "dog"],
    verify: "echo {item} | tr a-z A-Z; false",
  });
  expect(result.counts).toEqual({ failed: 4 });
  expect(result.attention[1].error).toContain("Output: BEE");
});

test("a send goes only to those that did not complete, who get the brief again if they never saw it", async () => {
  const refused = ["item2", "item4"];
  world.model.otherwise = (request) => (refused.includes(itemOf(request)) ? { status: 401, error: "Bad key" } : "done");
  const first = await world.spawn("job", BRIEF, { each: numbered(5) });
  expect(first).toMatchObject({ outcome: "failed", counts: { completed: 3, failed: 2 } });
  expect(first.attention).toMatchObject(
    refused.map((item) => ({ agent_id: `job-${item}`, error: expect.stringContaining("Bad key") })),
  );
  const asked = async (...more) => {
    world.model.requests.length = 0;
    expect(await world.send("job", ...more)).toMatchObject({ outcome: "completed", counts: { completed: 5 } });
    return world.model.requests.map(({ prompt }) => /<<(.*?)>>/.exec(prompt)[1]).sort();
  };
  world.model.otherwise = "done";
  expect(await asked()).toEqual(refused);
  expect(await asked()).toEqual([]);
  world.model.otherwise = { status: 401, error: "Bad key" };
  expect(await world.send("job", "Now document <<{item}>>.")).toMatchObject({ outcome: "failed" });
  world.model.otherwise = "done";
  expect(await asked()).toEqual(numbered(5));
});

test("a question in a batch ends the wait, and the others go on", async () => {
  const slow = hold();
  world.model.otherwise = (request) => {
    if (itemOf(request) === "slow") return slow(request);
    return request.results.length ? "done" : tool("ask", { question: "Which database?" });
  };
  await world.spawn("job", BRIEF, { each: ["asks", "slow"], background: true });
  expect(await world.call("wait")).toMatchObject({
    reason: "blocked",
    agents: [{ agent_id: "job", attention: [{ agent_id: "job-asks", question: "Which database?" }] }],
  });
  slow.release();
  expect((await world.send("job", "Postgres.")).note).toStartWith("New turns: 1 of 2");
  expect((await world.call("wait", { agent_ids: ["job"] })).agents[0].counts).toEqual({ completed: 2 });
});

test("a budget caps the whole batch, and send raises it", async () => {
  world.configure({ max_running: 1 });
  const capped = await world.spawn("job", BRIEF, { each: numbered(6), budget: { tokens: 300 } });
  expect(capped).toMatchObject({ counts: { queued: 3 }, waiting: expect.stringContaining("330 of 300 tokens") });
  expect(await world.refusal("send", { agent_id: "job" })).toContain("budget");
  expect((await world.send("job", undefined, { budget: { tokens: 5000 } })).counts).toEqual({ completed: 6 });
});

test("jq filters the answers of a batch, whose items the command line reads from stdin", async () => {
  world.model.otherwise = (request) => JSON.stringify({ long: itemOf(request).length > 3 });
  const schema = JSON.stringify({ type: "object", properties: { long: { type: "boolean" } }, required: ["long"] });
  const args = ["spawn", "sizes", BRIEF, "--each", "-", "--result-schema", schema];
  const { stderr, code } = await world.cli(args, { stdin: "\ufeffone  \r\n\r\nthree\t\r\nfour, five\r\n" });
  expect([code, stderr]).toEqual([0, expect.stringContaining("3 completed")]);
  const { result } = await world.call("output", { agent_id: "sizes", jq: "map(select(.data.long).item)" });
  expect(result).toEqual(["three", "four, five"]);
  expect((await world.cli(["spawn", "both", "-", "--each", "-"], { stdin: "a" })).stderr).toContain("only one");
});

test("a batch in worktrees is merged in one call", async () => {
  world.model.otherwise = writesItsFile("merged");
  await world.spawn("job", BRIEF, { each: numbered(3), worktree: true });
  expect(existsSync(inProject("merged"))).toBe(false);
  await world.call("merge", { agent_id: "job" });
  expect(numbered(3).filter((item) => existsSync(inProject(`merged/${item}.txt`)))).toHaveLength(3);
});

test("a thousand are accepted, shown and stopped in as few characters as thirty, and survive a crash", async () => {
  world.configure({ max_running: 1 });
  const first = hold();
  world.model.otherwise = first;
  const started = await world.spawn("many", BRIEF, { each: numbered(1000), own: ["{item}/"], background: true });
  await first.reached;
  process.kill(await world.daemonPid(), "SIGKILL");
  const waited = await world.call("wait", { agent_ids: ["many"], timeout_ms: 1 });
  const { running = 0, queued } = waited.agents[0].counts;
  expect(running + queued).toBe(1000);
  const listed = await world.call("list");
  expect(listed.agents).toMatchObject([{ agent_id: "many", counts: {} }]);
  const stopped = await world.call("stop", { agent_id: "many" });
  expect(stopped.batches).toEqual({ many: 1000 });
  expect(size(started, waited, listed, stopped)).toBeLessThan(1000);
  first.release();
});

test("an agent that is done lets its conversation go while others wait, and a later message finds it again", async () => {
  world.configure({ max_running: 1 });
  const last = hold();
  world.model.otherwise = (request) => (itemOf(request) === "item3" ? last(request) : "done");
  await world.call("spawn", { agent_id: "lean", initial_prompt: BRIEF, each: numbered(3), background: true });
  await last.reached;
  expect([(await world.status("lean-item1")).pid, (await world.status("lean-item3")).pid]).toEqual([
    undefined,
    expect.any(Number),
  ]);
  last.release();
  await world.call("wait", { agent_ids: ["lean"] });
  await world.call("send", { agent_id: "lean-item1", message: "More" });
  expect(world.seen().text).toContain("<<item1>>");
});
