import { expect, test } from "bun:test";
import { closeSync, openSync, readdirSync, renameSync, statSync, truncateSync, writeSync } from "node:fs";
import { join } from "node:path";
import { followRename } from "../../registry/agents/renames.ts";
import { eventually } from "../support/scratch.ts";
import { only, project, sources } from "./project.ts";

const LARGE = "head -c 2M /dev/urandom";

test.each([
  ["whose folder is renamed", "exec 3>>d/f; echo 1 >&3; mv d e", "e/f"],
  ["that is renamed twice", "exec 3>>d/f; echo 1 >&3; mv d/f d/g; mv d e", "e/g"],
  ["that is moved into the tree", "exec 3>__pycache__/f; mv __pycache__/f g", "g"],
  ["whose folder is moved into the tree", "cd __pycache__; mkdir x; exec 3>x/f; mv x ../e", "e/f"],
])("what is written to an open file %s is recorded, and undone", async (_, command, name) => {
  await using world = project({ files: { "d/f": "0\n" } });
  world.shell("mkdir __pycache__");
  const [before, agent] = [world.state(), await world.agent()];
  await agent.run(`${command}; sleep 0.1; echo late >&3; exec 3>&-; echo closed > ~/.cache/said; read -r _; true`, () =>
    eventually(() => world.exists("../home/.cache/said") && !agent.workspace.journal.isOpen(name)),
  );
  expect(await agent.endTurn()).toMatchObject({ changed: expect.arrayContaining([name]), unattributed: [] });
  expect(await agent.workspace.diff()).toContain("+late");
  await agent.undo();
  expect(world.state()).toEqual(before);
});

test.each([
  ["an open that changes nothing", "flock f true"],
  ["a rename that fails", `perl -e 'rename "d", "f"'`],
])("what the user saves after %s is not the agent's", async (_, command) => {
  await using world = project({ files: { f: "0", "d/x": "x" } });
  const agent = await world.agent();
  await agent.run(`${command}; touch ~/.cache/said; read -r _; true`, async () => {
    await eventually(() => world.exists("../home/.cache/said") && !agent.workspace.journal.isOpen("f"));
    world.write({ f: "user", "d/x": "user" });
  });
  expect(await agent.endTurn()).toEqual(only());
});

test("a large file that the user's program goes on writing after its deletion comes back as it was", async () => {
  await using world = project();
  world.shell(`${LARGE} > db`);
  const [before, agent] = [world.state(), await world.agent()];
  const server = openSync(join(world.project, "db"), "r+");
  await agent.turn("rm db");
  writeSync(server, "more");
  closeSync(server);
  await agent.undo();
  expect(world.state()).toEqual(before);
});

test("a file that the user's program holds open does not stay the agent's, and undo does not replace it", async () => {
  await using world = project({ files: { db: "0" } });
  const agent = await world.agent();
  const server = openSync(join(world.project, "db"), "r+");
  await agent.run("echo 1 > db; read -r _; true", () =>
    eventually(() => world.read("db") === "1\n" && !agent.workspace.journal.isOpen("db")),
  );
  expect((await agent.endTurn()).unattributed).toEqual(["db"]);
  await expect(agent.undo({ files: ["db"] })).rejects.toThrow("open for writing: db");
  closeSync(server);
  await agent.undo({ files: ["db"] });
  expect(world.read("db")).toBe("0");
});

test("a command that is killed while a file is being kept for it leaves no write open", async () => {
  await using world = project();
  world.shell("truncate -s 200M big");
  const agent = await world.agent();
  await agent.run("timeout -s KILL 0.05 bash -c 'echo > big'");
  await eventually(() => readdirSync(world.home.content).some((name) => !name.startsWith("draft")));
  await eventually(() => !agent.workspace.journal.isOpen("big"));
  expect(await agent.endTurn()).toEqual(only());
});

test("an undo is refused if a neighbour begins to write one of its files meanwhile", async () => {
  await using world = project({ files: { f: "0" } });
  const [one, two] = [await world.agent(), await world.agent()];
  await one.turn("echo 1 > f");
  const { store } = one.workspace.tree;
  let end;
  store.flush = async () => {
    end = await two.workspace.journal.begin("f", { afterwards: "changes" });
  };
  await expect(one.undo()).rejects.toThrow("open for writing: f");
  await end();
  expect([world.read("f"), await two.endTurn()]).toEqual(["1\n", only()]);
});

test.each([
  ["a large file whose times are set after it is written", `${LARGE} > new; perl -e 'utime 1, 1, "new"'`],
  ["a write through a hard link", "ln d/f link; echo 1 >> link; rm link"],
  ["the rename of a folder whose name is not UTF-8", "mv bad* good"],
  ["the move of two equal files that are too large to keep", "mv huge moved"],
])("%s can be undone", async (_, command) => {
  await using world = project({ files: { "d/f": "0\n" } });
  world.shell("mkdir $'bad\\xff' huge; echo x > $'bad\\xff/x'; truncate -s 33M huge/a huge/b");
  const [before, agent] = [world.state(), await world.agent()];
  await agent.turn(command);
  await agent.undo();
  expect(world.state()).toEqual(before);
});

test("a large file that was not replaced after all keeps no link", async () => {
  await using world = project({ files: { "d/x": "x" } });
  world.shell(`${LARGE} > big`);
  await (await world.agent()).turn(`perl -e 'rename "d", "big"'`);
  expect(statSync(join(world.project, "big")).nlink).toBe(1);
});

test("content that a power cut left empty is kept again", async () => {
  await using world = project({ files: { a: "same", b: "same" } });
  const agent = await world.agent();
  await agent.turn("rm a");
  for (const name of readdirSync(world.home.content)) truncateSync(join(world.home.content, name));
  await agent.turn("rm b");
  await agent.undo();
  expect(world.read("b")).toBe("same");
});

test("comparison brings back what the user saved during one command and the next deleted", async () => {
  await using world = project({ files: { "d/old": "0" } }, { watcher: false });
  const agent = await world.agent();
  await agent.run("read -r _; true", () => world.write({ "d/old": "user", "d/new": "user" }));
  await agent.run("rm -r d");
  await agent.endTurn();
  expect(await agent.undo()).toMatchObject({ files: ["d/new", "d/old"], left: ["d/new", "d/old"] });
  expect(["d/old", "d/new"].map(world.read)).toEqual(["user", "user"]);
});

test("once a folder has become a repository, what git tracks is recorded", async () => {
  await using world = project({ git: false, files: { "__pycache__/tracked": "0" } });
  const agent = await world.agent();
  await agent.turn("echo 1 > a");
  world.shell("git init -q; git add .");
  expect(await agent.turn("rm __pycache__/tracked")).toEqual(only("__pycache__/tracked"));
});

test("an undo that the renaming of its project cuts is taken back under the new name", async () => {
  await using world = project({ files: { a: "0", b: "0" } });
  const agent = await world.agent();
  await agent.turn("echo 1 | tee a b");
  const [before, { store }, renamed] = [world.state(), agent.workspace.tree, `${world.project}-2`];
  followRename(store, world.project);
  store.journal.addUndo = () => {
    renameSync(world.project, renamed);
    throw new Error("cut");
  };
  await expect(agent.undo()).rejects.toThrow("cut");
  followRename(store, renamed);
  await eventually(() => store.rewrites.all().length === 0);
  renameSync(renamed, world.project);
  expect(world.state()).toEqual(before);
});

test.each(sources)("by %s, a turn that ends while the store is full is undone once there is room", async (_, rules) => {
  await using world = project({ files: { a: "0", b: "0" } }, rules);
  const agent = await world.agent();
  const { journal } = agent.workspace.tree.store;
  await agent.run("exec 3>a; read -r _; echo 1 >&3", async () => {
    await eventually(() => world.read("a") === "");
    journal.save = journal.add = () => {
      throw new Error("disk is full");
    };
  });
  expect((await agent.endTurn()).changed).toEqual(rules.watcher === false ? [] : ["a"]);
  await expect(agent.undo()).rejects.toThrow("disk is full");
  for (const name of ["save", "add"]) delete journal[name];
  expect(await agent.undo({ files: ["a"] })).toMatchObject({ turn: 1, files: ["a"] });
  expect(world.read("a")).toBe("0");
});

test("an agent's processes that replace one file at the same time are one author", async () => {
  await using world = project();
  const [before, agent] = [world.state(), await world.agent()];
  const writer = `perl -e 'for (1..200) { open F, ">", "t$$"; print F $_; close F; rename "t$$", "f" }'`;
  expect(await agent.turn(`for _ in 1 2 3 4; do ${writer} & done; wait`)).toEqual(only("f"));
  await agent.undo();
  expect(world.state()).toEqual(before);
});

test("the user's file comes back into a folder that the agent made", async () => {
  await using world = project();
  const agent = await world.agent();
  await agent.run("mkdir d");
  world.write({ "d/mine": "user" });
  await agent.run("rm d/mine");
  await agent.endTurn();
  await agent.undo();
  expect(world.read("d/mine")).toBe("user");
});

test("git status in a nested repository changes nothing", async () => {
  await using world = project();
  world.shell("git init -q n; cd n; echo 1 > status; git add .; touch -d yesterday status");
  const agent = await world.agent();
  expect(await agent.turn("git -C n status; cd n; git diff")).toEqual(only());
  expect((await agent.turn("cd n; echo 2 > status; git add status")).changed).toEqual(["n/.git/", "n/status"]);
});
