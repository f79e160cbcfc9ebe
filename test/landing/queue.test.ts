import { afterAll, afterEach, beforeAll, expect, test } from "bun:test";
import { shell, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";

// The merge queue as a user reaches it: through `merge`, with a real backend and the real sandbox.

const world = sharedWorld({ files: { api: "old\n", log: "start\n" } });
let counter;
let trials = 0;
/** Runs while a trial waits. */
let during = () => {};

beforeAll(() => {
  counter = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: async () => new Response(`${await during(++trials)}`) });
});
afterEach(() => {
  [trials, during] = [0, () => {}];
  world.git("checkout", "--", ".");
  world.git("clean", "-fdq");
});
afterAll(() => counter.stop(true));

/** A check that reports each of its trials. */
const counted = (check) => `case $PWD in */trial-*) curl -s --noproxy '*' ${counter.url};; esac; ${check}`;
const spawn = (name, verify, ...steps) =>
  world.spawn(name, world.script(...steps), { worktree: true, verify: verify && counted(verify) });
const merge = (agent_id, more) => world.call("merge", { agent_id, ...more });
const errorsOf = ({ agents }) =>
  Object.fromEntries(agents.flatMap(({ agent_id, error }) => (error ? [[agent_id, error]] : [])));

/** Each agent adds a file named after its item. */
function spawnBatch(items, verify) {
  world.model.otherwise = ({ prompt, results }) =>
    results.length ? "done" : write(/Add (\S+)/.exec(prompt)[1], "1\n");
  return world.spawn("job", "Add {item}", { each: items, worktree: true, own: ["{item}"], verify: counted(verify) });
}

test("sixteen changes cost one run, and ten at most with a culprit anywhere among them", async () => {
  const items = Array.from({ length: 16 }, (_, index) => `f${index}`);
  await spawnBatch(items, "test ! -e ban || test ! -e $(cat ban)");
  world.write({ ban: "f0" });
  world.git("add", "ban");
  world.git("commit", "-qm", "Ban");
  for (const culprit of ["f0", "f1"]) {
    world.write({ ban: culprit });
    world.git("commit", "-qam", "Ban", "--allow-empty");
    trials = 0;
    expect(Object.keys(errorsOf(await merge("job", { branch: `without-${culprit}` })))).toEqual([`job-${culprit}`]);
    expect(trials).toBeLessThanOrEqual(10);
    expect(world.git("rev-list", "--count", `HEAD..without-${culprit}`)).toBe("15");
  }
  world.git("rm", "-q", "ban");
  world.git("commit", "-qm", "No ban");
  trials = 0;
  expect((await merge("job")).note).toBe("Agents merged: 16. Agents not merged: 0.");
  expect([trials, items.filter(world.exists)]).toEqual([1, items]);
  await world.call("undo", { agent_id: "job-f3" });
  expect(items.filter((item) => !world.exists(item))).toEqual(["f3"]);
}, 240_000);

test.each([true, false])(
  "work that breaks the check of what landed before it is refused, in one call: %p",
  async (isOne) => {
    await spawn("b", "test ! -e b || grep -q old api", write("b", "uses old\n"));
    await spawn("a", "true", write("api", "new\n"));
    if (!isOne) await merge("b");
    const error = isOne
      ? errorsOf(await world.call("merge", { agent_ids: ["b", "a"] })).a
      : await world.refusal("merge", { agent_id: "a" });
    expect([error, world.exists("b"), world.read("api")]).toEqual([
      expect.stringContaining("the check of b"),
      true,
      "old\n",
    ]);
  },
);

test("work still lands after other work that needs a new package, and the user is told to install", async () => {
  const verify = "test ! -e package.json || test -e node_modules/new/index.js";
  const install =
    'mkdir -p ~/.new && echo \'{"name": "new", "version": "1.0.0"}\' > ~/.new/package.json && touch ~/.new/index.js';
  await spawn(
    "adds",
    verify,
    shell(`${install} && echo {} > package.json && npm install --offline --install-links ~/.new`),
  );
  await spawn("other", verify, write("other", "1\n"));
  expect((await merge("adds")).note).toContain("run your install");
  expect(await merge("other")).toMatchObject({
    files: ["other"],
    note: "verify passed together with your newer files.",
  });
  expect([trials, world.exists("node_modules")]).toEqual([1, false]);
  const rows = (await world.cli(["report"])).stdout.split("\n- ");
  expect(rows.filter((row) => row.includes("run your install"))).toEqual([expect.stringMatching(/^\*\*adds\*\*/)]);
});

test("of two calls at once, the second is checked with the first's work", async () => {
  for (const name of ["m1", "m2"]) await spawn(name, "test $(ls m? | wc -l) = 1", write(name, ""));
  const results = await Promise.allSettled([merge("m1"), merge("m2")]);
  expect(results.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
});

test("nobody is blamed when the user's files fail by themselves, or when a check fails only once", async () => {
  await spawnBatch(["x", "y"], `test ! -e flaky -o $(curl -s --noproxy '*' ${counter.url}) = pass && grep -q old api`);
  world.write({ api: "broken\n" });
  const refused = expect.stringContaining("on your files even without this work");
  expect(errorsOf(await merge("job"))).toEqual({ "job-x": refused, "job-y": refused });
  world.write({ api: "old\n", flaky: "" });
  trials = 0;
  during = (count) => (count > 2 ? "pass" : "fail");
  expect((await merge("job-x")).files).toEqual(["x"]);
});

test("when the user saves during the check it runs once more, and then the work lands unless it overlaps", async () => {
  await spawn("saver", "true", shell("echo agent >> log"));
  world.write({ notes: "0" });
  during = (count) => world.write({ log: `${"user\n".repeat(count)}start\n` });
  expect(await world.refusal("merge", { agent_id: "saver" })).toContain("you saved these during its check, twice: log");
  expect(world.read("log")).toBe("user\nuser\nstart\n");
  during = (count) => world.write({ notes: `${count}` });
  expect((await merge("saver")).note).toContain("did not see that: notes");
  expect([trials, world.read("log")]).toEqual([4, "user\nuser\nstart\nagent\n"]);
});
