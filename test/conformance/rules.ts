import { expect, test } from "bun:test";
import { join } from "node:path";
import { controlSocket } from "../../server/home.ts";
import { shell, tool, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";

export function rules(suite) {
  const { spawn, send, status, wait, script, seen } = suite;

  test("a denied command is refused whole, and the model is told why and goes on", async () => {
    const { world } = suite;
    world.write({ "docs/theirs.txt": "uncommitted\n" });
    const steps = [
      shell("touch canary && git -C . push"),
      shell("sh -c 'dotnet test; touch canary'"),
      shell("echo fine > src/fine.txt"),
    ];
    const agent = await spawn({ denylist: ["dotnet test"], initial_prompt: script(...steps, "Went on.") });
    expect(agent).toMatchObject({ outcome: "completed", text: "Went on.", changed_files: ["src/fine.txt"] });
    expect(agent.violations).toEqual([expect.stringContaining("push"), expect.stringContaining("dotnet test")]);
    expect(seen().text).toContain("Refused `");
    expect([world.exists("canary"), world.read("docs/theirs.txt")]).toEqual([false, "uncommitted\n"]);
  });

  test("own keeps file tools and commands inside the scope until send widens it, and undo restores", async () => {
    const { world } = suite;
    world.write({ "docs/theirs.txt": "theirs\n", "src/mine.txt": "unsaved\n", "out/old.txt": "" });
    const steps = [
      write("docs/theirs.txt", "overwritten\n"),
      shell("echo overwritten > docs/theirs.txt; rm -rf docs"),
      shell("mkdir -p out && echo built > out/build.txt && rm src/mine.txt"),
    ];
    const agent = await spawn({ own: ["src/**"], initial_prompt: script(...steps) });
    expect(agent).toMatchObject({ outcome: "completed", changed_files: ["src/mine.txt"] });
    expect(agent.violations[0]).toContain("docs/theirs.txt");
    expect([world.read("docs/theirs.txt"), world.read("out/build.txt")]).toEqual(["theirs\n", "built\n"]);

    await world.call("undo", { agent_id: agent.agent_id });
    expect(world.read("src/mine.txt")).toBe("unsaved\n");

    const widened = await send(agent, script(shell("echo allowed > docs/theirs.txt")), { own: ["docs/**"] });
    expect(widened.changed_files).toEqual(["docs/theirs.txt"]);
  });

  test("a read-only agent reads and writes nothing, and cannot see deleg8's store or socket", async () => {
    const { world } = suite;
    const secrets = [controlSocket(world.home), join(world.home.state, "store.sqlite")];
    const look = `cat src/mine.txt; ${secrets.map((path) => `test -e ${path} && echo VISIBLE$((1+1));`).join(" ")} echo looked$((1+1))`;
    const steps = [write("src/canary", "x\n"), shell("touch src/canary"), shell(look)];
    const agent = await spawn({ sandbox: "read-only", initial_prompt: script(...steps) });
    expect(agent).toMatchObject({ outcome: "completed", note: "No files changed." });
    expect(world.exists("src/canary")).toBe(false);
    expect(seen().text).toContain("looked2");
    expect(seen().text).not.toContain("VISIBLE2");
  });

  test("an exclusive command runs for one agent at a time, and the wait shows in status", async () => {
    const { world } = suite;
    world.write({
      "out/build.sh": 'echo "$1 in" >> out/log; until [ -e out/go ]; do sleep 0.05; done; echo "$1 out" >> out/log\n',
    });
    const build = (who, wait) =>
      spawn({
        exclusive: [{ pattern: "build\\.sh", wait }],
        initial_prompt: script(shell(`sh out/build.sh ${who}`)),
        background: wait,
      });
    const first = await build("first", true);
    await eventually(() => world.exists("out/log"));
    const second = await build("second", true);
    await eventually(async () => (await status(second)).activity?.includes("waiting for the lock"));
    expect((await status(second)).locks).toEqual([
      { pattern: "build\\.sh", holder: first.agent_id, waiting: [second.agent_id] },
    ]);
    expect((await build("third", false)).violations[0]).toContain(first.agent_id);

    world.write({ "out/go": "" });
    expect(await wait(first, second)).toMatchObject([{ outcome: "completed" }, { outcome: "completed" }]);
    expect(world.read("out/log")).toBe("first in\nfirst out\nsecond in\nsecond out\n");
  });

  test("an MCP tool runs only if it is marked read-only, or allow_tools names it", async () => {
    const { world } = suite;
    const agent = await spawn({ initial_prompt: script(tool("tide", {}), tool("moon", {})) });
    expect(agent.violations).toEqual([expect.stringMatching(/`tide`.*allow_tools/)]);
    expect(seen().text).not.toContain("high tide at noon");
    expect(seen().text).toContain("the moon is full");

    world.configure({ allow_tools: ["*tide"] });
    await spawn({ sandbox: "read-only", initial_prompt: script(tool("tide", {})) });
    expect(seen().text).toContain("high tide at noon");
  });
}
