import { expect, test } from "bun:test";
import { readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { hold, shell } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { startWorld } from "../support/world.ts";

const world = sharedWorld({ files: { a: "a" } });
const undo = (agent_id, more) => world.call("undo", { agent_id, ...more });

test.each([
  ["stop", {}, (agent_id) => world.call("stop", { agent_id })],
  ["prune", {}, () => world.call("prune", { states: ["idle"] })],
  ["a ttl", { idle_ttl: 1 }, () => eventually(async () => (await world.names()).length === 0)],
])("deleted work comes back after %s, and redo takes that back", async (_, more, remove) => {
  world.write({ draft: "only here" });
  await world.spawn("gone", world.script(shell("rm draft")), more);
  await remove("gone");
  expect(await undo("gone")).toMatchObject({ turn: 1, files: ["draft"] });
  expect(world.read("draft")).toBe("only here");
  expect((await world.cli(["undo", "gone", "--redo"])).stdout).toBe("draft\n");
  expect(world.exists("draft")).toBe(false);
});

test("once keep_days is over there is no undo, and the space is given back", async () => {
  world.write({ draft: "only here" });
  await world.spawn("brief", world.script(shell("rm draft; echo x > stray")), { own: ["draft"] });
  await world.call("stop", { agent_id: "brief" });
  expect(readdirSync(join(world.home.root, "aside"))).toHaveLength(1);
  world.configure({ keep_days: 0 });
  expect(await world.refusal("undo", { agent_id: "brief" })).toContain("no agent brief");
  await eventually(() =>
    [world.home.content, join(world.home.root, "aside")].every((folder) => readdirSync(folder).length === 0),
  );
});

test("files takes paths as results give them, absolute ones and folders", async () => {
  await world.spawn("many", world.script(shell("mkdir d; touch one two d/three")));
  const { files } = await undo("many", { files: ["./one", join(world.project, "d/")] });
  expect([files, world.exists("two")]).toEqual([["d/three", "one"], true]);
  expect(await world.refusal("undo", { agent_id: "many", redo: true, turn: 1 })).toContain("leave out");
});

test("a write that outlasts its turn shows in that turn's result, and what the user does during verify does not", async () => {
  const go = join(world.env.HOME, ".cache/signal");
  const job = `(until [ -e ${go} ]; do sleep 0.05; done; echo late > late) >/dev/null 2>&1 &`;
  const verify = "touch ~/.cache/checking; until [ -e by-user ]; do sleep 0.05; done";
  const spawning = world.spawn("slow", world.script(shell(`setsid bash -c '${job}'`)), { verify });
  await eventually(() => world.exists("../home/.cache/checking"));
  world.write({ "by-user": "" });
  expect(await spawning).toMatchObject({ outcome: "completed", note: "No files changed." });
  world.write({ "../home/.cache/signal": "" });
  expect(await eventually(async () => (await world.status("slow")).changed_files)).toEqual(["late"]);
});

test.each([[true], [false]])("a command that the daemon's death cut can be undone (watcher: %p)", async (watcher) => {
  world.configure({ watcher, resume: false });
  world.write({ draft: "only here" });
  await world.spawn("cut", world.script(shell("rm draft; sleep 600")), { background: true });
  await eventually(() => !world.exists("draft"));
  process.kill(await world.daemonPid(), "SIGKILL");
  expect(await world.status("cut")).toMatchObject({ outcome: "interrupted", changed_files: ["draft"] });
  await undo("cut");
  expect(world.read("draft")).toBe("only here");
});

test("a renamed project keeps its agents, their undo and their unmerged work, also through a restart", async () => {
  await using own = await startWorld({ backends: ["codex"], files: { "sub/a": "a\n" } });
  const start = (agent_id, command, more) =>
    own.call("spawn", { agent_id, initial_prompt: own.model.script(shell(command)), ...more });
  await start("shared", "echo 1 > a", { cwd: "sub" });
  await start("apart", "echo 2 > b", { worktree: true });
  const silence = hold();
  await own.call("spawn", { agent_id: "busy", initial_prompt: own.model.script(silence), background: true });
  await silence.reached;

  const [first, second] = [`${own.project}-2`, `${own.project}-3`];
  const cli = async (cwd, ...args) => JSON.parse((await own.cli([...args, "--json"], { cwd })).stdout);
  renameSync(own.project, first);
  expect((await cli(first, "wait", "busy")).agents[0].error).toContain("renamed");
  expect((await cli(first, "undo", "shared")).files).toEqual(["sub/a"]);
  await own.cli(["daemon", "stop"], { cwd: first });
  renameSync(first, second);
  expect((await cli(second, "undo", "shared", "--redo")).files).toEqual(["sub/a"]);
  expect(
    (await cli(second, "send", "apart", own.model.script(shell("git status && echo 3 >> b")))).changed_files,
  ).toEqual(["b"]);
  expect((await cli(second, "merge", "apart")).files).toEqual(["b"]);
  renameSync(second, own.project);
  expect([own.read("sub/a"), own.read("b")]).toEqual(["1\n", "2\n3\n"]);
});
