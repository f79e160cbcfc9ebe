import { describe, expect, spyOn, test } from "bun:test";
import { appendFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Kept } from "../../registry/changes/kept.ts";
import { eventually } from "../support/scratch.ts";
import { keptSize, only, project, sources } from "./project.ts";

describe.each(sources.slice(0, 2))("by %s", (_, rules) => {
  const sizeOf = (world, path) => statSync(join(world.project, path)).size;

  test.each([
    ["3,000 appends", 3, "for n in $(seq 3000); do echo line $n >> f; done"],
    ["100 replacements", 4, "for n in $(seq 100); do sed -i 1s/^/$n/ f; done"],
  ])("%s in one command keep at most %i times the file's size", async (_, times, command) => {
    await using world = project({}, rules);
    world.shell("seq 140000 > f");
    const [before, agent] = [world.state(), await world.agent()];
    expect((await agent.turn(command)).changed).toEqual(["f"]);
    expect(keptSize(world)).toBeLessThan(times * sizeOf(world, "f"));
    expect(await agent.workspace.diff()).toMatch(/^\+(line 3000|10099\d+)$/m);
    await agent.undo({ files: ["f"] });
    expect(world.state()).toEqual(before);
  });

  test("a log that a job holds open is not copied at each turn, and each turn's part can be undone", async () => {
    await using world = project({}, rules);
    world.shell("head -c 20M /dev/urandom > log; mkdir -p ~/.cache; mkfifo ~/.cache/lines");
    const agent = await world.agent();
    await agent.run(
      'exec 3>>log; (while read -r n < ~/.cache/lines || true; [ "$n" != end ]; do [ -z "$n" ] || seq $n >&3; done) >/dev/null 2>&1 &',
    );
    const sums = [world.shell("cksum log")];
    for (let turn = 0; turn < 10; turn++) {
      await agent.endTurn();
      await agent.startTurn();
      const size = sizeOf(world, "log");
      world.shell("echo 9999 > ~/.cache/lines");
      await eventually(() => sizeOf(world, "log") === size + 48_888);
      sums.push(world.shell("cksum log"));
    }
    await agent.endTurn();
    expect(keptSize(world)).toBeLessThan(1.1 * sizeOf(world, "log"));
    await agent[Symbol.asyncDispose]();
    const { kept } = agent.workspace.tree;
    for (const sum of sums.slice(-4, -1).reverse()) {
      await kept.sweep();
      await agent.undo({ files: ["log"] });
      expect(world.shell("cksum log")).toBe(sum);
    }
    await kept.sweep();
    expect(keptSize(world)).toBeLessThan(1.1 * sizeOf(world, "log"));
  });
});

test("what the user appends between an agent's many appends is kept, and stays through undo", async () => {
  await using world = project({ files: { f: "start\n" } });
  const agent = await world.agent();
  const appends = (word) => `for n in $(seq 20); do echo ${word} >> f; done`;
  await agent.run(`${appends("one")}; read -r _; ${appends("two")}`, async () => {
    await eventually(() => world.read("f").length === 86 && !agent.workspace.journal.isOpen("f"));
    world.shell("echo user >> f");
  });
  await agent.endTurn();
  await agent.undo();
  expect(world.read("f")).toEndWith("user\n");
});

test("thousands of appends are one write, and what the user appends among them is noticed and kept", async () => {
  await using world = project({ files: { f: "start\n", g: "start\n" } });
  const agent = await world.agent();
  const { journal } = agent.workspace;
  const begin = spyOn(journal, "begin");
  expect(await agent.turn("for n in $(seq 3000); do echo $n >> g; done")).toEqual(only("g"));
  expect(begin.mock.calls.length).toBeLessThan(300);

  await agent.startTurn();
  const command = "until [ -e stop ]; do echo agent >> f; sleep 0.002; done; : > f";
  await agent.run(command, async () => {
    await eventually(() => world.read("f").length > 300);
    appendFileSync(join(world.project, "f"), "user\n");
    world.write({ stop: "" });
  });
  await agent.endTurn();
  await agent.undo();
  expect(world.read("f")).toContain("user\n");
});

test("twenty first writes share one sweep", async () => {
  await using world = project();
  const { store } = (await world.agent()).workspace.tree;
  let sweeps = 0;
  store.journal.wanted = () => {
    sweeps++;
    return [];
  };
  const kept = new Kept(world.home.content, store);
  using _ = kept.protect();
  await Promise.all(Array.from({ length: 20 }, (_, n) => kept.put(Buffer.from(`${n}`))));
  expect(sweeps).toBe(1);
});
