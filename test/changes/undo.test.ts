import { describe, expect, test } from "bun:test";
import { readdirSync, rmSync } from "node:fs";
import { Kept } from "../../registry/changes/kept.ts";
import { eventually } from "../support/scratch.ts";
import { lines } from "../worktrees/site.ts";
import { only, project, sources } from "./project.ts";

describe.each(sources)("by %s", (_, rules) => {
  /** Lets an agent loose on the project, and expects every byte back after undo, and again after redo and undo. */
  async function roundTrip(world, ...commands) {
    const before = world.state();
    const agent = await world.agent();
    const { changed } = await agent.turn(...commands);
    const after = world.state();
    expect(after).not.toEqual(before);
    const request = rules.watcher === false ? { files: [""] } : {};
    expect(await agent.undo(request)).toEqual({ turn: 2, files: changed, left: [], lost: [] });
    expect(world.state()).toEqual(before);
    await agent.undo({ redo: true });
    expect(world.state()).toEqual(after);
    await agent.undo(request);
    expect(world.state()).toEqual(before);
    return changed;
  }

  test("staged, unstaged and untracked work comes back after rm -rf, and nothing is written to .git", async () => {
    await using world = project({ files: { "src/a.ts": "a", "src/deep/b.ts": "b", "keep.txt": "k" } }, rules);
    world.shell(
      "echo s > keep.txt; git stash -q; echo 1 > src/a.ts; git add src; echo 2 >> src/a.ts; echo n > src/new",
    );
    const git = () => world.shell("find .git -type f | sort | xargs cksum");
    const before = git();
    expect(await roundTrip(world, "rm -rf src")).toEqual(["src/a.ts", "src/deep/b.ts", "src/new"]);
    expect(git()).toBe(before);
  });

  test("modes, links, empty folders, binary files and odd names come back exactly", async () => {
    await using world = project({}, rules);
    world.shell(`mkdir -p d/hollow/inner d/shut; cd d; echo x > run; chmod 775 run; echo k > key; chmod 600 key
      ln -s nowhere link; printf '\\0\\377\\1' > bin; : > empty; echo s > shut/s; chmod 555 shut; chmod 750 hollow
      for name in 'a b' $'new\\nline' '"q"' -rf '*' 'ü' ':(top)x' 'back\\slash' $'bad\\xff'; do echo "$name" > "./$name"; done`);
    expect(await roundTrip(world, "chmod u+w d/shut; rm -r d")).toContainValues(["d/ü", "d/hollow/inner/"]);
    expect(await roundTrip(world, "chmod -x d/run; rm d/link; echo f > d/link; ln -sf run d/bin")).toHaveLength(3);
    await roundTrip(world, "mv d e; chmod 700 e/hollow");
  });

  test("a file replaced by a folder, and a folder by a file or a link, come back", async () => {
    await using world = project({ files: { file: "f", "one/a": "a", "two/b": "b", "other/b": "kept" } }, rules);
    await roundTrip(
      world,
      "rm -r file one two; mkdir -p file/x/empty; echo 1 > file/x/y; echo 2 > one; ln -s other two",
    );
  });

  test("line endings and filtered files come back as they were on the disk", async () => {
    await using world = project({}, rules);
    world.shell(`git config core.autocrlf true; git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
      mkdir d; echo '*.rot filter=rot' > .gitattributes; printf 'a\\r\\nb\\n' > d/mixed; printf 'a\\r\\n' > d/dos
      echo secret > d/x.rot; git add -A; git commit -qm More`);
    await roundTrip(world, "rm -r d");
  });

  test("a nested repository comes back with its commits, and a submodule with its files", async () => {
    await using world = project({}, rules);
    world.shell(`for r in sub nested; do git init -q $r; echo $r > $r/f; git -C $r add f; git -C $r commit -qm f; done
      git add sub; git commit -qm Sub; echo dirty >> sub/f`);
    expect(await roundTrip(world, "rm -rf nested sub")).toEqual(["nested/.git/", "nested/f", "sub/.git/", "sub/f"]);
    expect(world.shell("git -C nested fsck && git -C nested log --format=%s")).toBe("f");
  });

  test("large and ignored data comes back, whether it was moved, deleted, overwritten or un-ignored", async () => {
    await using world = project({ files: { ".gitignore": "data/\n*.sqlite\n.env\n", "app/a": "a" } }, rules);
    world.shell(`mkdir data; head -c 40M /dev/urandom > big; head -c 2M /dev/urandom > data/rows; echo db > dev.sqlite
      echo KEY=1 > app/.env`);
    expect(await roundTrip(world, "mv big app/big", "mv app moved")).toContainValues(["big", "moved/big", "app/.env"]);
    expect(await roundTrip(world, "rm -rf data dev.sqlite big")).toEqual(["big", "data/rows", "dev.sqlite"]);
    await roundTrip(world, "mv big other; echo more >> other; echo 1 >> data/rows; echo 2 >> data/rows");
    await roundTrip(world, "mv big ~/.cache/; rm ~/.cache/big");
    expect(await roundTrip(world, ": > .gitignore")).toEqual([".gitignore"]);
  });

  test.each([
    ["on an unborn branch", "git init -q"],
    ["in a SHA-256 repository", "git init -q --object-format=sha256; git add -A; git commit -qm Start"],
    ["outside git", ":"],
  ])("undo works %s", async (_, setup) => {
    await using world = project({ git: false, files: { a: "a", "d/b": "b" } }, rules);
    world.shell(setup);
    expect(await roundTrip(world, "echo 1 > a; rm -r d; echo c > c")).toEqual(["a", "c", "d/b"]);
  });

  test("build output and caches are neither listed nor kept, unless git tracks them", async () => {
    await using world = project({ files: { "dist/kept.js": "kept" } }, rules);
    world.write({ ".gitignore": "dist/\nenv/\n*.o\n", "env/pyvenv.cfg": "" });
    const made = "dist/new.js node_modules/.cache/x src/__pycache__/x a.o env/__pycache__/x";
    const agent = await world.agent();
    const { changed } = await agent.turn(
      `mkdir -p node_modules/.cache {src,env}/__pycache__; echo 1 | tee ${made} dist/kept.js`,
    );
    expect(changed).toEqual(["dist/kept.js", "src/"]);
  });
});

test("dependencies that moved with their package move back with it", async () => {
  await using world = project({ files: { ".gitignore": "node_modules\n", "pkg/a": "a", "pkg/node_modules/x/y": "y" } });
  const [before, agent] = [world.state(), await world.agent()];
  await agent.turn("mv pkg renamed");
  await agent.undo();
  expect(world.state()).toEqual(before);
});

test("turns are undone one by one, and redone in the opposite order", async () => {
  await using world = project({ files: { n: "0" } });
  const agent = await world.agent();
  for (const n of [1, 2, 3]) expect(await agent.turn(`printf ${n} > n`)).toEqual(only("n"));
  await agent.turn("true");
  for (const n of ["2", "1", "0"]) expect([(await agent.undo()).turn - 2, world.read("n")]).toEqual([Number(n), n]);
  await expect(agent.undo()).rejects.toThrow("nothing to undo");
  for (const n of ["1", "2", "3"])
    expect([(await agent.undo({ redo: true })).files, world.read("n")]).toEqual([["n"], n]);
  await expect(agent.undo({ redo: true })).rejects.toThrow("nothing to redo");
});

test("a file that was changed since is refused by name, for redo too, and the others can be undone without it", async () => {
  await using world = project({ files: { a: "a", b: "b" } });
  const agent = await world.agent();
  await agent.turn("echo agent | tee a b");
  world.write({ b: "user" });
  await expect(agent.undo()).rejects.toThrow("since: b.");
  await expect(agent.undo({ files: ["a", "c"] })).rejects.toThrow("did not change c");
  expect(world.read("a")).toBe("agent\n");
  expect((await agent.undo({ files: ["a"] })).files).toEqual(["a"]);
  world.write({ a: "user" });
  await expect(agent.undo({ redo: true })).rejects.toThrow("since: a.");
  expect([world.read("a"), world.read("b")]).toEqual(["user", "user"]);
});

test("an undo that changes nothing uses up no turn", async () => {
  await using world = project({ files: { a: "a", b: "b" } });
  const agent = await world.agent();
  await agent.turn("echo 1 > a");
  await agent.turn("echo 2 > b");
  world.write({ b: "b" });
  for (const _ of [1, 2]) expect(await agent.undo()).toMatchObject({ turn: 3, files: [] });
  expect(await agent.undo({ turn: 2 })).toMatchObject({ turn: 2, files: ["a"] });
});

test("what the user wrote between two of the agent's edits stays, even if the agent then deleted the file", async () => {
  await using world = project({ files: { "src/a": lines() } });
  const agent = await world.agent();
  await agent.run("sed -i 's/line 18/agent/' src/a");
  await agent.write("src/a", lines([17, "tool"], [18, "agent"]));
  world.write({ "src/a": lines([1, "user"], [17, "tool"], [18, "agent"]), "src/new": "user" });
  await agent.run("rm -rf src");
  expect(await agent.endTurn()).toEqual(only("src/a", "src/new"));
  await agent.undo();
  expect([world.read("src/a"), world.read("src/new")]).toEqual([lines([1, "user"]), "user"]);
});

test("an undo that cannot be finished changes nothing", async () => {
  await using world = project({ files: { a: "a", "m/b": "b", "z/c": "c" } });
  const agent = await world.agent();
  await agent.turn("echo x > a; echo new > n; rm -r m z");
  world.write({ z: "a file where the folder was" });
  const before = world.state();
  await expect(agent.undo()).rejects.toThrow(/Nothing was changed.*z\/c: z is in the way/);
  expect(world.state()).toEqual(before);
});

test("a file that is open for writing is recorded at each turn, and undo refuses it until it is closed", async () => {
  await using world = project({ files: { log: "0\n" } });
  const agent = await world.agent();
  world.shell("mkdir -p ~/.cache; mkfifo ~/.cache/lines");
  await agent.run("exec 3>>log; echo 1 >&3; cat ~/.cache/lines >&3 2>/dev/null & echo $! > ~/.cache/pid");
  expect(await agent.endTurn()).toEqual(only("log"));
  await expect(agent.undo()).rejects.toThrow("open for writing: log");
  await agent.startTurn();
  world.shell("echo 2 > ~/.cache/lines");
  await eventually(() => !agent.workspace.journal.isOpen("log"));
  expect(await agent.endTurn()).toEqual(only("log"));
  for (const content of ["0\n1\n", "0\n"])
    expect([(await agent.undo()).files, world.read("log")]).toEqual([["log"], content]);
});

test("comparison restores a deletion, and takes other changes back only when they are named", async () => {
  await using world = project({ files: { a: "a", b: "b", earlier: "0" } }, { watcher: false });
  const agent = await world.agent();
  await agent.write("earlier");
  await agent.endTurn();
  await agent.startTurn();
  await agent.run("read -r _; rm a; echo 1 > b", () => world.write({ mine: "user" }));
  expect(await agent.endTurn()).toEqual({ changed: ["a", "b", "mine"], unattributed: [], inferred: true });
  expect(await agent.undo()).toEqual({ turn: 2, files: ["a"], left: ["b", "mine"], lost: [] });
  expect((await agent.undo({ files: ["b"] })).files).toEqual(["b"]);
  expect((await agent.undo()).turn).toBe(1);
  expect(["a", "b", "mine", "earlier"].map(world.read)).toEqual(["a", "b", "user", "0"]);
});

test("comparison names a file that was too large to keep", async () => {
  await using world = project({ files: { a: "a" } }, { watcher: false });
  world.shell("truncate -s 5G huge");
  const agent = await world.agent();
  await agent.turn("rm a huge");
  expect(await agent.undo()).toMatchObject({ files: ["a"], lost: ["huge"] });
});

test("a write is refused if what it replaces cannot be kept", async () => {
  await using world = project({ files: { a: "a" } });
  const agent = await world.agent();
  rmSync(world.home.content, { recursive: true });
  expect((await agent.run("rm a")).note).toContain("a could not be kept for undo");
  expect(await agent.write("a")).toContain("a could not be kept for undo");
  expect(world.read("a")).toBe("a");
});

test("kept content stops at its cap, and what nothing needs makes room", async () => {
  await using world = project();
  const { tree, agent } = (await world.agent()).workspace.journal;
  const kept = new Kept(world.home.content, tree.store, 10);
  const keep = async (text) => {
    using _ = kept.protect();
    tree.store.journal.pin(agent, [`100644 ${await kept.put(Buffer.from(text))}`]);
  };
  await keep("123456");
  await expect(keep("abcdef")).rejects.toThrow("bytes of content kept");
  tree.store.journal.unpin(agent);
  await keep("abcdef");
  expect(readdirSync(world.home.content)).toHaveLength(1);
});
