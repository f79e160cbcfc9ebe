import { expect, test } from "bun:test";
import { join } from "node:path";
import { lines, site, tick } from "../worktrees/site.ts";

const only = (...changed) => ({ changed, unattributed: [] });

test("a turn that writes nothing in the tree leaves no trace", async () => {
  using world = site();
  const agent = world.agent();
  expect(await agent.turn()).toEqual(only());
  expect(await agent.turn({ "../elsewhere": "x" })).toEqual(only());
  expect(await agent.diff()).toBe("");
  expect(world.leftovers()).toEqual([]);
});

test("the user's edits before the turn and between its commands are not credited", async () => {
  using world = site({ files: { before: "1", during: "1", own: "1" } });
  world.write({ before: "2" });
  const turn = world.agent().begin();
  await turn.run("echo 2 > own");
  await tick();
  world.write({ during: "2", fresh: "2" });
  await tick();
  await turn.run("true");
  expect(await turn.finish()).toEqual(only("own"));
});

test("writing the same bytes, or making and removing a file, is no change", async () => {
  using world = site({ files: { a: "a", b: "b" } });
  expect(await world.agent().turn({ a: "a" }, "echo 1 > t; echo 1 > b", { t: "2", b: "b" }, "rm t")).toEqual(only());
});

test("a moved folder is credited, whether a command or a file tool moved it", async () => {
  using world = site({ files: { "old/deep/a": "a" } });
  const agent = world.agent();
  await tick();
  expect(await agent.turn("mv old new")).toEqual(only("new/deep/a", "old/deep/a"));
  const { record } = agent.begin();
  const done = await record.writing(["new", "third"].map((name) => join(world.project, name)));
  world.shell("mv new third");
  done();
  expect(await record.finish()).toEqual(only("new/deep/a", "third/deep/a"));
  const turn = agent.begin();
  await turn.write({ "draft/b": "b" });
  await tick();
  await turn.run("mv draft final");
  expect(await turn.finish()).toEqual(only("final/b"));
});

test("twenty agents with their own scopes, all at once, are each credited with just their own", async () => {
  const names = Array.from({ length: 20 }, (_, index) => `p${index}`);
  using world = site({
    files: Object.fromEntries(names.flatMap((name) => [`${name}/a`, `${name}/b`].map((path) => [path, "0"]))),
  });
  const before = world.contents();
  const agents = names.map((name) => world.agent({ mayWrite: (path) => path.startsWith(`${name}/`) }));
  const turns = agents.map((agent) => agent.begin());
  const ends = await Promise.all(turns.map(({ record }) => record.writing()));
  world.shell("for p in p*; do echo 1 > $p/a; rm $p/b; done");
  for (const done of ends) done();
  await Promise.all(turns.map((turn, index) => turn.write({ [`${names[index]}/c`]: "c" })));
  const changes = await Promise.all(turns.map((turn) => turn.finish()));
  expect(changes).toEqual(names.map((name) => only(`${name}/a`, `${name}/b`, `${name}/c`)));
  await Promise.all(agents.map((agent) => agent.undo()));
  expect(world.contents()).toEqual(before);
  await Promise.all(agents.map((agent) => agent.dispose()));
  expect(world.leftovers()).toEqual([]);
});

test("a neighbour's file tool, undo or merge during a command is not credited to the command", async () => {
  using world = site({ files: { tool: "0", undone: "0", merged: "0" } });
  const [earlier, apart] = [world.agent(), await world.inWorktree()];
  await earlier.turn({ undone: "1" });
  await apart.turn({ merged: "1" });
  const { record } = world.agent().begin();
  const done = await record.writing();
  expect(await world.agent().turn({ tool: "1" })).toEqual(only("tool"));
  await earlier.undo();
  await apart.merge();
  world.write({ own: "1" });
  done();
  expect(await record.finish()).toEqual(only("own"));
});

test("commands that take turns are told apart", async () => {
  using world = site();
  const [one, two] = [world.agent().begin(), world.agent().begin()];
  await two.run("true");
  await tick();
  await one.run("echo 1 > one");
  await tick();
  await two.run("echo 2 > two");
  expect([await one.finish(), await two.finish()]).toEqual([only("one"), only("two")]);
});

test("changes under overlapping commands are unattributed, and undo only brings back the deleted ones", async () => {
  using world = site({ files: { edited: "0", deleted: "0" } });
  const agent = world.agent();
  const [one, two] = [agent.begin(), world.agent().begin()];
  const done = await two.record.writing();
  await one.run("echo 1 > edited; rm deleted");
  done();
  const doubt = { changed: [], unattributed: ["deleted", "edited"] };
  expect([await one.finish(), await two.finish()]).toEqual([doubt, doubt]);
  expect(await agent.diff()).toBe(`Left out, as they may be someone else's work: "deleted, edited"\n`);
  expect(await agent.undo()).toEqual(["deleted"]);
  expect(world.read("edited")).toBe("1\n");
});

test("undo says where the earlier files are when a turn has only unattributed edits", async () => {
  using world = site({ files: { a: "0", b: "0" } });
  const agent = world.agent();
  await agent.turn({ a: "1" });
  const neighbour = world.agent().begin();
  await neighbour.record.writing();
  await agent.turn("echo 1 > b");
  await neighbour.finish();
  const { message } = await agent.undo().catch((error) => error);
  expect(world.git("show", `${/git tree (\w+)/.exec(message)[1]}:b`)).toBe("0");
  expect(await agent.undo()).toEqual(["a"]);
});

test("the diff spans the agent's turns and leaves out others' lines and undone turns", async () => {
  using world = site({ files: { a: lines(), b: "b\n" } });
  const agent = world.agent();
  await agent.turn({ a: lines([1, "first"]) }, "echo draft > b");
  await world.agent().turn({ a: lines([1, "first"], [9, "neighbour"]) });
  await agent.turn("sed -i 's/line 18/second/' a; echo finál > b");
  await agent.turn({ c: "undone" });
  await agent.undo();
  expect((await agent.diff()).match(/^\+\p{L}+$/gmu)).toEqual(["+first", "+finál", "+second"]);
});

test("the repository's programs never run, and the caller's git variables and bare PATH do no harm", async () => {
  using world = site({ files: { a: "0\n", ".gitattributes": "* diff=x\n" } });
  const program = join(world.root, "program");
  world.shell(`printf '#!/bin/sh\\ntouch ${world.root}/project/ran\\n' > ${program}; chmod +x ${program}; echo 1 > a
    for hook in reference-transaction post-checkout post-index-change pre-commit; do cp ${program} .git/hooks/$hook; done
    for key in core.fsmonitor diff.external diff.x.textconv gpg.program; do git config $key ${program}; done
    git config commit.gpgSign true`);
  const wrong = join(world.root, "wrong");
  const env = { PATH: "", GIT_DIR: wrong, GIT_INDEX_FILE: wrong, GIT_WORK_TREE: wrong, GIT_EXTERNAL_DIFF: program };
  for (const agent of [world.agent({ env }), await world.inWorktree({ env })]) {
    expect(await agent.turn("echo 2 > a")).toEqual(only("a"));
    expect(await agent.diff()).toContain("-1\n+2");
    await agent.undo();
    await agent.turn({ b: "b" });
    await agent.dispose();
  }
  expect(world.exists("ran") || world.exists("../wrong")).toBe(false);
});

test("outside git, diff works and worktree and merge say why they do not", async () => {
  using world = site({ git: false });
  const agent = world.agent();
  expect(await agent.turn("echo new > a; mkdir node_modules; echo x > node_modules/x")).toEqual(only("a"));
  expect(await agent.diff()).toContain("+new");
  await expect(agent.merge()).rejects.toThrow("needs a git repository");
  await expect(world.inWorktree()).rejects.toThrow("needs a git repository");
  await agent.dispose();
  expect(world.leftovers()).toEqual([]);
  expect(world.exists(".git")).toBe(false);
});

test("the diff takes in a running turn, and counts it once when it has ended", async () => {
  using world = site({ files: { a: "0\n" } });
  const agent = world.agent();
  await agent.turn({ a: "1\n" });
  const turn = agent.begin();
  await turn.run("echo 2 > a");
  await turn.write({ b: "3\n" });
  const diffs = [await agent.diff(), (await Promise.all([agent.diff(), turn.finish()]))[0], await agent.diff()];
  for (const diff of diffs) expect(diff.match(/^[-+]\d$/gm)).toEqual(["-0", "+2", "+3"]);
});

test("a diff names the ignored files that changed, and never shows what they hold", async () => {
  using world = site({ files: { ".gitignore": ".env\n*.lock\n", ":odd": "a\n" } });
  world.shell("echo PASSWORD=hunter2 > .env; echo one > kept.lock; git add -f kept.lock");
  const agent = world.agent();
  await agent.turn("rm .env; echo two > kept.lock; echo b > :odd");
  const diff = await agent.diff();
  expect(diff).toMatch(/may hold secrets: .*\.env.*\+b.*\+two/s);
  expect(diff).not.toContain("hunter2");
});
