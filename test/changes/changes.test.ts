import { describe, expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { findTagged } from "../../registry/processes/tags.ts";
import { eventually } from "../support/scratch.ts";
import { lines } from "../worktrees/site.ts";
import { keptSize, only, project, sources } from "./project.ts";

const range = (count) => Array.from({ length: count }, (_, index) => index);
const packages = Object.fromEntries(range(20).flatMap((p) => range(3).map((f) => [`pk/p${p}/f${f}`, "0\n"])));

describe.each(sources)("by %s", (_, rules) => {
  test("what the user saves or pops outside a scope during a command stays, and is not the agent's", async () => {
    await using world = project({ files: packages }, rules);
    world.shell("echo stashed > pk/p2/f0; git stash -q");
    const agent = await world.agent({ own: ["pk/p1/**"] });
    await agent.run("read -r _; true", () =>
      world.shell("git stash pop -q; for f in pk/p[3-9]/* pk/p1?/*; do echo user > $f; done"),
    );
    expect([await agent.endTurn(), agent.violations]).toEqual([only(), []]);
    expect(world.git("status", "--short").split("\n")).toHaveLength(52);
  });

  test("the user's edits between commands, the same bytes again and a file made and removed are no change", async () => {
    await using world = project({ files: { a: "0\n", b: "0\n" } }, rules);
    const agent = await world.agent();
    await agent.run("echo 0 > a; echo x > t; mkdir d");
    world.write({ b: "user\n" });
    await agent.run("rm -r t d");
    expect(await agent.endTurn()).toEqual(only());
  });

  test("a neighbour's file tool or undo during a command is not credited to the command", async () => {
    await using world = project({ files: { a: "0", b: "0" } }, rules);
    const [one, two] = [await world.agent(), await world.agent()];
    await two.write("a");
    await two.endTurn();
    await one.run("read -r _; true", async () => {
      await two.undo();
      await two.startTurn();
      await two.write("b");
    });
    expect(await one.endTurn()).toEqual(only());
  });

  test("the diff spans the agent's turns, and leaves out others' lines, undone turns and what ignored files hold", async () => {
    await using world = project({ files: { a: lines(), ".gitignore": ".env\n", ":odd": "a\n" } }, rules);
    world.write({ ".env": "PASSWORD=hunter2\n" });
    const agent = await world.agent();
    await agent.turn("sed -i 's/line 1$/first/' a; echo draft > :odd; rm .env");
    await (await world.agent()).turn("sed -i 's/line 9/neighbour/' a");
    await agent.turn("sed -i 's/line 18/second/' a; echo finál > :odd");
    await agent.startTurn();
    await agent.write("c", "undone");
    expect(await agent.workspace.diff()).toContain("+undone");
    await agent.endTurn();
    await agent.undo();
    const diff = await agent.workspace.diff();
    expect(diff.match(/^\+\p{L}+$/gmu)).toEqual(["+finál", "+first", "+second"]);
    expect(diff).toContain('may hold secrets: ".env"');
    expect(diff).not.toContain("hunter2");
  });

  test("a file that only the user changes takes no lasting space", async () => {
    await using world = project({ files: { n: "0" } }, rules);
    const agent = await world.agent();
    for (const n of range(5)) {
      world.shell("head -c 2M /dev/urandom > live.db");
      await agent.turn(`echo ${n} > n`);
    }
    await agent.workspace.tree.kept.sweep();
    // Comparison keeps the present one, in case a command deletes it.
    expect(keptSize(world)).toBeLessThan(rules.watcher === false ? 2.1 * 2 ** 20 : 100);
  });

  test("the repository's programs never run, and the caller's git variables and bare PATH do no harm", async () => {
    await using world = project({ files: { a: "0\n", ".gitattributes": "* diff=x\n", ".gitignore": "out\n" } }, rules);
    const [program, wrong] = [join(world.root, "program"), join(world.root, "wrong")];
    world.shell(`printf '#!/bin/sh\\ntouch ${world.project}/ran\\n' > ${program}; chmod +x ${program}; echo 1 > a
      for key in core.fsmonitor diff.external diff.x.textconv; do git config $key ${program}; done`);
    const git = { GIT_DIR: wrong, GIT_INDEX_FILE: wrong, GIT_WORK_TREE: wrong, GIT_EXTERNAL_DIFF: program };
    const agent = await world.agent({ env: { ...world.env, ...git, PATH: "/bin" } });
    expect((await agent.turn("echo 2 > a; mkdir out")).changed).toEqual(["a"]);
    expect(await agent.workspace.diff()).toContain("-1\n+2");
    expect(world.exists("ran") || world.exists("../wrong")).toBe(false);
  });
});

test("what the user edits or creates during a command is not the agent's, even a file that it has just written", async () => {
  await using world = project({ files: { theirs: "0", both: "0", mine: "0" } });
  const agent = await world.agent();
  await agent.run("echo agent | tee mine both; read -r _; true", async () => {
    await eventually(async () => world.read("both") === "agent\n" && !agent.workspace.journal.isOpen("both"));
    world.write({ theirs: "user", made: "user", both: "user" });
  });
  expect(await agent.endTurn()).toEqual(only("both", "mine"));
  await expect(agent.undo()).rejects.toThrow("since: both.");
  await agent.undo({ files: ["mine"] });
  expect(["theirs", "made", "both", "mine"].map(world.read)).toEqual(["user", "user", "user", "0"]);
});

test("twenty agents with no scopes, all at once, are each credited with just their own file", async () => {
  await using world = project({ files: packages });
  const [before, agents] = [world.state(), await Promise.all(range(20).map(() => world.agent()))];
  const allWrote = () => eventually(() => range(20).every((p) => world.read(`pk/p${p}/f0`) === "1"));
  const edit = (p) => `perl -e 'open F, ">", "pk/p${p}/f0"; print F 1; close F; <STDIN>'`;
  await Promise.all(agents.map((agent, p) => agent.run(edit(p), allWrote)));
  for (const [p, agent] of agents.entries()) {
    expect(await agent.endTurn()).toEqual(only(`pk/p${p}/f0`));
    await agent.undo();
  }
  expect(world.state()).toEqual(before);
});

test("what a background job writes after its turn joins that turn, and is not a neighbour's", async () => {
  await using world = project();
  const [one, two] = [await world.agent(), await world.agent()];
  world.shell("mkdir -p ~/.cache; mkfifo ~/.cache/go");
  await one.run("(read -r _ < ~/.cache/go; echo late > late) >/dev/null 2>&1 &");
  expect(await one.endTurn()).toEqual(only());
  await two.run("read -r _; true", async () => {
    world.shell("echo > ~/.cache/go");
    await eventually(() => world.exists("late") && world.read("late") && !one.workspace.journal.isOpen("late"));
  });
  expect([await one.changes(), await two.endTurn()]).toEqual([only("late"), only()]);
});

test.each([
  ["another agent", (world) => world.agent().then((other) => other.run("echo other >> f"))],
  ["the user", (world) => world.shell("echo other >> f")],
])("a file that %s writes at the same time is unattributed, kept and not undone unasked", async (_, write) => {
  await using world = project({ files: { f: "start\n" } });
  const agent = await world.agent();
  await agent.run("exec 3>>f; echo agent >&3; read -r _; true", async () => {
    await eventually(() => world.read("f").includes("agent"));
    await write(world);
    // The kernel joins two closes of one file that have not been read yet.
    await Bun.sleep(100);
  });
  expect(await agent.endTurn()).toEqual({ changed: [], unattributed: ["f"], inferred: false });
  const kept = readdirSync(world.home.content).map((name) => readFileSync(join(world.home.content, name), "utf8"));
  expect(kept).toContainValues(["start\n", "start\nagent\nother\n"]);
  expect(await agent.undo()).toMatchObject({ files: [], left: ["f"] });
  await agent.undo({ files: ["f"] });
  expect(world.read("f")).toBe("start\n");
});

test.each([[false], [true]])(
  "comparison lists what a job changes between commands (worktree: %p)",
  async (worktree) => {
    await using world = project({ files: { a: "a", b: "b" } }, { watcher: false });
    const agent = await world.agent({ worktree });
    const { root } = agent.workspace;
    world.shell("mkdir -p ~/.cache; mkfifo ~/.cache/go");
    await agent.run("(read -r _ < ~/.cache/go; rm a; echo late > late) >/dev/null 2>&1 &");
    world.shell("echo > ~/.cache/go");
    await eventually(async () => (await findTagged(agent.tag)).length === 0);
    expect((await agent.endTurn())[worktree ? "changed" : "unattributed"]).toEqual(["a", "late"]);
    await agent.undo();
    expect(readFileSync(join(root, "a"), "utf8")).toBe("a");
    world.write({ b: "after the job has ended" });
    expect(await agent.turn("true")).toEqual(only());
  },
);

test("comparison calls a change unattributed if two commands could have made it", async () => {
  await using world = project({ files: { a: "0" } }, { watcher: false });
  const [one, two] = [await world.agent(), await world.agent()];
  await one.run("read -r _; true", () => two.run("echo 1 > a"));
  for (const agent of [one, two]) expect((await agent.endTurn()).unattributed).toEqual(["a"]);
});

test("outside git, diff works and a worktree and merge say why they do not", async () => {
  await using world = project({ git: false });
  const agent = await world.agent();
  expect(await agent.turn("echo new > a; mkdir __pycache__; echo x > __pycache__/x")).toEqual(only("a"));
  expect(await agent.workspace.diff()).toContain("+new");
  await expect(agent.workspace.draft()).rejects.toThrow("needs a git repository");
  await expect(world.agent({ worktree: true })).rejects.toThrow("needs a git repository");
  expect(world.exists(".git")).toBe(false);
});
