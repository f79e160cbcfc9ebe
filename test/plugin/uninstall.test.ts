import { expect, test } from "bun:test";
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { hold, shell, write } from "../support/model/server.ts";
import { eventually, isAlive, scratch, writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

const uninstall = async (world, ...flags) => JSON.parse((await world.cli(["uninstall", "--json", ...flags])).stdout);
const filesIn = (folder) => readdirSync(folder, { recursive: true }).sort();

test("it lists unmerged work in every project, then removes all of deleg8's and keeps that work", async () => {
  await using world = await startWorld({ backends: ["omp", "codex"], config: { default_backend: "codex" } });
  using other = scratch();
  const { script } = world.model;
  const working = hold();
  const elsewhere = await world.connect({ cwd: other.project });
  await elsewhere.call("spawn", {
    agent_id: "apart",
    worktree: true,
    initial_prompt: script(write("new.txt", "new\n")),
  });
  const initial_prompt = script(shell("echo here > here.txt"), working);
  await world.call("spawn", { agent_id: "busy", backend: "omp", own: ["*.txt"], initial_prompt, background: true });
  await working.reached;
  const users = { "notes.txt": "", "state/mine.db": "", "worktrees/mine/file": "", "backends/mine": "" };
  writeFiles(world.home.root, users);
  const daemon = await world.daemonPid();
  const refs = () => [world, other].map(({ git }) => git("for-each-ref", "--format=%(refname)"));
  const before = refs();

  const { stdout } = await world.cli(["uninstall"]);
  expect(stdout.split("\n")[1]).toMatch(/apart +idle +UNMERGED WORK/);
  expect(stdout).toMatch(/busy +running/);
  expect(refs()).toEqual(before);
  expect((await world.call("status", { agent_id: "busy" })).state).toBe("running");

  const { removed, agents } = await uninstall(world, "--yes");
  const { branch } = agents.find(({ agent_id }) => agent_id === "apart");
  expect(removed).toBe(true);
  expect(other.git("show", `${branch}:new.txt`)).toBe("new");
  expect(refs()).toEqual(["refs/heads/main", `refs/heads/${branch}\nrefs/heads/main`]);
  expect(other.git("worktree", "list").split("\n")).toHaveLength(1);
  expect(world.read("here.txt")).toBe("here\n");
  await eventually(() => !isAlive(daemon));
  const folders = ["backends", "state", "worktrees", "worktrees/mine"];
  expect(filesIn(world.home.root)).toEqual([...Object.keys(users), ...folders].sort());
});

test("work that cannot be put on a branch stops it, until the user has moved that work away", async () => {
  await using world = await startWorld({ backends: ["codex"], config: { default_backend: "codex" } });
  const initial_prompt = world.model.script(write("new.txt", "new\n"));
  const { cwd } = await world.call("spawn", { agent_id: "stranded", worktree: true, initial_prompt });
  rmSync(join(world.project, ".git"), { recursive: true });

  expect(await uninstall(world, "--yes")).toMatchObject({ removed: false, agents: [{ error: expect.any(String) }] });
  expect(existsSync(join(cwd, "new.txt"))).toBe(true);
  rmSync(cwd, { recursive: true });
  expect(await uninstall(world, "--yes")).toMatchObject({ removed: true, left: [] });
  expect(existsSync(world.home.root)).toBe(false);

  expect(await uninstall(world)).toMatchObject({ agents: [] });
  expect(await uninstall(world, "--yes")).toMatchObject({ removed: true });
  expect(existsSync(world.home.root)).toBe(false);
});
