import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { inState } from "../../registry/schemas/home.ts";
import { shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { contents } from "./site.ts";

// Checked merges as a user reaches them, with a real backend and the real sandbox.

describe.each([true, false])("with watcher: %p", (watcher) => {
  let world;
  const spawn = (agent_id, options, ...steps) =>
    world.call("spawn", { agent_id, initial_prompt: world.model.script(...steps), worktree: true, ...options });
  const scratchFolders = () =>
    [world.home.worktrees, inState(world.home, "homes")]
      .flatMap((folder) => (existsSync(folder) ? readdirSync(folder) : []))
      .filter((name) => name.startsWith("trial"));

  beforeAll(async () => {
    const files = { ".gitignore": "node_modules/\ndist/\ntypes/\n.env\n", api: "old\n" };
    world = await startWorld({ files, config: { watcher, worktree_copy: [".env"] } });
    world.write({ "node_modules/tool": "installed\n", ".env": "A=1\n" });
  });
  afterAll(() => world[Symbol.asyncDispose]());

  test("what a check writes in a merge reaches neither the worktree nor the user's files", async () => {
    const verify = "cat .env node_modules/tool && sed -i s/UGLY/pretty/ *.txt && echo $PORT >> ports";
    const { cwd } = await spawn("formatter", { verify }, write("agent.txt", "UGLY\n"));
    world.write({ "user.txt": "UGLY\n" });
    const before = contents(cwd);
    expect(await world.call("merge", { agent_id: "formatter" })).toMatchObject({
      files: ["agent.txt", "ports"],
      note: "verify passed together with your newer files.",
    });
    expect([contents(cwd), world.read("user.txt"), scratchFolders()]).toEqual([before, "UGLY\n", []]);
    expect(world.read("ports")).toMatch(/^\d+\n$/);
  });

  test("a trial has a port of its own, and the agent's rules", async () => {
    const verify = `test ! -e moved || { echo port $PORT; touch ${world.project}/reached; exit 3; }`;
    await spawn("ruled", { verify }, shell("echo $PORT > port"));
    const { cwd } = await world.call("status", { agent_id: "ruled" });
    world.write({ moved: "" });
    const [, port] = /exit code 3.*port (\d+)/s.exec(await world.refusal("merge", { agent_id: "ruled" }));
    expect(contents(cwd).port).not.toContain(port);
    expect(world.exists("reached")).toBe(false);
  });

  test.each([true, false])(
    "work that calls uncommitted code is kept off a branch, with worktree: %p",
    async (worktree) => {
      const name = `caller-${worktree}`;
      world.write({ [`${name}-helper.sh`]: "true\n" });
      await spawn(name, { worktree, verify: `sh ${name}.sh` }, write(`${name}.sh`, `. ./${name}-helper.sh\n`));
      const input = { agent_id: name, branch: name };
      expect(await world.refusal("merge", input)).toMatch(/on the branch's files.*helper\.sh/s);
      expect(world.git("branch", "--list", name)).toBe("");
      world.git("add", `${name}-helper.sh`);
      world.git("commit", "-qm", "Helper");
      expect(await world.call("merge", input)).toMatchObject({
        files: [`${name}.sh`],
        note: expect.stringContaining("passed"),
      });
    },
  );

  test("work that needs an ignored file is kept off a branch, and a merge names that file", async () => {
    await spawn("typed", { verify: "cat types/a" }, write("typed", "1\n"), shell("mkdir types; echo 1 > types/a"));
    expect(await world.refusal("merge", { agent_id: "typed", branch: "typed" })).toContain("types/a");
    expect((await world.call("merge", { agent_id: "typed" })).note).toBe(
      "Merged with doubts about its check: verify fails without the ignored types/a, which a merge leaves behind. " +
        "Left behind, as git ignores them: types/a.",
    );
  });

  test("a trial has no stale build, and says so if the check needs one", async () => {
    await spawn(
      "builder",
      { verify: "cat dist/app" },
      write("built", "1\n"),
      shell("mkdir dist; touch dist/app dist/{1..4}"),
    );
    world.write({ api: "new\n" });
    expect(await world.call("merge", { agent_id: "builder" })).toMatchObject({
      files: ["built"],
      note: expect.stringMatching(/^Merged unchecked.*have verify run the build.* ignores them: dist\/\.$/),
    });
  });

  test("a branch with a file that git cannot give is said to be unchecked", async () => {
    world.write({ "lacking.txt": `${watcher}` });
    world.git("add", "lacking.txt");
    world.git("commit", "-qm", "Lacking");
    await spawn("partial", { verify: "true" }, write("partial", "1\n"));
    const id = world.git("rev-parse", "HEAD:lacking.txt");
    rmSync(join(world.project, ".git/objects", id.slice(0, 2), id.slice(2)));
    const { note } = await world.call("merge", { agent_id: "partial", branch: "partial" });
    world.git("hash-object", "-w", "lacking.txt");
    expect([note, scratchFolders()]).toEqual([expect.stringMatching(/^Merged unchecked.*lacking/s), []]);
  });

  test("a crash in a trial leaves no scratch worktree, and no change", async () => {
    await spawn("cut", { verify: "test ! -e hang || { touch started; sleep 600; }" }, write("cut", "1\n"));
    world.write({ hang: "" });
    const cancel = new AbortController();
    const merging = world.call("merge", { agent_id: "cut" }, { signal: cancel.signal }).catch(() => {});
    const started = () => scratchFolders().find((name) => existsSync(join(world.home.worktrees, name, "started")));
    const cut = await eventually(started);
    process.kill(await world.daemonPid(), "SIGKILL");
    cancel.abort();
    await merging;
    await world.call("list");
    expect(scratchFolders()).not.toContain(cut);
    await eventually(() => scratchFolders().length === 0);
    expect(world.exists("cut")).toBe(false);
  });
});

test("a batch keeps one copy of the dependencies for its finished agents, and each has them at its next turn", async () => {
  await using world = await startWorld({ files: { ".gitignore": "node_modules/\n" }, config: { max_running: 1 } });
  world.write({ "node_modules/tool": "first\n" });
  const batch = { agent_id: "job", each: ["a", "b", "c"], worktree: true, verify: "cat node_modules/tool" };
  await world.call("spawn", { ...batch, initial_prompt: "Look at {item}" });
  const { cwd } = await world.call("status", { agent_id: "job-a" });
  await eventually(() => !existsSync(join(cwd, "node_modules")));
  world.write({ "node_modules/tool": "second\n" });
  expect((await world.call("send", { agent_id: "job-a", message: "Again" })).outcome).toBe("completed");
  expect(contents(cwd)["node_modules/tool"]).toBe("100644 first\n");
  await world.call("stop", { agent_id: "job", remove: true });
  expect(readdirSync(world.home.worktrees)).toEqual([]);
});
