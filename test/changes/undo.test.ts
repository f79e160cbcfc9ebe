import { expect, test } from "bun:test";
import { lines, site, tick } from "../worktrees/site.ts";

/** Lets an agent loose on the project, undoes that, and expects every byte back. */
async function roundTrip(world, ...acts) {
  const before = world.contents();
  const agent = world.agent();
  const { changed } = await agent.turn(...acts);
  expect(world.contents()).not.toEqual(before);
  expect(await agent.undo()).toEqual(changed);
  expect(world.contents()).toEqual(before);
  return changed;
}

test("undo brings back staged, unstaged and untracked work after rm -rf, and git's own state is untouched", async () => {
  using world = site({ files: { "src/a.ts": "a", "src/deep/b.ts": "b", "keep.txt": "k" } });
  world.shell("echo s > keep.txt; git stash -q; echo 1 > src/a.ts; git add src; echo 2 >> src/a.ts; echo n > src/new");
  const state = world.gitState();
  const log = world.git("log", "--all", "--oneline");
  expect(await roundTrip(world, "rm -rf src")).toEqual(["src/a.ts", "src/deep/b.ts", "src/new"]);
  expect(world.gitState()).toBe(state);
  expect(world.git("log", "--all", "--oneline")).toBe(log);
});

test("modes, symlinks, binary files and odd names come back exactly", async () => {
  using world = site();
  world.shell(`mkdir d; cd d; echo x > run; chmod 755 run; echo k > key; chmod 600 key; ln -s nowhere link
    printf '\\0\\377\\1' > bin; : > empty
    for name in 'a b' $'new\\nline' '"q"' -rf '*' 'ü' ':(top)x' 'back\\slash' $'bad\\xff'; do echo "$name" > "./$name"; done`);
  expect(await roundTrip(world, "rm -r d")).toContain("d/ü");
  expect(await roundTrip(world, "chmod -x d/run; rm d/link; echo f > d/link; ln -sf run d/bin")).toHaveLength(3);
});

test("a file replaced by a folder, and a folder by a file or a symlink, come back", async () => {
  using world = site({ files: { file: "f", "one/a": "a", "two/b": "b", "other/b": "kept" } });
  await roundTrip(world, "rm -r file one two; mkdir -p file/x/empty; echo 1 > file/x/y; echo 2 > one; ln -s other two");
});

test("line endings and filtered files come back as they were on disk", async () => {
  using world = site();
  world.shell(`git config core.autocrlf true; git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
    mkdir d; echo '*.rot filter=rot' > .gitattributes; echo '*.id ident' >> .gitattributes; echo '$Id: mine $' > d/x.id
    printf 'a\\r\\nb\\n' > d/mixed; printf 'a\\n' > d/unix; printf 'a\\r\\n' > d/dos; echo secret > d/x.rot
    git add -A; git commit -qm More`);
  await roundTrip(world, "rm -r d");
});

test("files in submodules and nested repositories come back", async () => {
  using world = site();
  world.shell(`for r in sub nested nested/inner; do git init -q $r; echo $r > $r/f; git -C $r add f; git -C $r commit -qm f; done
    git add sub; git commit -qm Sub; echo dirty >> sub/f; echo u > sub/u; git init -q unborn; echo n > unborn/n`);
  const changed = await roundTrip(world, "rm sub/u unborn/n; echo x | tee sub/f nested/f nested/inner/f");
  expect(changed).toEqual(["nested/f", "nested/inner/f", "sub/f", "sub/u", "unborn/n"]);
  await roundTrip(world, "rm -rf nested sub");
});

test("assume-unchanged, skip-worktree and sparse checkouts hide nothing", async () => {
  using world = site({ files: { assumed: "1", skipped: "1", "in/a": "1", "out/b": "1" } });
  world.shell(`git sparse-checkout set in; git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped
    echo mine | tee assumed skipped`);
  expect(await roundTrip(world, "echo x | tee assumed skipped in/a")).toEqual(["assumed", "in/a", "skipped"]);
});

test.each([
  ["on an unborn branch", "git init -q"],
  ["in a SHA-256 repository", "git init -q --object-format=sha256; git add -A; git commit -qm Start"],
  ["outside git", ":"],
])("undo works %s", async (_, setup) => {
  using world = site({ git: false, files: { a: "a", "d/b": "b" } });
  world.shell(setup);
  expect(await roundTrip(world, { a: "tool" }, "rm -r d; echo c > c")).toEqual(["a", "c", "d/b"]);
});

test("edits of the same size within one second are seen, and undone turn by turn", async () => {
  using world = site({ files: { n: "0" } });
  const agent = world.agent();
  for (const n of [1, 2, 3]) expect((await agent.turn(`printf ${n} > n`)).changed).toEqual(["n"]);
  await agent.turn("true");
  for (const n of ["2", "1", "0"]) {
    await agent.undo();
    expect(world.read("n")).toBe(n);
  }
  await expect(agent.undo()).rejects.toThrow("nothing to undo");
});

test("an ignored file that a file tool overwrites comes back, and never enters the repository", async () => {
  using world = site({ files: { ".gitignore": ".env\n" } });
  world.shell("echo KEY=1 > .env; chmod 600 .env");
  expect(await roundTrip(world, "true", { ".env": "KEY=2" })).toEqual([".env"]);
  expect(() => world.shell("git cat-file -e $(git hash-object .env)")).toThrow();
});

test("loose ignored files that a command overwrites or deletes come back, and logs are not followed", async () => {
  using world = site({ files: { ".gitignore": ".env\n*.log\n", "src/a": "a" } });
  world.write({ ".env": "KEY=1", "src/.env": "KEY=2", "new/.env": "KEY=3", "new/b": "b" });
  const changed = await roundTrip(world, "echo x > .env; rm -r src new");
  expect(changed).toEqual([".env", "new/.env", "new/b", "src/.env", "src/a"]);
  expect(() => world.shell("git cat-file -e $(git hash-object .env)")).toThrow();
  world.write({ "test.log": "1" });
  expect((await world.agent().turn("echo 2 > test.log")).changed).toEqual([]);
});

test("a change to .gitignore makes no file look created or deleted", async () => {
  using world = site({ files: { ".gitignore": ".env\nout/\n" } });
  world.write({ ".env": "KEY=1", "out/x": "x", notes: "n" });
  expect(await roundTrip(world, "echo notes > .gitignore")).toEqual([".gitignore"]);
});

test("snapshots survive git gc", async () => {
  using world = site();
  world.write({ draft: "only here" });
  await roundTrip(world, "rm draft; git gc -q --prune=now");
});

test("undo refuses by name a file that was changed since, and changes nothing", async () => {
  using world = site({ files: { a: "a", b: "b" } });
  const agent = world.agent();
  await agent.turn({ a: "agent", b: "agent" });
  world.write({ b: "user" });
  await expect(agent.undo()).rejects.toThrow("since: b.");
  expect(world.read("a")).toBe("agent");
});

test("undo keeps what the user wrote during the turn, before the agent came to the file", async () => {
  using world = site({ files: { a: lines() } });
  const agent = world.agent();
  const turn = agent.begin();
  await turn.run("true");
  await tick();
  world.write({ a: lines([1, "user"]) });
  await turn.write({ a: lines([1, "user"], [9, "agent"]) });
  await turn.finish();
  expect(await agent.diff()).not.toContain("+user");
  await agent.undo();
  expect(world.read("a")).toBe(lines([1, "user"]));
});

test("a write that fails half way is taken back", async () => {
  using world = site({ files: { a: "a", "m/b": "b", "z/c": "c" } });
  const agent = world.agent();
  await agent.turn("echo x > a; echo new > n; rm -r m z");
  world.write({ z: "a file where the folder was" });
  const before = world.contents();
  await expect(agent.undo()).rejects.toThrow(/z\/c.*Nothing was changed/);
  expect(world.contents()).toEqual(before);
  expect(world.exists("m")).toBe(false);
});

test("a turn that a crash cut is recovered and undone", async () => {
  using world = site({ files: { "src/a": "a", b: "b", c: "c", ".gitignore": ".env" } });
  world.write({ "src/a": "uncommitted", ".env": "KEY=1" });
  const before = world.contents();
  const agent = world.agent();
  const daemon = `
    const record = workspace.beginTurn(1, () => true);
    await record.writing([process.cwd() + "/.env"]);
    await Bun.write(".env", "cut");
    await record.writing();
    await Bun.$\`rm -rf src; echo x > b\`;
    process.kill(process.pid, "SIGKILL");`;
  expect(world.inAnotherProcess(agent.settings, daemon)).toBe("SIGKILL");
  const changes = { changed: [".env", "b", "src/a"], unattributed: [] };
  expect(await agent.open().recover(1, () => true)).toEqual(changes);
  expect(await agent.open().recover(1, () => true)).toEqual(changes);
  await agent.undo();
  expect(world.contents()).toEqual(before);
});

test("what is past the limits is reported but not stored, and undo leaves it", async () => {
  using world = site({ files: { a: "a" } });
  world.shell("truncate -s 5G huge; mkdir data; for n in $(seq 10); do truncate -s 30M data/$n; done");
  const agent = world.agent();
  expect((await agent.turn("echo x > a; echo more >> huge; rm data/[1-9]; truncate -s 1 data/10")).changed).toContain(
    "huge",
  );
  expect(await agent.diff()).toContain('too large to show: "huge"');
  expect(await agent.undo()).toEqual(["a"]);
  expect(world.exists("huge") && world.exists("data/10")).toBe(true);
  expect(Number.parseInt(world.shell("du -sk .git"), 10)).toBeLessThan(1000);
});

test("undo brings back what the user wrote between a turn's commands, without the agent's lines", async () => {
  using world = site({ files: { "src/a": lines(), other: "0" } });
  const agent = world.agent();
  const turn = agent.begin();
  await turn.run("sed -i 's/line 18/agent/' src/a");
  await turn.write({ "src/a": lines([17, "tool"], [18, "agent"]) });
  await tick();
  world.write({ "src/a": lines([1, "user"], [17, "tool"], [18, "agent"]), "src/new": "user" });
  world.shell("rm other");
  // Longer than a survey stays fresh.
  await Bun.sleep(1100);
  await turn.run("rm -rf src");
  expect((await turn.finish()).changed).toEqual(["src/a", "src/new"]);
  await agent.undo();
  expect([world.read("src/a"), world.read("src/new")]).toEqual([lines([1, "user"]), "user"]);
});
