import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { storeFile } from "../../../registry/schemas/home.ts";
import { Store } from "../../../registry/store/store.ts";
import { upgradeFormat1 } from "../../../registry/worktrees/format-1/upgrade.ts";
import { openWorkspace } from "../../../registry/worktrees/workspace.ts";
import { scratch } from "../../support/scratch.ts";
import { startWorld } from "../../support/world.ts";
import { land } from "../land.ts";
import { failAt, lines } from "../site.ts";

const EMPTY = { git: false, files: {} };

/** Puts what make.ts had release 0.1.0 store into a scratch folder. */
function unpack({ root, home, env }) {
  const shell = (script, cwd = root) => execFileSync("bash", ["-ec", script], { cwd, env, encoding: "utf8" }).trimEnd();
  execFileSync("tar", ["-xpzf", join(import.meta.dir, "state.tar.gz"), "--no-same-owner"], { cwd: root });
  const madeIn = readFileSync(join(root, "made-in"), "utf8");
  shell(`grep -rlIF ${madeIn} project deleg8/{snapshots,worktrees} | xargs perl -pi -e 's|${madeIn}|${root}|g'`);
  using database = new Database(storeFile(home));
  database.run("UPDATE agents SET project = replace(project, ?1, ?2), record = replace(record, ?1, ?2)", [
    madeIn,
    root,
  ]);
  const places = database.query("SELECT record ->> '$.spec.place' FROM agents").values().flat().map(JSON.parse);
  return { shell, places };
}

function released() {
  const world = scratch(EMPTY);
  const { home, env } = world;
  const { shell, places } = unpack(world);
  const store = new Store(storeFile(home));
  return {
    ...world,
    shell,
    start: () => upgradeFormat1({ home, store, env }),
    agent: (name, moved) =>
      openWorkspace({ ...places.find(({ agent }) => agent === name), ...moved, home, store, env }),
    [Symbol.dispose]() {
      store.close();
      world[Symbol.dispose]();
    },
  };
}

async function expectWhole(world) {
  expect(readdirSync(join(world.home.root, "snapshots"))).toEqual([]);
  expect(world.git("for-each-ref", "--format=%(refname)", "refs/deleg8")).toMatch(/^(refs\/deleg8\/base\/\w+\n?){3}$/);
  expect(world.git("worktree", "list").split("\n")).toHaveLength(1);
  world.shell("git reflog expire --expire=now --all; git gc -q --prune=now", world.project);

  expect(await world.agent("cut").undo()).toMatchObject({ turn: 1, files: ["by-tool", "last", "lock"] });
  const shared = world.agent("shared");
  expect(await shared.undo()).toMatchObject({ turn: 2, files: [".env"] });
  expect(await shared.undo()).toMatchObject({ turn: 1, files: ["draft", "key"] });
  expect([".env", "draft", "lock"].map(world.read)).toEqual(["A=1\n", "uncommitted\n", "0\n"]);

  const open = world.agent("open");
  expect(world.shell("git status --short", open.root)).toBe(" M draft\n M lock\n M text\n?? big\n?? by-hand\n?? made");
  expect((await land(open)).files).toEqual(["big", "by-hand", "draft", "plan.md", "text"]);
  expect((await open.undo()).files).toEqual(["big", "draft"]);
  expect([world.read("draft"), world.exists("big")]).toEqual(["uncommitted\n", false]);
  expect((await world.agent("second").diff()).match(/^[+-]\w+$/gm)).toEqual(["+second"]);
  expect([(await land(world.agent("second"))).files, world.read("chain")]).toEqual([["chain"], "first\nsecond\n"]);
  expect((await land(world.agent("merged"))).files).toEqual([]);
  await world.agent("merged").undo();
  expect(world.read("text")).toBe(lines([5, "open"]));
  for (const name of ["open", "second", "merged"]) expect(await world.agent(name).dispose()).toEqual({});
  expect(world.git("for-each-ref", "refs/deleg8")).toBe("");
}

test("turns of format 1 can be undone, also one that a crash cut, and its worktrees merged", async () => {
  using world = released();
  await world.start();
  await expectWhole(world);
});

test("an upgrade that is killed again and again, each time a step later, is finished by the next start", async () => {
  using world = released();
  let step = 1;
  while (failAt(step, "kill", { home: world.home, env: world.env }, "upgrade()")) step++;
  expect(step).toBeGreaterThan(20);
  await expectWhole(world);
});

test("a project that is missing at the start is upgraded when it is back, also under another name", async () => {
  using world = released();
  const root = `${world.project}-renamed`;
  renameSync(world.project, root);
  await world.start();
  await expect(world.agent("open").dispose()).rejects.toThrow("which is missing");
  const moved = { project: { root, git: true }, cwd: root };
  expect((await land(world.agent("second", moved))).files).toEqual(["chain"]);
  expect((await world.agent("shared", moved).undo()).files).toEqual([".env"]);
});

test("the daemon upgrades at its start, and closes the turn that the crash cut", async () => {
  await using world = await startWorld(EMPTY);
  unpack(world);
  const [cut] = (await world.call("wait", { agent_ids: ["cut"] })).agents;
  expect(cut).toMatchObject({ outcome: "interrupted", changed_files: ["by-tool", "last", "lock"] });
  expect((await world.call("undo", { agent_id: "cut" })).files).toEqual(cut.changed_files);
  expect((await world.call("merge", { agent_id: "second" })).files).toEqual(["chain"]);
  const { branch } = await world.call("stop", { agent_id: "open" });
  expect(world.git("diff", "--name-only", `${branch}~`, branch)).toBe("big\nby-hand\ndraft\nplan.md\ntext");
});
