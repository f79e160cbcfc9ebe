import { afterEach, expect, test } from "bun:test";
import { hold, shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

// `merge` on `spawn`, with a real backend and the real sandbox.

const world = sharedWorld({ files: { api: "old\n", log: "start\n", "a.test.js": "" } });
const SETTLE = shell("sed -i '/^[<=>]/d' log");

afterEach(() => {
  world.git("checkout", "--", ".");
  world.git("clean", "-fdq");
});

/** Each agent of a batch runs one command for its item, and `again` whenever it gets another message. Gives those messages. */
function playBatch(first, again = () => SETTLE) {
  const [seen, messages] = [new Map(), []];
  world.model.otherwise = ({ prompt, text }) => {
    const [, item] = /Item (\w+)/.exec(text);
    const asked = text.split('"role":"user"').length;
    const earlier = seen.get(item);
    seen.set(item, asked);
    if (earlier === asked) return "done";
    if (earlier) messages.push(prompt);
    return earlier ? again(item) : shell(first(item));
  };
  return messages;
}
const spawnBatch = (count, options) =>
  world.spawn("job", "Item {item}", { each: Array.from({ length: count }, (_, index) => `n${index}`), ...options });
const linesOf = (text) => text.trim().split("\n");

test("twenty agents that add a line to one file all land, after nineteen syncs at most", async () => {
  const syncs = playBatch((item) => `echo ${item} >> log`);
  expect(await spawnBatch(20, { merge: true })).toMatchObject({ counts: { completed: 20 }, note: "Files changed: 1." });
  expect(new Set(linesOf(world.read("log")).slice(1)).size).toBe(20);
  expect([linesOf(world.read("log")).length, syncs.length]).toEqual([21, 19]);
  expect((await world.call("list")).agents.filter(({ needs }) => needs)).toEqual([]);
}, 240_000);

test.each(["stays", "is removed"])(
  "work that settled a conflict is undone with no marker left, if its agent %s",
  async (how) => {
    playBatch((item) => `echo ${item} >> log`);
    await spawnBatch(2, { merge: true });
    const [, first, last] = linesOf(world.read("log"));
    expect(await world.refusal("undo", { agent_id: `job-${first}` })).toContain(`landed from: job-${last}.`);
    if (how !== "stays") await world.call("stop", { agent_id: "job" });
    await world.call("undo", { agent_id: `job-${last}` });
    expect(world.read("log")).toBe(`start\n${first}\n`);
    await world.call("undo", { agent_id: `job-${first}` });
    expect(world.read("log")).toBe("start\n");
  },
);

test("a conflict that a later turn settled is undone with no marker left", async () => {
  await world.spawn("late", world.script(shell("echo late >> log; echo 1 > other")), { worktree: true });
  world.write({ log: "start\nmine\n" });
  await world.send("late", world.script(SETTLE), { sync: true });
  await world.call("merge", { agent_id: "late" });
  await world.call("undo", { agent_id: "late" });
  expect([world.read("log"), world.exists("other")]).toEqual(["start\nmine\n", true]);
  await world.call("undo", { agent_id: "late" });
  expect([world.read("log"), world.exists("other")]).toEqual(["start\nmine\n", false]);
});

test("conflicts on a shared branch are settled with that branch, and the user's files stay as they are", async () => {
  const syncs = playBatch((item) => `echo ${item} >> log`);
  const merge = { branch: "shared", message: "Add {item}" };
  expect((await spawnBatch(3, { merge, verify: "! grep -q '<<<' log" })).counts).toEqual({ completed: 3 });
  expect(linesOf(world.git("show", "shared:log")).sort()).toEqual(["n0", "n1", "n2", "start"]);
  expect(linesOf(world.git("log", "--format=%s", "HEAD..shared")).sort()).toEqual(["Add n0", "Add n1", "Add n2"]);
  expect([syncs.length, world.read("log")]).toEqual([2, "start\n"]);
});

test("work that breaks a landed check goes back three times, and then fails", async () => {
  const wait = hold();
  await world.spawn("a", world.script(wait), { merge: true, background: true });
  await wait.reached;
  const b = await world.spawn("b", world.script(write("b", "1\n")), { merge: true, verify: "grep old api" });
  expect(b.merge).toBe("Merged into your files: b.");
  wait.release(write("api", "new\n"));
  await world.call("wait", { agent_ids: ["a"] });
  expect(await world.status("a")).toMatchObject({
    outcome: "failed",
    error: expect.stringMatching(/3 times.*check of b/),
  });
  expect(world.model.requests.filter(({ prompt }) => prompt.includes("could not be landed"))).toHaveLength(3);
  expect(world.read("api")).toBe("old\n");
  const fixed = await world.send("a", world.script(write("api", "old\nnew\n")));
  expect([fixed.outcome, world.read("api")]).toEqual(["completed", "old\nnew\n"]);
});

test("doubted work waits for the user, unless it goes to a branch, whose commit states the doubts", async () => {
  const spawn = (name, merge) => world.spawn(name, world.script(shell("rm a.test.js")), { merge, verify: "true" });
  expect(await spawn("waits", true)).toMatchObject({
    outcome: "completed",
    merge: expect.stringContaining("name waits"),
  });
  expect([world.exists("a.test.js"), (await world.call("list")).agents[0].needs]).toEqual([true, "doubt"]);
  await spawn("goes", { branch: "doubted/{item}", message: "Mine" });
  expect(world.git("log", "-1", "--format=%B", "doubted/goes")).toMatch(/^Mine\n\nDoubts: .*a\.test\.js/s);
});

test("many different checks run once as the last lands, and a broken one goes to its author", async () => {
  world.configure({ max_running: 4 });
  const messages = playBatch(
    (item) => (item === "n9" ? "touch n9 breaks-n0" : `touch ${item}`),
    () => shell("rm breaks-n0"),
  );
  const play = world.model.otherwise;
  const landed = (count) =>
    eventually(() => Array.from({ length: count }, (_, index) => `n${index}`).every(world.exists));
  world.model.otherwise = async (request) => {
    const index = Number(/Item n(\d+)/.exec(request.text)[1]);
    if (index >= 9) await landed(index);
    return play(request);
  };
  const { counts } = await spawnBatch(11, { merge: true, verify: "test ! -e breaks-{item}" });
  expect([counts, world.exists("breaks-n0")]).toEqual([{ completed: 11 }, false]);
  expect(messages).toEqual([expect.stringContaining("`test ! -e breaks-n0` fails")]);
}, 90_000);

test.each(["goes on", "is killed"])(
  "put-off checks still run if a batch's last agent lands nothing and the daemon %s",
  async (how) => {
    const last = Promise.withResolvers();
    world.configure({ max_running: 4 });
    const messages = playBatch(
      (item) => ({ n9: "touch n9 breaks-n0", n10: "true" })[item] ?? `touch ${item}`,
      () => shell("rm breaks-n0"),
    );
    const play = world.model.otherwise;
    world.model.otherwise = async (request) => {
      const index = Number(/Item n(\d+)/.exec(request.text)[1]);
      if (index >= 9) await eventually(() => Array.from({ length: index }, (_, at) => `n${at}`).every(world.exists));
      if (index === 10) return last.promise.then(() => "Nothing needs a change.");
      return play(request);
    };
    await spawnBatch(11, { merge: true, verify: "test ! -e breaks-{item}", background: true });
    await world.call("wait", { agent_ids: ["job-n9"] });
    if (how === "is killed") process.kill(await world.daemonPid(), "SIGKILL");
    last.resolve();
    await world.call("wait", { agent_ids: ["job"] });
    await eventually(() => !world.exists("breaks-n0"));
    expect(messages).toEqual([expect.stringContaining("`test ! -e breaks-n0` fails")]);
  },
  90_000,
);

test("landed work can be read apart from the user's edits, and the report tells undone work from none", async () => {
  world.write({ log: "mine\nstart\n" });
  playBatch((item) => (item === "n0" ? "echo n0 >> log" : "echo n1 > new"));
  await spawnBatch(2, { merge: true });
  const output = (format) => world.cli(["output", "job", "--format", format]);
  expect((await output("diff")).stderr).toContain("landed shows it");
  expect((await output("landed")).stdout).toMatch(
    /^# Agent job-n0\n.*\n mine\n start\n\+n0\n# Agent job-n1\n.*\+n1\n$/s,
  );
  await world.call("undo", { agent_id: "job-n1" });
  expect((await output("landed")).stdout).not.toContain("n1");
  expect((await world.cli(["report", "--batch", "job"])).stdout).toMatch(
    /## Landed.*output job-n0 --format landed.*## Undone \(1\)\s+- \*\*job-n1/s,
  );
});

test("a sync that is sent to a batch goes to those whose merge was refused", async () => {
  const syncs = playBatch((item) => (item === "n2" ? "touch n2" : `echo ${item} >> log`));
  await spawnBatch(3, { worktree: true });
  expect((await world.call("merge", { agent_id: "job" })).agents.map(({ agent_id }) => agent_id)).toEqual(["job-n1"]);
  await world.call("send", { agent_id: "job", sync: true });
  await world.call("merge", { agent_id: "job" });
  expect([syncs.length, world.read("log")]).toEqual([1, "start\nn0\nn1\n"]);
});

test("the command line takes --merge, with or without JSON", async () => {
  const spawn = (name, ...flags) => world.cli(["spawn", name, world.script(write(name, "1\n")), "--merge", ...flags]);
  expect([(await spawn("plain")).code, world.exists("plain")]).toEqual([0, true]);
  expect((await spawn("json", '{"branch": "cli"}')).stderr).toMatch(/merge: Committed \w+ to cli: json/);
  expect((await spawn("none", "--no-worktree")).stderr).toContain("needs a worktree");
});

test("a target that no work could reach is refused at spawn", async () => {
  const refusal = (merge) => world.refusal("spawn", { agent_id: "early", initial_prompt: "Work", merge });
  expect(await refusal({ branch: "main" })).toMatch(/merge: .*main is checked out/);
  expect(await refusal({ branch: "a b/{item}" })).toContain("does not accept");
  expect(await refusal({ pr: true })).toContain("no remote named origin");
  expect([await world.names(), world.model.requests]).toEqual([[], []]);
});
