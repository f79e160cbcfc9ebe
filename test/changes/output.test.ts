import { describe, expect, test } from "bun:test";
import { statSync } from "node:fs";
import { join } from "node:path";
import { hasUnmergedWork } from "../../registry/worktrees/workspace.ts";
import { keptSize, only, project, sources } from "./project.ts";

const files = { ".gitignore": "out\nbuild\nbin\ndata\n*.o\n*.d\n", "src/a": "a" };

describe.each(sources)("by %s", (_, rules) => {
  const undoAll = (agent) => agent.undo(rules.watcher === false ? { files: ["src"] } : {});

  test.each([
    ["out/model.ckpt", "rm -rf out"],
    ["bin/deep/deploy.sh", "rm -rf bin; mkdir -p bin/deep; echo built > bin/deep/tool"],
    ["src/program.d", "rm src/*.d"],
    ["out/model.ckpt", "mv out/model.ckpt out/other; rm out/other"],
    ["data/rows.csv", "python3 -m venv --without-pip data; rm data/rows.csv"],
  ])("an ignored %s is listed and comes back after `%s`", async (path, command) => {
    await using world = project({ files }, rules);
    world.write({ [path]: "only here" });
    const agent = await world.agent();
    expect((await agent.turn(command)).changed).toContain(path);
    expect((await agent.undo()).files).toContain(path);
    expect(world.read(path)).toBe("only here");
  });

  test("a marker that an agent put in a folder makes nothing disposable in later turns, or for its neighbour", async () => {
    await using world = project({ files }, rules);
    world.write({ "data/a": "a", "data/b": "b" });
    const [one, two] = [await world.agent(), await world.agent()];
    await one.turn("cd data; python3 -m venv --without-pip .");
    expect((await one.turn("rm data/a")).changed).toEqual(["data/a"]);
    expect((await two.turn("rm data/b")).changed).toEqual(["data/b"]);
    for (const agent of [one, two]) await agent.undo();
    expect(["data/a", "data/b"].map(world.read)).toEqual(["a", "b"]);
  });

  test("a folder that a tool had marked before the agent came is not kept", async () => {
    await using world = project({ files }, rules);
    world.shell("mkdir build; touch build/CACHEDIR.TAG; head -c 1M /dev/urandom > build/big");
    expect(await (await world.agent()).turn("rm -r build")).toEqual(only());
    expect(keptSize(world)).toBeLessThan(1000);
  });

  test("builds are not listed, keep the earlier output once, pass own and never block undo", async () => {
    await using world = project({ files }, rules);
    world.shell("mkdir out; head -c 100K /dev/urandom > out/main");
    const agent = await world.agent({ own: ["src/**"] });
    const build = (n) =>
      `rm -rf out/v*; mkdir -p out/v${n}/x; for f in main v${n}/x/y; do head -c 100K /dev/urandom > out/$f; done`;
    expect((await agent.turn("echo 1 > src/a; echo 1 > src/a.o", build(1))).changed).toEqual(["src/a"]);
    for (const n of [2, 3, 4]) expect(await agent.turn(build(n))).toEqual(only());
    expect(keptSize(world)).toBeLessThan(101 * 1024);
    expect(agent.workspace.journal.builds.paths().sort()).toEqual(["out/main", "out/v4/x/y", "src/a.o"]);
    world.write({ "out/main": "the user's build" });
    expect((await agent.undo({ files: ["src/a"] })).files).toEqual(["src/a"]);
    expect(await agent.undo()).toMatchObject({ files: [], left: ["out/main"] });
    expect([world.read("out/main"), agent.violations]).toEqual(["the user's build", []]);
  });

  test("an earlier file that builds have overwritten comes back, dated so that it is built again", async () => {
    await using world = project({ files }, rules);
    world.write({ "out/model.ckpt": "trained" });
    const agent = await world.agent();
    for (const n of [1, 2]) expect(await agent.turn(`echo ${n} > out/model.ckpt`)).toEqual(only());
    expect((await agent.undo()).files).toEqual(["out/model.ckpt"]);
    expect(world.read("out/model.ckpt")).toBe("trained");
    const time = (path) => statSync(join(world.project, path)).mtimeMs;
    expect(time("out/model.ckpt")).toBeLessThanOrEqual(time("src/a") + 1);
    await agent.undo({ redo: true });
    expect(world.read("out/model.ckpt")).toBe("2\n");
  });

  test("what the user puts among the output between turns is kept too", async () => {
    await using world = project({ files }, rules);
    const agent = await world.agent();
    await agent.turn("mkdir out; echo 1 > out/built");
    world.write({ "out/notes": "mine" });
    expect((await agent.turn("rm -r out")).changed).toEqual(["out/notes"]);
    await agent.undo();
    expect(world.read("out/notes")).toBe("mine");
  });

  test("what a file tool writes in such a folder is work, also after a command has edited it", async () => {
    await using world = project({ files }, rules);
    const agent = await world.agent();
    await agent.write("src/build/index.js");
    await agent.run("echo more >> src/build/index.js");
    expect((await agent.endTurn()).changed).toEqual(["src/build/index.js"]);
    await undoAll(agent);
    expect(world.exists("src/build")).toBe(false);
  });

  test("a folder that is made, marked and renamed away as pytest's is, and a build, leave no work behind", async () => {
    await using world = project({ files }, rules);
    const make = `d=pytest-cache-files-x1; mkdir $d; echo r > $d/README.md; echo '*' > $d/.gitignore; touch $d/CACHEDIR.TAG`;
    const pytest = [make, "rm -rf .pytest_cache; mv pytest-cache-files-x1 .pytest_cache; mkdir -p out; echo 1 > out/x"];
    const [agent, apart] = [await world.agent(), await world.agent({ worktree: true })];
    await agent.turn("echo 1 > src/a");
    for (const commands of [[pytest.join("; ")], pytest, [make, "rm -r pytest-cache-files-x1"]])
      for (const each of [agent, apart]) expect(await each.turn(...commands)).toEqual(only());
    expect(hasUnmergedWork(apart.workspace.tree.store, apart.key)).toBe(false);
    expect(await agent.undo()).toMatchObject({ turn: 2 });
  });
});

test("output that moved with its package moves back with it", async () => {
  await using world = project({ files });
  world.write({ "src/out/x": "x" });
  const [before, agent] = [world.state(), await world.agent()];
  await agent.turn("mv src renamed");
  await agent.undo();
  expect(world.state()).toEqual(before);
});
