import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { forgetAgent, hasUnmergedWork } from "../../registry/worktrees/workspace.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { contents, lines, site } from "./site.ts";

test("a worktree starts from the user's current files, with a clean status", async () => {
  using world = site({ files: { staged: "0", edited: "0", deleted: "0", "pkg/a": "0", swapped: "0" } });
  world.shell(`echo 1 > staged; git add staged; echo 1 > edited; rm deleted swapped; mkdir swapped; echo 1 > swapped/in
    echo 1 > key; chmod 600 key; ln -s key link`);
  const state = world.gitState();
  const agent = await world.inWorktree({ folder: "pkg" });
  expect(agent.open().cwd).toBe(join(agent.root, "pkg"));
  expect(contents(agent.root)).toEqual(world.contents());
  expect(agent.shell("git status --short")).toBe("");
  expect(await agent.diff()).toBe("");
  await agent.turn("echo 2 > edited");
  expect(agent.shell("git status --short")).toBe(" M edited");
  expect(world.gitState()).toBe(state);
});

test("filters, line endings, submodules, sparse and large files reach a worktree as they are, and its branch as git stores them", async () => {
  using world = site({ files: { "out/far": "far", "in/near": "near" } });
  world.shell(`git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
    printf '*.rot filter=rot\\n*.txt text eol=crlf\\n' > .gitattributes; echo abc > x.rot; printf 'a\\r\\n' > x.txt; truncate -s 33M big
    git init -q in/sub; echo s > in/sub/s; git -C in/sub add s; git -C in/sub commit -qm s
    git add -A; git commit -qm More; git sparse-checkout set in`);
  const agent = await world.inWorktree();
  const sums = "cksum x.rot x.txt big in/sub/s; ls";
  expect(agent.shell(sums)).toBe(world.shell(sums));
  expect(agent.shell("git status --short; git rev-parse HEAD")).toBe(world.git("rev-parse", "HEAD"));
  await agent.turn("echo def >> x.rot; printf 'b\\r\\n' >> x.txt");
  const branch = await agent.dispose();
  expect(world.git("diff", "--name-only", "main", branch)).toBe("x.rot\nx.txt");
  expect(world.git("show", `${branch}:x.rot`, `${branch}:x.txt`)).toBe("nop\nqrs\na\nb");
});

test("a worktree works on an unborn branch", async () => {
  using world = site({ git: false, files: { a: "0" } });
  world.git("init", "-q");
  const agent = await world.inWorktree();
  await agent.turn("echo 1 >> a");
  expect(await agent.merge()).toEqual(["a"]);
  expect(world.read("a")).toBe("01\n");
});

test("copied files and set-up output are not the agent's work, and the set-up runs once", async () => {
  using world = site({ files: { ".gitignore": ".env*\ncache/\nplan.md\n", lock: "0\n" } });
  world.write({ ".env": "KEY=1", "app/.env.local": "KEY=2", "cache/x": "x" });
  const steps = { copy: [".env*"], setup: "cat .env app/.env.local >> made; echo 1 >> lock" };
  const agent = await world.inWorktree(steps);
  await agent.prepare(steps);
  expect(agent.shell("cat made; ls -d cache 2>&- || true")).toBe("KEY=1KEY=2");
  await agent.turn({ ".env": "KEY=3", "plan.md": "plan", work: "w" }, "cp .env .env.copy");
  expect(await agent.diff()).not.toMatch(/KEY|lock/);
  expect(world.git("diff", "--name-only", "main", await agent.dispose())).toBe("plan.md\nwork");
});

test("a failed set-up is refused with its last output, and can be tried again", async () => {
  using world = site();
  const agent = world.agent({ worktree: true });
  await agent.open().create();
  await expect(agent.prepare({ setup: "seq 9999; echo broken >&2; exit 3" })).rejects.toThrow(/code 3.*9999\nbroken$/s);
  await agent.prepare({ setup: "mkdir -p cache/x; chmod 555 cache; sleep 600 & echo $! > pid" });
  expect(isAlive(Number(agent.shell("cat pid")))).toBe(false);
  expect(await agent.dispose()).toBeUndefined();
  expect(world.leftovers()).toEqual([]);
});

test("the signal ends a set-up and its children", async () => {
  using world = site();
  const agent = world.agent({ worktree: true });
  await agent.open().create();
  const stop = new AbortController();
  const preparing = agent.prepare({ setup: "sleep 600 & echo $! > pid; wait" }, stop.signal).catch((error) => error);
  const file = join(agent.root, "pid");
  const pid = await eventually(() => existsSync(file) && Number(readFileSync(file, "utf8")));
  stop.abort();
  expect((await preparing).name).toBe("AbortError");
  expect(isAlive(pid)).toBe(false);
});

test("merge joins the agent's lines with the user's, uncommitted, again after further turns", async () => {
  using world = site({ files: { a: lines(), gone: "x", run: "x" } });
  const agent = await world.inWorktree();
  await agent.turn({ a: lines([1, "agent"]) }, "rm gone; chmod +x run; echo n > new; git add -A; git commit -qm Mine");
  world.write({ a: lines([10, "user"]), run: "edited" });
  const state = world.gitState();
  expect(await agent.merge()).toEqual(["a", "gone", "new", "run"]);
  expect(world.contents().run).toBe("100755 edited");
  expect([await agent.merge(), await agent.diff()]).toEqual([[], ""]);
  world.write({ a: lines([1, "reworded"], [10, "user"]) });
  await agent.turn({ a: lines([1, "agent"], [18, "later"]) });
  expect(await agent.merge()).toEqual(["a"]);
  expect(world.read("a")).toBe(lines([1, "reworded"], [10, "user"], [18, "later"]));
  expect(await agent.dispose()).toBeUndefined();
  expect(world.gitState()).toBe(state);
  expect(world.leftovers()).toEqual([]);
});

test("a conflict names its files and changes nothing, until the agent settles it", async () => {
  using world = site({ files: { text: lines(), binary: "\0a", deleted: "0", fine: "0" } });
  const agent = await world.inWorktree();
  await agent.turn({ text: lines([1, "agent"]), binary: "\0b", deleted: "1", fine: "1", local: "agent" });
  world.write({ text: lines([1, "user"]), binary: "\0c", local: "ignored", ".git/info/exclude": "local" });
  world.shell("rm deleted");
  const before = world.contents();
  await expect(agent.merge()).rejects.toThrow("conflict in: binary, deleted, local, text.");
  expect(world.contents()).toEqual(before);
  await agent.turn({ text: lines([1, "user"]), binary: "\0a" }, "rm deleted local");
  expect(await agent.merge()).toEqual(["fine"]);
});

test("merge keeps ignored files in a folder that the agent replaced, and never writes through a symlink", async () => {
  using world = site({ files: { ".gitignore": "*.log", "d/a": "0", "e/a": "0" } });
  const [replacer, adder] = [await world.inWorktree(), await world.inWorktree()];
  await replacer.turn("rm -r d; echo file > d");
  await adder.turn({ "e/new": "1" });
  world.shell("echo mine > d/x.log; mv e ../outside; ln -s ../outside e");
  const before = world.contents();
  await expect(replacer.merge()).rejects.toThrow("d/x.log is in the way");
  await expect(adder.merge()).rejects.toThrow("e/new");
  expect(world.contents()).toEqual(before);
  expect(world.exists("../outside/new")).toBe(false);
});

test("merge refuses on a branch with other code, but not after a commit or on a new branch at the same commit", async () => {
  using world = site();
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  world.shell("git switch -qc other; git commit -q --allow-empty -m Other");
  await expect(agent.merge()).rejects.toThrow(/branch main.*branch other.*: a\./);
  expect(world.exists("a")).toBe(false);
  world.shell("git switch -q main; git commit -q --allow-empty -m On; git switch -qc feature");
  expect(await agent.merge()).toEqual(["a"]);
  world.shell("git add a; git commit -qm Feature");
  await agent.turn({ b: "1" });
  expect(await agent.merge()).toEqual(["b"]);
});

test("several worktrees are made and merged at once", async () => {
  using world = site({ files: { a: lines() } });
  const changes = [0, 4, 8, 12, 16].map((index) => [index, "changed"]);
  const agents = await Promise.all(changes.map(() => world.inWorktree()));
  await Promise.all(agents.map((agent, index) => agent.turn({ a: lines(changes[index]) })));
  await Promise.all(agents.map((agent) => agent.merge()));
  expect(world.read("a")).toBe(lines(...changes));
  await Promise.all(agents.map((agent) => agent.dispose()));
  expect(world.leftovers()).toEqual([]);
});

test.each([
  "prepare merge-first merge-second",
  "prepare merge-second merge-first",
  "prepare remove-first merge-second",
  "merge-first prepare merge-second",
  "merge-first remove-first prepare merge-second",
  "remove-first prepare merge-second",
])("an agent builds on the one it comes after: %s", async (order) => {
  using world = site({ files: { a: lines() } });
  const [first, second] = [await world.inWorktree(), world.agent({ worktree: true })];
  await second.open().create();
  await first.turn({ a: lines([1, "first"]), b: "b" });
  const steps = {
    async prepare() {
      await second.prepare({ after: [first] });
      expect(second.shell("git status --short; cat b")).toBe("b");
      await second.turn("sed -i s/first/second/ a");
      expect((await second.diff()).match(/^[+-]\w+$/gm)).toEqual(["-first", "+second"]);
    },
    "merge-first": first.merge,
    "merge-second": second.merge,
    "remove-first": first.dispose,
  };
  for (const step of order.split(" ")) await steps[step]();
  expect([world.read("a"), world.read("b")]).toEqual([lines([1, "second"]), "b"]);
  const kept = order.match(/^(prepare )?remove-first/) ? expect.stringContaining("deleg8/") : undefined;
  expect([await first.dispose(), await second.dispose()]).toEqual([kept, undefined]);
  expect(world.leftovers()).toEqual([]);
});

test("an agent gets the code of one that worked in the user's tree, and is told of a conflict between two", async () => {
  using world = site({ files: { a: "0" } });
  const [shared, later, torn] = [world.agent(), world.agent({ worktree: true }), world.agent({ worktree: true })];
  const rivals = [await world.inWorktree(), await world.inWorktree()];
  for (const agent of [later, torn]) await agent.open().create();
  await shared.turn({ b: "shared" });
  await later.prepare({ after: [shared] });
  expect([later.shell("cat b"), await later.diff(), await later.merge()]).toEqual(["shared", "", []]);
  for (const [index, rival] of rivals.entries()) await rival.turn({ a: `rival ${index}` });
  expect(await torn.prepare({ after: rivals })).toContain("conflict in: a.");
});

test("dispose keeps unmerged work on a branch, with no git identity, whatever the agent's name", async () => {
  using world = site({ files: { a: "0" } });
  rmSync(join(world.env.HOME, ".gitconfig"));
  world.shell("git config user.useConfigOnly true; echo dirty > b");
  const agent = await world.inWorktree({ name: "../my agent?.lock" });
  await agent.turn("echo 1 > a; truncate -s 33M big; touch $(git rev-parse --git-path index.lock); rm .git");
  const branch = await agent.dispose();
  expect(world.git("diff", "--name-only", `${branch}~`, branch)).toBe("a\nbig");
  expect(await agent.dispose()).toBe(branch);
  expect(world.leftovers()).toEqual([]);
});

test("undo in a worktree takes the work out of the merge", async () => {
  using world = site();
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  await agent.turn("echo 2 > b");
  expect(await agent.undo()).toEqual(["b"]);
  expect(await agent.merge()).toEqual(["a"]);
});

test("undo takes merged work out of the user's files too, and leaves nothing to keep", async () => {
  using world = site();
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  await agent.merge();
  await agent.turn({ b: "2" });
  expect([await agent.undo(), world.exists("a")]).toEqual([["b"], true]);
  expect([await agent.undo(), world.exists("a")]).toEqual([["a"], false]);
  expect(await agent.dispose()).toBeUndefined();
});

test("a create that fails half way leaves nothing behind", async () => {
  using world = site({ files: { ".gitattributes": "*.x filter=broken" } });
  world.shell("git config filter.broken.clean false; git config filter.broken.required true; echo 1 > a.x");
  const agent = world.agent({ worktree: true });
  await expect(agent.open().create()).rejects.toThrow("broken");
  expect(world.leftovers()).toEqual([]);
  expect(await agent.dispose()).toBeUndefined();
});

test("an agent can be removed after its worktree or the whole project was deleted", async () => {
  using world = site();
  const agents = [await world.inWorktree(), await world.inWorktree(), world.agent()];
  for (const agent of agents) await agent.turn({ a: "1" });
  rmSync(agents[0].root, { recursive: true });
  await expect(agents[0].diff()).rejects.toThrow("is gone");
  await agents[0].dispose();
  world.shell("rm -rf .git");
  await agents[2].dispose();
  await expect(agents[1].dispose()).rejects.toThrow("git");
  expect(agents[1].shell("cat a")).toBe("1");
});

test("work inside a submodule is merged, and on a branch it stays a submodule", async () => {
  using world = site();
  world.shell(
    "git init -q sub; echo 0 > sub/f; git -C sub add f; git -C sub commit -qm f; git add sub; git commit -qm Sub",
  );
  const agent = await world.inWorktree();
  await agent.turn("echo 1 > sub/f");
  expect(await agent.merge()).toEqual(["sub/f"]);
  await agent.turn("echo 2 > sub/f");
  const state = world.shell("git status --short; git -C sub rev-parse HEAD");
  expect(await agent.commit("fix")).toEqual(["sub/f"]);
  await agent.turn("echo 3 > sub/f");
  for (const [branch, text] of [
    ["fix", "2"],
    [await agent.dispose(), "3"],
  ]) {
    expect(world.git("ls-tree", branch, "sub")).toBe(
      `160000 commit ${world.git("-C", "sub", "rev-parse", branch)}\tsub`,
    );
    expect(world.git("-C", "sub", "show", `${branch}:f`)).toBe(text);
  }
  expect(world.shell("git status --short; git -C sub rev-parse HEAD")).toBe(state);
});

test("a file that the agent stops tracking is not deleted by merge", async () => {
  using world = site({ files: { local: "mine" } });
  const agent = await world.inWorktree();
  await agent.turn("git rm -q --cached local; echo local > .gitignore");
  expect(await agent.merge()).toEqual([".gitignore"]);
});

test("work is kept on a branch also beside a branch named deleg8", async () => {
  using world = site();
  world.git("branch", "deleg8");
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  expect(world.git("show", `${await agent.dispose()}:a`)).toBe("1");
});

test("what the user edits in a worktree by hand is its work too", async () => {
  using world = site({ files: { a: "0", b: "0" } });
  const agent = await world.inWorktree();
  agent.shell("echo 1 > a; rm b; echo 2 > c");
  expect(await agent.diff()).toContain("+2");
  expect(await agent.merge()).toEqual(["a", "b", "c"]);
});

test("large files merge, and undo brings back the one that was replaced", async () => {
  using world = site();
  world.shell("truncate -s 70M old; git add old; git commit -qm Old");
  const agent = await world.inWorktree();
  await agent.turn("echo more >> old; truncate -s 40M new");
  const before = world.shell("cksum *");
  expect(await agent.diff()).toContain("too large");
  expect(await agent.merge()).toEqual(["new", "old"]);
  expect(world.shell("cksum *")).toBe(agent.shell("cksum *"));
  await agent.dispose();
  await agent.undo();
  expect(world.shell("cksum *")).toBe(before);
});

test("undo of merged work leaves the user's later lines, and changes nothing if they are the same lines", async () => {
  using world = site({ files: { a: lines() } });
  const agent = await world.inWorktree();
  await agent.turn({ a: lines([1, "agent"]), b: "b" });
  await agent.merge();
  world.write({ a: lines([1, "reworded"]) });
  await expect(agent.undo()).rejects.toThrow("changed in your files: a.");
  expect([agent.read("b"), world.read("b")]).toEqual(["b", "b"]);
  world.write({ a: lines([1, "agent"], [10, "user"]) });
  expect(await agent.undo({ files: ["a"] })).toEqual(["a"]);
  expect([world.read("a"), agent.read("a"), world.read("b")]).toEqual([lines([10, "user"]), lines(), "b"]);
  await agent.undo({ redo: true });
  expect([world.read("a"), await agent.diff()]).toEqual([lines([1, "agent"], [10, "user"]), ""]);
});

test("after removal, undo passes over work that was never merged", async () => {
  using world = site();
  const agent = await world.inWorktree();
  await agent.turn({ a: "1" });
  await agent.merge();
  await agent.turn({ a: "2", b: "2" });
  const branch = await agent.dispose();
  expect([await agent.undo(), world.exists("a")]).toEqual([["a"], false]);
  await expect(agent.undo()).rejects.toThrow(branch);
});

test("a worktree and its unmerged work survive a rename of the project's folder", async () => {
  using world = site({ files: { a: lines() } });
  const agent = await world.inWorktree();
  await agent.turn({ a: lines([1, "agent"]) });
  const root = `${world.project} moved`;
  renameSync(world.project, root);
  Object.assign(agent.settings, { project: { root, git: true }, cwd: root });
  await agent.prepare();
  expect(agent.shell("git status --short; git log --format=%s")).toBe(" M a\nStart");
  expect(await agent.merge()).toEqual(["a"]);
  expect(contents(root)).toEqual(contents(agent.root));
});

test("a worktree outlives a rewrite of the user's history and git's clean-up", async () => {
  using world = site({ files: { a: lines() } });
  const agent = await world.inWorktree();
  agent.shell("sed -i 's/line 1$/agent/' a");
  world.write({ a: lines([10, "user"]) });
  world.shell("git commit -qa --amend -m Again; git reflog expire --expire=now --all; git gc -q --prune=now");
  await agent.merge();
  expect(world.read("a")).toBe(lines([1, "agent"], [10, "user"]));
});

test("all content is given back once the agents are forgotten, but not before a waiting one has its code", async () => {
  using world = site();
  world.write({ uncommitted: "mine" });
  const [first, second] = [await world.inWorktree(), world.agent({ worktree: true })];
  await second.open().create();
  await first.turn({ a: "1" });
  const forget = async (agent) => {
    await agent.dispose();
    forgetAgent(world.store, agent.settings.key);
    await world.agent().open().tree.kept.sweep();
  };
  await forget(first);
  await second.prepare({ after: [first] });
  expect(await second.merge()).toEqual(["a"]);
  await forget(second);
  expect([readdirSync(world.home.content), world.store.worktrees.lastMerged()]).toEqual([[], 0]);
});

test("a repository with SHA-256 ids has worktrees too", async () => {
  using world = site({ git: false, files: { a: lines() } });
  world.shell("git init -q --object-format=sha256; git add a; git commit -qm Start");
  const agent = await world.inWorktree();
  await agent.turn({ a: lines([1, "agent"]) });
  world.write({ a: lines([10, "user"]) });
  expect([agent.shell("git status --short"), await agent.commit("fix"), await agent.merge()]).toEqual([
    " M a",
    ["a"],
    ["a"],
  ]);
});

test("the store alone tells whether work is neither merged, committed nor undone", async () => {
  using world = site();
  const agent = await world.inWorktree();
  const seen = [];
  const write = (text) => () => agent.turn({ a: text });
  const handOver = () => world.inWorktree({ after: [agent] });
  for (const step of [
    write("1"),
    handOver,
    agent.undo,
    write("2"),
    () => agent.commit("fix"),
    write("3"),
    agent.merge,
  ]) {
    await step();
    seen.push(hasUnmergedWork(world.store, agent.settings.key));
  }
  expect(seen).toEqual([true, true, false, true, false, true, false]);
});

test("a worktree that is like another stays empty until it starts, and then has the files as they were at spawn", async () => {
  using world = site({ files: { edited: "0", "gone/a": "0", draft: "0", swapped: "0" } });
  world.write({ draft: "uncommitted" });
  const [first, later, never] = [1, 2, 3].map(() => world.agent({ worktree: true }));
  for (const agent of [first, later, never]) await agent.open().create(first.settings.key);
  const atSpawn = world.contents();
  await first.dispose();
  world.shell(
    "echo 1 > edited; echo 1 > draft; rm -r gone swapped; mkdir swapped; touch new swapped/in; git add -A; git commit -qm On",
  );
  await world.agent().open().tree.kept.sweep();
  expect([await later.diff(), contents(later.root)]).toEqual(["", {}]);
  await later.prepare();
  expect([contents(later.root), later.shell("git status --short"), await later.diff()]).toEqual([atSpawn, "", ""]);
  await later.turn({ work: "1" });
  expect([await later.merge(), await later.dispose(), await never.dispose()]).toEqual([["work"], undefined, undefined]);
  expect(world.leftovers()).toEqual([]);
});

test("large uncommitted files all arrive, and past the limit the largest are named and nothing is left", async () => {
  using world = site();
  world.shell("truncate -s 260M data; echo small > notes");
  const agent = await world.inWorktree();
  expect(agent.shell(`cmp data ${world.project}/data; cat notes; git status --short`)).toBe("small");
  world.shell("truncate -s 800M more");
  const refusal = /up to 1 GB .* largest are more, data, notes\. .*\.gitignore/;
  await expect(agent.sync()).rejects.toThrow(refusal);
  await agent.dispose();
  await expect(world.inWorktree()).rejects.toThrow(refusal);
  expect(world.leftovers()).toEqual([]);
});

test("git knows a new worktree's files as unchanged without reading them, and sees a later change", async () => {
  const files = Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`d/${index}`, "0"]));
  // Letter case plays no part here, and on the disk that ignores it so many files take a minute.
  using world = site({ files, ignoreCase: false });
  const agent = await world.inWorktree();
  // Those that were written last are too fresh to be known.
  const [known] = agent.shell("git ls-files --debug").matchAll(/^(d\/\d+)\n {2}ctime: [1-9]/gm);
  expect(agent.shell(`git diff-files --name-only ${known[1]}`)).toBe("");
  await agent.turn({ [known[1]]: "1" });
  expect(agent.shell("git status --short")).toBe(` M ${known[1]}`);
});
