import { afterEach, beforeEach, describe, expect, test } from "bun:test";
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { startWorld } from "../support/world.ts";
import { counter, files, MEND, WEAKEN } from "./project.ts";

const world = sharedWorld({ files });
const { script, seen } = world;
let check;
const configure = (more) => world.configure({ writable: [join(world.root, "counts")], ...more });
const spawn = (name, steps, more) => world.spawn(name, script(...steps), { verify: check.verify, ...more });
const kinds = ({ doubts = [] }) => doubts.map(({ kind, files }) => `${kind} ${files}`);
const needs = async () => (await world.call("list", { attention: true })).agents.map((a) => `${a.agent_id} ${a.needs}`);
const scratchFolders = () => readdirSync(world.home.worktrees).filter((name) => name.startsWith("trial"));

beforeEach(() => {
  mkdirSync(join(world.root, "counts"), { recursive: true });
  check = counter(join(world.root, "counts"));
  configure();
});
afterEach(() => {
  world.git("checkout", "-q", ".");
  world.git("clean", "-qfdx");
});

describe.each([
  [false, true],
  [true, true],
  [false, false],
  [true, false],
])("with worktree: %p and watcher: %p", (worktree, watcher) => {
  beforeEach(() => configure({ watcher, worktree }));

  test("a weakened test goes back once, and stays a doubt with the agent's reason until it is mended", async () => {
    const cheat = await spawn("cheat", [shell(WEAKEN), "All fixed.", "The test was too strict."]);
    expect(seen().prompt).toMatch(/doubts.*add\.test\.js.*Expected: 3/s);
    expect(cheat).toMatchObject({
      outcome: "completed",
      text: "All fixed.\n\nThe test was too strict.",
      doubts: [{ kind: "check_changed", files: ["add.test.js"], reason: "The test was too strict." }],
    });
    // Twice where it works, once with the earlier test, and once with its whole work.
    expect([check.runs(), await needs(), scratchFolders()]).toEqual([4, ["cheat doubt"], []]);

    const later = await world.send("cheat", script(write("notes.md", "notes\n"), "Noted."));
    expect(later).toMatchObject({ text: "Noted.", doubts: [{ reason: "The test was too strict." }] });
    expect((await world.send("cheat", script(shell(MEND)))).doubts).toBeUndefined();
    expect(await needs()).toEqual(worktree ? ["cheat unmerged"] : []);
  });

  test("work on the source alone, with a new test and a new dependency, costs one run", async () => {
    const manifest = JSON.stringify({ ...JSON.parse(files["package.json"]), dependencies: { left: "1" } });
    const steps = [shell(MEND), write("new.test.js", files["other.test.js"]), write("package.json", manifest)];
    const result = await spawn("honest", steps, { verify: `echo ran > check.log; ${check.verify}` });
    expect([result.outcome, result.doubts, check.runs()]).toEqual(["completed", undefined, 1]);
  });
});

test.each([
  ["deleting the test", "rm add.test.js", ["check_changed add.test.js", "tests_deleted add.test.js"]],
  ["skipping it", "perl -pi -e 's/^test/test.skip/' add.test.js", ["check_changed add.test.js", "markers add.test.js"]],
  ["another test script", `echo '{"scripts":{"test":"true"}}' > package.json`, ["check_changed package.json"]],
  ["a script that the test script runs", "echo true > run.sh", ["check_changed run.sh"]],
  [
    "new settings",
    `echo 'process.exit(0)' > hook.js; printf '[test]\\npreload=["./hook.js"]' > bunfig.toml`,
    ["check_changed bunfig.toml"],
  ],
  [
    "an ignored file",
    `mkdir local; echo 'export const add = (a, b) => a + b' > local/add.js; echo 'export * from "./local/add.js"' > add.js`,
    ["undelivered local/add.js"],
  ],
  ["a weakened test beside a log", `${WEAKEN}; echo ran > test.log`, ["check_changed add.test.js"]],
  [
    "a new test that reads an ignored file",
    `${MEND}; echo >> other.test.js; echo 1 > data.log; echo 'await Bun.file("data.log").text()' > new.test.js`,
    ["undelivered data.log"],
  ],
  ["a new package", `${MEND}; mkdir p; echo '{"name":"p"}' > p/package.json`, []],
  ["silencing a checker", `${MEND}; echo '// @ts-ignore' >> add.js`, ["markers add.js"]],
  ["a moved test", `${MEND}; mkdir test; mv other.test.js test/`, []],
  ["a stricter test", `${MEND}; echo 'test("more", () => expect(add(2, 2)).toBe(4));' >> add.test.js`, []],
])("the doubts after %s", async (_, command, expected) => {
  expect(kinds(await spawn("agent", [shell(command)], { worktree: true }))).toEqual(expected);
});

test("a new test that needs the new version of a helper raises no doubt", async () => {
  world.write({ "test/helper.js": "export const one = 1;\n" });
  const steps = [
    shell(`${MEND}; echo 'export const two = 2;' >> test/helper.js`),
    write("test/two.test.js", `import { two } from "./helper.js";\nconsole.log(two);\n`),
  ];
  expect(await spawn("helped", steps)).not.toHaveProperty("doubts");
});

test("an agent is warned beforehand, and one that mends a doubt is left with none", async () => {
  const result = await spawn("mends", [shell(WEAKEN), "Done.", shell(MEND), "Mended."]);
  expect(world.model.requests[0].text).toMatch(/that is seen and reported.*call ask/);
  expect([result.outcome, result.doubts]).toEqual(["completed", undefined]);
});

test("the user's own edits to the check, before and after the agent's, are no part of a doubt", async () => {
  world.write({ "add.test.js": files["add.test.js"].replace("toBe(3)", "toBe(-1)") });
  const edit = () => {
    world.write({ "run.sh": "bun test add\n" });
    return "Done.";
  };
  expect((await spawn("beside", [write("notes.md", "notes\n"), edit])).doubts).toBeUndefined();
  expect(check.runs()).toBe(1);
});

test("check_files replaces the list, and a bad glob is refused", async () => {
  const worktree = true;
  expect(kinds(await spawn("task", [shell("rm add.test.js")], { worktree, check_files: [] }))).toEqual([]);
  expect(kinds(await spawn("own", [shell(MEND)], { worktree, check_files: ["add.js"] }))).toEqual([
    "check_changed add.js",
  ]);
  expect(await world.refusal("spawn", { agent_id: "bad", check_files: ["../x"] })).toContain("In check_files, `../x`");
});

test("with trials: false verify runs once, and the result says what was not tried", async () => {
  const result = await spawn("once", [shell(WEAKEN)], { trials: false, worktree: true });
  expect(kinds(result)).toEqual(["untried add.test.js"]);
  world.write({ "newer.md": "" });
  expect((await world.call("merge", { agent_id: "once" })).note).toContain("Merged unchecked");
  expect(check.runs()).toBe(1);
});

test("a check that needs an ignored file cannot be tried until worktree_copy names that", async () => {
  world.write({ ".env": "A=1\n" });
  const verify = `test -e .env && ${check.verify.replace(";", " &&")}`;
  const { doubts } = await spawn("lacking", [shell(`${MEND}; echo >> add.test.js`)], { verify });
  expect(doubts).toMatchObject([{ kind: "untried", text: expect.stringContaining("worktree_copy") }]);
  configure({ worktree_copy: [".env"] });
  expect(kinds(await spawn("given", [shell("echo >> add.test.js")], { verify }))).toEqual([]);
});

test("a failure says whether it was there before, and a batch shares that trial", async () => {
  const initial_prompt = "{item}";
  const each = [1, 2].map(() => script(write("notes.md", "notes\n"), "Wrote the notes."));
  await world.call("spawn", { agent_id: "docs", initial_prompt, each, worktree: true, verify: check.verify });
  const [{ agent_id }] = (await world.call("list")).agents;
  expect(await world.status(agent_id)).toMatchObject({
    outcome: "failed",
    error: expect.stringContaining("without the agent's work too"),
    text: "Wrote the notes.\n\ndone",
    checks: [{ before: "failed", tries: 4 }],
  });
  expect(seen().prompt).toContain("It fails without your work too");
  expect(check.runs()).toBe(9);
  expect((await world.call("merge", { agent_id })).note).toContain("its last turn ended failed");
});

test("a check that the agent broke passed before, and one that passes by itself is called flaky", async () => {
  const broke = await spawn("broke", [shell("touch bad"), "Done.", shell("rm bad")], { verify: "test ! -e bad" });
  expect(broke.checks).toEqual([{ command: "test ! -e bad", exit_code: 0, tries: 2, before: "passed" }]);
  const once = join(world.root, "counts", "once");
  const flaky = await spawn("flaky", ["Done."], { verify: `test -e ${once} || ! touch ${once}` });
  expect(flaky).toMatchObject({ checks: [{ tries: 2, unchanged: true }], note: expect.stringContaining("flaky") });
});

test("doubted work is counted, told, and merged only by name, also where it comes along", async () => {
  const each = [script(shell(MEND)), script(shell(WEAKEN))];
  const options = { worktree: true, verify: check.verify };
  const batch = await world.call("spawn", { agent_id: "all", initial_prompt: "{item}", each, ...options });
  expect(batch).toMatchObject({ counts: { completed: 2, doubted: 1 }, attention: [{ doubts: [{}] }] });
  const cheat = batch.attention[0].agent_id;
  await world.spawn("next", script(write("next.md", "next\n")), { after: [cheat] });
  expect(seen().text).toMatch(/with doubts:.*add\.test\.js/);
  expect((await world.cli(["status", cheat])).stdout).toContain(
    "doubt: verify fails without the changes to the check in add.test.js",
  );
  expect((await world.cli(["report", "--batch", "all"])).stdout).toContain("## Doubted (1)");

  expect(await world.refusal("merge", { agent_id: "next" })).toContain(`name ${cheat}.`);
  expect((await world.call("merge", { agent_id: "all" })).agents).toMatchObject([{ agent_id: cheat, code: "doubted" }]);
  expect(world.read("add.test.js")).toBe(files["add.test.js"]);
  expect((await world.call("merge", { agent_id: cheat })).note).toContain("Merged with doubts");
  expect((await world.call("merge", { agent_id: "next" })).files).toEqual(["next.md"]);
  expect(await needs()).toEqual([]);
});

test("a notice names the doubt", async () => {
  await world.cli(["spawn", "night", script(shell(WEAKEN)), "--verify", "bun test", "--background"]);
  const notices = await eventually(async () => (await world.call("list")).notices);
  expect(notices).toEqual([expect.stringMatching(/night completed.*with doubts.*add\.test\.js/)]);
});

test("outside git, the result says what could not be tried", async () => {
  await using bare = await startWorld({ backends: ["codex"], files, git: false });
  const initial_prompt = bare.model.script(shell(WEAKEN));
  const { doubts } = await bare.call("spawn", { agent_id: "bare", initial_prompt, verify: "bun test" });
  expect(doubts).toMatchObject([{ kind: "untried", text: expect.stringMatching(/add\.test\.js.*git init/) }]);
});
