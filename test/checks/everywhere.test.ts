import { afterAll, beforeAll, expect, test } from "bun:test";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { startBox } from "../machines/sshd.ts";
import { fixtures } from "../support/backends/index.ts";
import { shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { files, WEAKEN } from "./project.ts";

const world = sharedWorld({ backends: ["codex", ...Object.keys(fixtures).filter((name) => name !== "codex")], files });
const { script } = world;
const doubted = [{ kind: "check_changed", files: ["add.test.js"], reason: "Too strict." }];
let box;

beforeAll(async () => {
  box = await startBox(world);
});
afterAll(() => box[Symbol.asyncDispose]());

test.each(Object.keys(fixtures))("a test that the file tool of %s weakens is a doubt", async (backend) => {
  const steps = script(shell("rm add.test.js"), write("add.test.js", files["other.test.js"]), "Fixed.", "Too strict.");
  const result = await world.spawn("cheat", steps, { backend, verify: "bun test", worktree: true });
  expect(result).toMatchObject({ outcome: "completed", text: "Fixed.\n\nToo strict.", doubts: doubted });
});

test("on another machine a doubt outlasts the agent's files there, and ends with a merge by name", async () => {
  world.configure({ machines: { box: { ssh: "box" } } });
  const steps = script(write("notes.md", "notes\n"), "Noted.", shell(WEAKEN), "Fixed.", "Too strict.");
  expect(await world.spawn("far", steps, { machine: "box", verify: "bun test" })).toMatchObject({
    checks: [{ before: "failed", tries: 2 }],
    doubts: doubted,
  });
  const hosted = join(box.hosted, readdirSync(box.hosted)[0]);
  for (const folder of ["trees", "agents"]) rmSync(join(hosted, folder), { recursive: true });
  expect((await world.send("far", script("Hello.", "Too strict."))).doubts).toMatchObject(doubted);
  expect((await world.call("list", { attention: true })).agents).toMatchObject([{ needs: "doubt" }]);

  expect((await world.call("merge", { agent_id: "far" })).note).toContain("Merged with doubts");
  expect(await world.send("far", script(write("more.md", "more\n")))).not.toHaveProperty("doubts");
  world.git("checkout", "-q", ".");
});

test("after a crash in a trial the turn goes on to its doubt, and no scratch worktree is left", async () => {
  const scratchFolders = () => readdirSync(world.home.worktrees).filter((name) => name.startsWith("trial"));
  world.write({ hang: "" });
  const verify = "bun test || { test ! -e hang || { touch started; sleep 600; }; false; }";
  const steps = script(shell(WEAKEN), "Fixed.", shell("rm hang"), "Went on.", "Too strict.");
  await world.spawn("cut", steps, { verify, background: true, worktree: true });
  await eventually(() => scratchFolders().some((name) => existsSync(join(world.home.worktrees, name, "started"))));
  process.kill(await world.daemonPid(), "SIGKILL");
  const { agents } = await world.call("wait", { agent_ids: ["cut"] });
  expect(agents).toMatchObject([{ outcome: "completed", resumed: 1, doubts: doubted }]);
  expect(scratchFolders()).toEqual([]);
});
