import { expect, test } from "bun:test";
import { contents, lines, site } from "./site.ts";

const SETTLE = "sed -i '/^[<=>]\\{7\\}/d' log";

async function twoThatAppend(world) {
  const agents = [await world.inWorktree(), await world.inWorktree()];
  for (const [index, agent] of agents.entries()) await agent.turn(`echo ${index} >> log`);
  return agents;
}

test("a sync marks a conflict, merge refuses while the markers remain, and then goes through", async () => {
  using world = site({ files: { log: "start\n", other: "0" } });
  const [first, second] = await twoThatAppend(world);
  await first.merge();
  world.write({ other: "newer" });
  await expect(second.merge()).rejects.toThrow(/conflict in: log\..*sync: true/);
  expect(await second.sync()).toMatch(/read them again: log, other\.\nTwo changes conflict in: log\./);
  expect([second.read("other"), second.shell("git status --short")]).toEqual(["newer", " M log"]);
  await expect(second.merge()).rejects.toThrow("markers remain in: log");
  await expect(second.commit("fix")).rejects.toThrow("markers remain in: log");
  await second.turn(SETTLE);
  expect((await second.diff()).match(/^[+-]\w+$/gm)).toEqual(["+1"]);
  expect([await second.merge(), world.read("log")]).toEqual([["log"], "start\n0\n1\n"]);
  expect([await second.sync(), await second.dispose()]).toEqual(["", undefined]);
});

test("an agent after two that conflict starts with markers, and its merge stands for all three", async () => {
  using world = site({ files: { log: "start\n" } });
  const after = await twoThatAppend(world);
  const third = await world.inWorktree({ after });
  expect(third.note).toContain("conflict in: log.");
  await third.turn(SETTLE);
  await after[0].merge();
  expect([await third.merge(), world.read("log")]).toEqual([["log"], "start\n0\n1\n"]);
  expect([await after[1].merge(), await after[1].dispose()]).toEqual([[], undefined]);
});

test("a deleted file is marked like an empty one, and a binary file gets a note beside it", async () => {
  using world = site({ files: { text: "0\n", binary: "\0a" } });
  const agent = await world.inWorktree();
  await agent.turn({ text: "1\n", binary: "\0b" });
  world.shell("rm text; printf '\\0c' > binary");
  await agent.sync();
  await expect(agent.merge()).rejects.toThrow("markers remain in: binary.conflict, text.");
  await agent.turn({ text: "1\n" }, "git checkout HEAD -- binary; rm binary.conflict");
  expect([await agent.merge(), world.read("binary")]).toEqual([["text"], "\0c"]);
});

test("untouched markers go at the next sync, once the user has given way", async () => {
  using world = site({ files: { a: "0\n" } });
  const agent = await world.inWorktree();
  await agent.turn({ a: "agent\n" });
  world.write({ a: "user\n" });
  await agent.sync();
  world.write({ a: "0\n" });
  expect(await agent.sync()).not.toContain("conflict");
  expect([await agent.merge(), world.read("a")]).toEqual([["a"], "agent\n"]);
});

test("a reader gets the author's newest code at every turn, and others only with sync", async () => {
  using world = site({ files: { a: lines() } });
  const author = await world.inWorktree();
  await author.turn({ a: lines([1, "one"]) });
  const [reviewer, tester] = [
    await world.inWorktree({ after: [author], readOnly: true }),
    await world.inWorktree({ after: [author] }),
  ];
  const [command] = /git diff [^`]+/.exec(reviewer.note);
  const shown = () => reviewer.shell(command).match(/^\+\w+$/gm);
  expect(shown()).toEqual(["+one"]);
  await author.turn({ a: lines([1, "two"]) });
  await tester.turn({ a: lines([1, "one"], [18, "test"]) });
  world.write({ a: lines([10, "user"]) });
  expect(await reviewer.prepare({ readOnly: true })).toContain(command);
  expect([shown(), reviewer.read("a")]).toEqual([["+two"], lines([1, "two"], [10, "user"])]);
  expect([await reviewer.prepare({ readOnly: true }), await tester.prepare()]).toEqual(["", ""]);
  await tester.sync();
  expect(tester.shell("git diff").match(/^\+\w+$/gm)).toEqual(["+test"]);
  await tester.merge();
  expect(world.read("a")).toBe(lines([1, "two"], [10, "user"], [18, "test"]));
  expect([await author.merge(), await reviewer.dispose()]).toEqual([[], undefined]);
});

test("a sync moves an agent to the user's new branch, and keeps what the set-up made", async () => {
  using world = site({ files: { a: "0" } });
  const agent = await world.inWorktree({ setup: "echo made > made" });
  await agent.turn({ work: "1" });
  world.shell("git switch -qc other; git mv a b; git commit -qm Other");
  await agent.sync();
  expect(agent.shell("ls; git rev-parse HEAD")).toBe(`b\nmade\nwork\n${world.git("rev-parse", "HEAD")}`);
  expect(await agent.merge()).toEqual(["work"]);
});

test("a merge is checked on the combined files if the user's have moved on, and a failure changes nothing", async () => {
  using world = site({ files: { a: lines(), api: "old" } });
  const agent = await world.inWorktree();
  const seen = [];
  const check = (root) => {
    seen.push(`${world.shell("cat a", root)}\n`);
    world.shell("sed -i s/line/formatted/ a; touch output; grep -q old api", root);
  };
  await agent.turn({ first: "1" });
  expect([await agent.merge(check), seen]).toEqual([["first"], []]);

  await agent.turn({ a: lines([1, "agent"]) });
  world.write({ a: lines([10, "user"]), api: "new" });
  const before = [world.contents(), contents(agent.root), await agent.diff()];
  await expect(agent.merge(check)).rejects.toThrow("grep");
  expect([world.contents(), contents(agent.root), await agent.diff()]).toEqual(before);
  world.write({ api: "old" });
  expect(await agent.merge(check)).toEqual(["a"]);
  expect(seen).toEqual([world.read("a"), world.read("a")]);
  await agent.undo();
  expect(world.read("a")).toBe(lines([10, "user"]));
});

test("undo after a sync takes back each turn, and keeps the lines that the sync brought", async () => {
  using world = site({ files: { a: lines() } });
  const agent = await world.inWorktree();
  await agent.turn({ a: lines([1, "one"]) });
  await agent.merge();
  await agent.turn({ a: lines([1, "one"], [5, "two"]) });
  world.write({ a: lines([1, "one"], [15, "user"]) });
  await agent.sync();
  await expect(agent.undo({ turn: 1 })).rejects.toThrow("later work on these files is not: a.");
  expect([await agent.undo(), agent.read("a"), await agent.diff()]).toEqual([["a"], world.read("a"), ""]);
  await agent.undo();
  expect([agent.read("a"), world.read("a")]).toEqual([lines([15, "user"]), lines([15, "user"])]);
  await agent.undo({ redo: true });
  await agent.undo({ redo: true });
  await agent.merge();
  expect(world.read("a")).toBe(lines([1, "one"], [5, "two"], [15, "user"]));
});

test("undo of the turn that a sync marked as a conflict leaves the user's lines and the earlier turn's", async () => {
  using world = site({ files: { a: lines() } });
  const agent = await world.inWorktree();
  await agent.turn({ a: lines([1, "one"]) });
  await agent.turn({ a: lines([1, "one"], [10, "two"]) });
  world.write({ a: lines([10, "user"]) });
  expect(await agent.sync()).toContain("conflict in: a");
  await agent.undo();
  expect([await agent.merge(), world.read("a")]).toEqual([["a"], lines([1, "one"], [10, "user"])]);
});
