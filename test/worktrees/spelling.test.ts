import { describe, expect, test } from "bun:test";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { respell } from "../support/folding-disk.ts";
import { shell } from "../support/model/server.ts";
import { scratch } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { contents, lines, site } from "./site.ts";

// Worktrees on a disk that ignores letter case and how accents are composed, as a Mac's does.

const [COMPOSED, DECOMPOSED] = ["NFC", "NFD"].map((form) => "café".normalize(form));
const onMac = (files) => site({ files, ignoreCase: true });
const filesIn = (root) => Object.keys(contents(root)).map((path) => Buffer.from(path, "latin1").toString());
const onBranch = (world, branch) => world.git("ls-tree", "-rz", "--name-only", branch).split("\0").slice(0, -1);

describe.each([
  ["a file's case", "button.ts", "Button.ts", ""],
  ["a folder's case", "ui", "UI", "/button.ts"],
  ["a file's accent", COMPOSED, DECOMPOSED, ""],
  ["a folder's accent", DECOMPOSED, COMPOSED, "/menu"],
])("a change of %s", (_, from, to, inside) => {
  const [before, after] = [from + inside, to + inside];

  test("is committed, checked, merged and undone", async () => {
    using world = onMac({ [before]: lines(), other: "0" });
    const start = world.contents();
    const agent = await world.inWorktree();
    await agent.turn(`${respell(from, to)}; echo more >> '${after}'`);
    await agent.commit("fix");
    expect(onBranch(world, "fix").sort()).toEqual([after, "other"].sort());
    world.write({ other: "1" });
    const seen = [];
    await agent.merge((root) => seen.push(...filesIn(root)));
    expect([seen.sort(), filesIn(world.project).sort()]).toEqual(Array(2).fill([after, "other"].sort()));
    expect(world.read(after)).toBe(`${lines()}more\n`);
    await agent.undo();
    world.write({ other: "0" });
    expect([world.contents(), contents(agent.root)]).toEqual([start, start]);
  });

  test("comes with a sync, and is not the agent's work", async () => {
    using world = onMac({ [before]: lines() });
    const agent = await world.inWorktree();
    await agent.turn({ work: "1" });
    world.shell(respell(from, to));
    await agent.sync();
    expect([await agent.merge(), contents(agent.root)]).toEqual([["work"], world.contents()]);
  });

  test("that git has not been told of keeps git's spelling on a branch", async () => {
    using world = onMac({ [before]: lines() });
    world.shell(respell(from, to));
    const agent = await world.inWorktree();
    await agent.turn({ [after]: lines([1, "agent"]) });
    await agent.commit("fix");
    expect([onBranch(world, "fix"), `${world.git("show", `fix:${before}`)}\n`]).toEqual([
      [before],
      lines([1, "agent"]),
    ]);
    expect(agent.shell("git diff")).toContain("+agent");
    await agent.turn(`rm '${after}'`, { other: "1" });
    await agent.commit("fix");
    expect(onBranch(world, "fix")).toEqual(["other"]);
  });

  test("conflicts with the user's edit, and nothing is lost", async () => {
    using world = onMac({ [before]: lines() });
    const agent = await world.inWorktree();
    await agent.turn(respell(from, to));
    world.write({ [before]: "the user's" });
    await expect(agent.merge()).rejects.toThrow("conflict in");
    expect([filesIn(world.project), world.read(before)]).toEqual([[before], "the user's"]);
    expect(onBranch(world, await agent.dispose())).toEqual([after]);
  });
});

test("new files of both sides whose names differ only in case conflict", async () => {
  using world = onMac({ a: "0" });
  const agent = await world.inWorktree();
  await agent.turn({ "NOTES.md": "agent" });
  world.write({ "notes.md": "user" });
  await expect(agent.merge()).rejects.toThrow("conflict in: NOTES.md.");
  await expect(agent.sync()).rejects.toThrow("in the way of newer code: notes.md.");
  expect([world.read("notes.md"), agent.read("NOTES.md")]).toEqual(["user", "agent"]);
});

test("a branch whose name differs from another's only in case is refused", async () => {
  using world = onMac({ a: "0" });
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  const state = world.gitState();
  await expect(agent.commit("Main")).rejects.toThrow("cannot tell Main from main");
  expect(world.gitState()).toBe(state);
});

// A Mac has no disk that minds case at hand.
test.if(process.platform === "linux").each([
  [{ makefile: "1", Makefile: "2" }, /makefile/i],
  [{ "ui/a": "1", "UI/b": "2" }, /ui/i],
])("names that the disk of the worktrees cannot tell apart are refused: %j", async (files, name) => {
  using world = site({ files, ignoreCase: false });
  using other = scratch({ ignoreCase: true });
  world.home.worktrees = join(other.root, "worktrees");
  mkdirSync(world.home.worktrees);
  const refusal = await world.inWorktree().catch((error) => error.message);
  expect([refusal, refusal]).toEqual([expect.stringContaining("cannot tell"), expect.stringMatching(name)]);
  expect(world.leftovers()).toEqual([]);
});

test("a real agent's rename is checked and merged with no watcher", async () => {
  await using world = await startWorld({ files: { "button.ts": "1\n" }, ignoreCase: true, config: { watcher: false } });
  const initial_prompt = world.model.script(shell("git mv button.ts Button.ts"));
  await world.call("spawn", { agent_id: "a", initial_prompt, worktree: true, verify: "ls | grep Button" });
  world.write({ newer: "" });
  expect(await world.call("merge", { agent_id: "a" })).toMatchObject({
    files: ["Button.ts", "button.ts"],
    note: expect.stringContaining("passed"),
  });
  expect(filesIn(world.project).sort()).toEqual(["Button.ts", "newer"]);
});
