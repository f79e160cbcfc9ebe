import { describe, expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { land } from "./land.ts";
import { lines, site } from "./site.ts";

describe.each([true, false])("with worktree: %p", (worktree) => {
  const open = (world) => (worktree ? world.inWorktree() : world.agent());

  test("a branch gets the agent's work alone, under the user's name, and later turns on top", async () => {
    using world = site({ files: { a: lines(), gone: "x", ".gitignore": ".env\n" } });
    world.write({ a: lines([10, "user"]), draft: "user" });
    const agent = await open(world);
    await agent.turn("sed -i 's/line 1$/one/' a; rm gone; echo 1 > run; chmod 775 run", { ".env": "KEY=1" });
    const state = () => [world.contents(), world.shell("cksum .git/index; git rev-parse HEAD")];
    const before = state();
    expect(await agent.commit("fix/login", "Fix the löǵin\n\nAnd why.")).toEqual(["a", "gone", "run"]);
    expect(state()).toEqual(before);
    expect(world.git("log", "--format=%an %ce %B", "main..fix/login")).toBe(
      "test test@example.invalid Fix the löǵin\n\nAnd why.",
    );
    expect(world.git("ls-tree", "--format=%(objectmode) %(path)", "fix/login")).toBe(
      "100644 .gitignore\n100644 a\n100755 run",
    );
    expect(await agent.commit("fix/login")).toEqual([]);
    await agent.turn("sed -i s/one/two/ a");
    expect(await agent.commit("fix/login")).toEqual(["a"]);
    expect(`${world.git("show", "fix/login:a")}\n`).toBe(lines([1, "two"]));
    world.git("branch", "-D", "fix/login");
    expect(await agent.commit("fix/login")).toEqual(["a", "gone", "run"]);
  });

  test("what is undone leaves the branch at the next commit, and comes back after a redo", async () => {
    using world = site({ files: { a: lines() } });
    const agent = await open(world);
    await agent.turn({ a: lines([1, "one"]), wrong: "1" });
    await agent.commit("fix");
    await agent.undo({ files: ["wrong"] });
    await agent.turn({ right: "2" });
    const names = () => world.git("ls-tree", "--name-only", "fix");
    expect([await agent.commit("fix"), names(), await agent.commit("fix")]).toEqual([
      ["right", "wrong"],
      "a\nright",
      [],
    ]);
    await agent.undo({ redo: true });
    expect([await agent.commit("fix"), names()]).toEqual([["wrong"], "a\nright\nwrong"]);
    await agent.undo({ turn: 1 });
    expect([await agent.commit("fix"), world.git("diff", "--name-only", "main", "fix")]).toEqual([
      ["a", "wrong"],
      "right",
    ]);
  });

  test("an ignored file is named and left out, and follows once git no longer ignores it", async () => {
    using world = site({ files: { ".gitignore": "types\n" } });
    const agent = await open(world);
    await agent.turn({ "src/types/a": "1", b: "2" });
    expect(await land(agent.open(), "fix")).toMatchObject({
      files: ["b"],
      left: ["src/types/a"],
    });
    await agent.turn({ ".gitignore": "/types\n" });
    expect(await agent.commit("fix")).toEqual([".gitignore", "src/types/a"]);
  });

  test("work that depends on the user's uncommitted edits is refused by name", async () => {
    using world = site({ files: { a: lines() } });
    world.write({ a: lines([1, "user"]), draft: "user\n" });
    const agent = await open(world);
    await agent.turn("sed -i s/user/agent/ a; echo agent >> draft; echo 1 > fine");
    await expect(agent.commit("fix")).rejects.toThrow("in: a, draft.");
    expect(world.git("branch", "--list", "fix")).toBe("");
  });
});

test("with no watcher, what changed in the checkout while a command ran is named and not committed", async () => {
  using world = site();
  const agent = world.agent({ alone: false });
  await agent.turn({ certain: "1" }, "echo 1 > saved");
  await expect(agent.commit("fix")).rejects.toThrow("may not be the agent's: saved.");
  await agent.undo({ files: ["saved"] });
  expect(await agent.commit("fix")).toEqual(["certain"]);
});

test("a branch that is checked out, a bad name and a missing identity are refused", async () => {
  using world = site();
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  await expect(agent.commit("main")).rejects.toThrow("is checked out");
  for (const name of ["a..b", "-f", "HEAD", "", "a b"])
    await expect(agent.commit(name)).rejects.toThrow("does not accept");
  rmSync(join(world.env.HOME, ".gitconfig"));
  world.git("config", "user.useConfigOnly", "true");
  await expect(agent.commit("fix")).rejects.toThrow("user.name");
});

test("merged work can still go to a branch, also after a sync, and removal then names that branch", async () => {
  using world = site();
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  await agent.merge();
  await agent.sync();
  await agent.turn({ b: "2" });
  expect([await agent.commit("fix"), await agent.dispose()]).toEqual([["a", "b"], "fix"]);
});

test("an agent can add, move, commit and fetch in its worktree, and none of it reaches the user's repository", async () => {
  using world = site({ files: { a: "0" } });
  world.shell(`git tag v1; git clone -q . ../origin; git remote add origin "$PWD/../origin"; git -C ../origin commit -qm Newer --allow-empty
    printf '#!/bin/sh\\ntouch "%s/hooked"' "$PWD" > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`);
  const agent = await world.inWorktree();
  const state = () => world.shell("ls; find .git -type f | sort | xargs cksum");
  const before = state();
  await agent.turn(
    "git mv a b; git switch -qc mine; git commit -qm Mine; git fetch -q; echo 1 > c; git add c; git stash -q",
  );
  expect(
    agent.shell("git log -1 --format=%s origin/main; git describe --tags --abbrev=0; git fsck --no-dangling"),
  ).toBe("Newer\nv1");
  expect(state()).toBe(before);
  expect(await agent.merge()).toEqual(["a", "b"]);
});

test("new files are not dropped for their own or their folder's permissions", async () => {
  using world = site();
  const agent = await world.inWorktree();
  agent.shell(
    "for mode in 000 300 600 555 2770; do mkdir d$mode; echo 1 > d$mode/f; chmod $mode d$mode; done; echo 1 > f; chmod 200 f",
  );
  const files = ["d000/f", "d2770/f", "d300/f", "d555/f", "d600/f", "f"];
  expect(await agent.commit("fix")).toEqual(files);
  expect(await agent.merge()).toEqual(files);
  await agent.dispose();
});

test.each(["echo junk > index", "rm -r HEAD refs objects", "rm -r $PWD"])(
  "work outlives damage to its git folder: %s",
  async (damage) => {
    using world = site({ files: { a: "0\n", ".gitignore": "*.log\n" } });
    const agent = await world.inWorktree();
    agent.shell(`echo 1 > a; touch x.log; cd "$(git rev-parse --git-dir)"; ${damage}`);
    expect(await agent.diff()).toContain("-0\n+1");
    expect([agent.shell("git status --short"), await agent.merge()]).toEqual([" M a", ["a"]]);
  },
);

test.each([
  ["a linked worktree", "git -C origin worktree add -q ../project"],
  ["a submodule", "git init -q; git -c protocol.file.allow=always submodule -q add ./origin project"],
  [
    "a shallow, partial and sparse clone",
    "git clone -q --depth 1 --filter=blob:none --sparse file://$PWD/origin project; rm -rf origin",
  ],
])("the checkout may be %s", async (_, script) => {
  using world = site({ files: { a: lines(), "far/b": "b" } });
  world.shell("git commit -qm Second --allow-empty; git config uploadpack.allowFilter true");
  world.shell(`mv project origin; ${script}`, world.root);
  world.write({ a: lines([10, "user"]) });
  const agent = await world.inWorktree();
  await agent.turn("sed -i 's/line 1$/agent/' a");
  expect(agent.shell("git status --short; git rev-parse --show-toplevel; git log --format=%s -2")).toBe(
    ` M a\n${agent.root}\nUncommitted files\nSecond`,
  );
  expect([await agent.commit("fix"), await agent.merge()]).toEqual([["a"], ["a"]]);
  expect(world.git("diff", "--name-only", "HEAD", "fix")).toBe("a");
});

describe("removal", () => {
  test("keeps each stash, and each branch that did not lead to the files", async () => {
    using world = site({ files: { a: lines() } });
    world.git("branch", "users", world.git("commit-tree", "-m", "elsewhere", "-p", "HEAD", "HEAD^{tree}"));
    const agent = await world.inWorktree();
    await agent.turn("git switch -qc früh; echo 1 > first; git add .; git commit -qm first; git switch -q --detach @~");
    await agent.turn("sed -i 's/line 1$/one/' a; git stash -q; echo 2 > second; git stash -qu");
    // As after a removal that was cut: the commits are in the user's repository, and no branch holds them.
    world.git("fetch", "-q", `${agent.root}.git`, "refs/stash", "früh");
    const start = `deleg8/agent-${agent.settings.key}`;
    const remains = { branch: `${start}-branch-früh`, other_branches: [`${start}-stash-0`, `${start}-stash-1`] };
    expect(await agent.open().dispose()).toEqual(remains);
    expect(await agent.open().dispose()).toEqual(remains);
    expect(world.git("show", `${remains.branch}:first`)).toBe("1");
    for (const stash of remains.other_branches) world.git("stash", "apply", stash);
    expect([world.read("a"), world.read("second")]).toEqual([lines([1, "one"]), "2\n"]);
    expect(world.leftovers()).toEqual([]);
  });

  test("keeps no branch whose work was merged, also after a sync", async () => {
    using world = site({ files: { a: lines() } });
    const agent = await world.inWorktree();
    await agent.turn("git switch -qc fix; echo 1 > first; git add .; git commit -qm first");
    world.write({ a: lines([10, "user"]) });
    await agent.sync();
    await agent.turn("git switch -qc more; git add .; git commit -qm second; git stash -q");
    await agent.merge();
    expect(await agent.open().dispose()).toEqual({});
  });

  test("keeps the ignored files that commands wrote, but for those in a tool's own folder", async () => {
    using world = site({ files: { ".gitignore": "data/\n.next/\n.env*\nvendor/\n" } });
    world.write({ ".env": "A=1\n", ".env.test": "B=1\n", "vendor/lib": "3\n" });
    const agent = await world.inWorktree({ copy: [".env*"] });
    await agent.turn(
      "mkdir data .next; echo 1 > data/runs.csv; echo 2 > .next/app.js; echo C=1 >> .env; chmod a-w data",
    );
    expect(await land(agent.open())).toEqual({ files: [], left: [".env", "data/runs.csv"] });
    const { branch, ignored_files } = await agent.open().dispose();
    expect(branch).toBeUndefined();
    expect(world.shell("grep -r '' . | sort", ignored_files)).toBe("./.env:A=1\n./.env:C=1\n./data/runs.csv:1");
  });

  test("delivers what a file tool wrote in a folder named like build output, and names and keeps what a command did", async () => {
    using world = site({ files: { ".gitignore": "build\nout\n" } });
    const agent = await world.inWorktree();
    await agent.turn({ "src/commands/build/index.js": "1" }, "mkdir out; echo 2 > out/model.ckpt");
    expect(await land(agent.open())).toEqual({ files: ["src/commands/build/index.js"], left: ["out/model.ckpt"] });
    expect(world.shell("grep -r '' .", (await agent.open().dispose()).ignored_files)).toBe("./out/model.ckpt:2");
  });

  test("keeps an ignored file that the user's branch did not take", async () => {
    using world = site({ files: { ".gitignore": "*.local.md\n" } });
    const agent = await world.inWorktree();
    await agent.turn({ "plan.local.md": "plan", a: "1" });
    await agent.commit("fix");
    const { branch, ignored_files } = await agent.open().dispose();
    expect([branch, world.shell("grep -r '' .", ignored_files)]).toEqual(["fix", "./plan.local.md:plan"]);
  });
});
