import { describe, expect, test } from "bun:test";
import { renameSync, statSync } from "node:fs";
import { join } from "node:path";
import { respell } from "../support/folding-disk.ts";
import { project, sources } from "./project.ts";

const [COMPOSED, DECOMPOSED] = ["café".normalize("NFC"), "café".normalize("NFD")];
const files = { "button.ts": "b", "src/deep/a": "a", [COMPOSED]: "c", [`${DECOMPOSED}s/x`]: "x" };

describe.each([[true], [false]])("on a disk that ignores case (watcher: %p)", (watcher) => {
  const rules = { watcher, ignoreCase: true };

  test.each([
    ["a file", respell("button.ts", "Button.ts"), ["Button.ts", "button.ts"]],
    [
      "a file that is edited too",
      `${respell("button.ts", "Button.ts")}; echo 1 >> button.ts`,
      ["Button.ts", "button.ts"],
    ],
    ["a file, by way of another name", "mv button.ts t; mv t Button.ts", ["Button.ts", "button.ts"]],
    ["a folder", respell("src", "Src"), ["Src/deep/a", "src/deep/a"]],
    ["a composed accent", respell(COMPOSED, DECOMPOSED), [DECOMPOSED, COMPOSED]],
    ["a folder's decomposed accent", respell(`${DECOMPOSED}s`, `${COMPOSED}s`), [`${DECOMPOSED}s/x`, `${COMPOSED}s/x`]],
  ])("respelling %s is undone and redone", async (_, command, changed) => {
    await using world = project({ files }, rules);
    const [before, agent] = [world.state(), await world.agent()];
    expect((await agent.turn(command)).changed).toEqual(changed);
    const after = world.state();
    await agent.undo(watcher ? {} : { files: [""] });
    expect(world.state()).toEqual(before);
    await agent.undo({ redo: true });
    expect(world.state()).toEqual(after);
  });

  test("a folder gets its spelling back with a file that the user has added", async () => {
    await using world = project({ files }, rules);
    const agent = await world.agent();
    await agent.turn(respell("src", "Src"));
    world.write({ "Src/deep/mine": "user" });
    await agent.undo({ files: [""] });
    expect(world.shell("find . -ipath './src/*' -type f | sort")).toBe("./src/deep/a\n./src/deep/mine");
  });

  test("a file tool's write under another spelling, and its rename to one, are recorded as the disk has them", async () => {
    await using world = project({ files }, rules);
    const [before, agent] = [world.state(), await world.agent()];
    await agent.write("SRC/deep/A");
    const verdict = await agent.gate.admit({ kind: "write", paths: ["button.ts", "Button.ts"] });
    renameSync(join(world.project, "button.ts"), join(world.project, "Button.ts"));
    await verdict.done();
    expect((await agent.endTurn()).changed).toEqual(["Button.ts", "button.ts", "src/deep/a"]);
    await agent.undo();
    expect(world.state()).toEqual(before);
  });
});

test.each([[true], [false]])(
  "an unasked undo of a rename by case loses neither name (worktree: %p)",
  async (worktree) => {
    await using world = project({ files }, { watcher: false, ignoreCase: true });
    const agent = await world.agent({ worktree });
    await agent.turn(respell("button.ts", "Button.ts"));
    expect((await agent.undo()).files).toEqual(["Button.ts", "button.ts"]);
    expect(world.shell(`cd ${agent.workspace.root}; grep -H . *.ts`)).toBe("button.ts:b");
  },
);

describe.each(sources.slice(0, 2))("by %s", (_, rules) => {
  test.each([
    ["a command", (agent) => agent.run("echo 1 >> one")],
    ["a file tool", (agent) => agent.write("one")],
  ])("a file with an earlier hard link that %s writes comes back under both names, as one file", async (_, write) => {
    await using world = project({ files: { one: "0", "d/x": "x" } }, rules);
    world.shell("ln one d/two");
    const [before, agent] = [world.state(), await world.agent()];
    await write(agent);
    expect((await agent.endTurn()).changed).toEqual(["d/two", "one"]);
    await agent.undo({ files: [""] });
    expect([world.state(), statSync(join(world.project, "one")).nlink]).toEqual([before, 2]);
  });
});
