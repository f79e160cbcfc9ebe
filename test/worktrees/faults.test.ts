import { expect, test } from "bun:test";
import { contents, lines, site } from "./site.ts";

async function withWork() {
  const world = site({ files: { a: lines(), "gone/b": "b", swapped: "file" } });
  const agent = await world.inWorktree();
  await agent.turn({ a: lines([1, "agent"]) }, "rm -r gone swapped; mkdir swapped; ln -s ../a swapped/link");
  world.write({ a: lines([10, "user"]) });
  return { world, agent };
}

/** After a fault at each step, the trees are as before the call. Where they are as after it, `reverse` starts afresh. */
async function isWholeOrAbsent(fault, { world, agent }, code, reverse) {
  const state = () => [world.contents(), contents(agent.root)];
  const [before, outcomes] = [state(), new Set()];
  let absent = 0;
  for await (const _ of world.withFaults(fault, agent.settings, code)) {
    if (Bun.deepEquals(state(), before)) absent++;
    else {
      outcomes.add(state());
      await reverse();
      expect(state()).toEqual(before);
    }
  }
  expect(state()).not.toEqual(before);
  for (const outcome of outcomes) expect(outcome).toEqual(state());
  expect(absent).toBeGreaterThan(4);
}

test.each(["kill", "full"])("merge is whole or absent after a %s at any step", async (fault) => {
  const { world, agent } = await withWork();
  using _ = world;
  const [work, before] = [contents(agent.root), world.contents()];
  await isWholeOrAbsent(fault, { world, agent }, "land(workspace)", async () => {
    expect(await agent.diff()).toBe("");
    await agent.undo();
    expect(world.contents()).toEqual(before);
    await agent.turn({ a: lines([1, "agent"]) }, "rm -r gone swapped; mkdir swapped; ln -s ../a swapped/link");
  });
  expect(world.contents()).toEqual({ ...work, a: `100644 ${lines([1, "agent"], [10, "user"])}` });
});

test.each(["kill", "full"])(
  "undo of merged work is whole or absent in both trees after a %s at any step",
  async (fault) => {
    const { world, agent } = await withWork();
    using _ = world;
    const before = world.contents();
    await agent.merge();
    await isWholeOrAbsent(fault, { world, agent }, "workspace.undo()", () => agent.undo({ redo: true }));
    expect([world.contents(), await agent.diff()]).toEqual([before, ""]);
  },
);

test("a removal that is killed at any step is finished by the next, which names the branch", async () => {
  const { world, agent } = await withWork();
  using _ = world;
  const settings = { ...agent.settings };
  // Each round needs an agent that has yet to be removed.
  let current = agent;
  const isKept = async () => {
    expect(world.git("show", `${await current.dispose()}:a`)).toContain("agent");
    expect(world.leftovers()).toEqual([]);
  };
  for await (const _ of world.withFaults("kill", settings, "workspace.dispose()")) {
    await isKept();
    current = await world.inWorktree();
    await current.turn({ a: lines([1, "agent"]) });
    Object.assign(settings, current.settings);
  }
  await isKept();
});
