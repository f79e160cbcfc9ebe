import { afterAll, beforeAll, expect, test } from "bun:test";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hold, shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

// Worktrees as a user reaches them: through the tools, with a real backend and the real sandbox.

/** A run on a disk that ignores case stands for a Mac, which has no watcher. */
const watcher = !process.env.IGNORE_CASE;
let world;
const sh = (script) => execFileSync("bash", ["-ec", script], { cwd: world.project, env: world.env, encoding: "utf8" });
const spawn = (agent_id, options, ...steps) =>
  world.call("spawn", { agent_id, initial_prompt: world.model.script(...steps), worktree: true, ...options });
const send = (agent_id, options, ...steps) =>
  world.call("send", { agent_id, message: world.model.script(...steps), ...options });
const lastRequest = () => world.model.requests.at(-1);
const lastResult = () => lastRequest().results.at(-1);

beforeAll(async () => {
  world = await startWorld({
    files: { ".gitignore": "node_modules/\n", log: "start\n", api: "old\n", code: "good\n" },
    config: { watcher },
  });
  world.write({ "node_modules/tool/index.js": "user\n", "node_modules/tool/other.js": "user\n" });
  sh("git lfs install; git lfs track '*.bin'; echo data > a.bin; git add -A; git commit -qm LFS");
});
afterAll(() => world[Symbol.asyncDispose]());

test("the second of two agents that append to a file settles the conflict after a sync", async () => {
  for (const name of ["one", "two"]) await spawn(name, {}, shell(`echo ${name} >> log`));
  expect((await world.call("merge", { agent_ids: ["one", "two"] })).agents).toEqual([
    { agent_id: "one", files: ["log"] },
    { agent_id: "two", files: [], error: expect.stringContaining("sync: true"), code: "conflict" },
  ]);
  expect((await send("two", { sync: true })).changed_files ?? []).toEqual([]);
  expect(lastRequest().prompt).toContain("conflict in: log");
  expect(await world.refusal("merge", { agent_id: "two" })).toContain("markers remain");
  await send("two", {}, shell("sed -i '/^[<=>]/d' log"));
  expect((await world.cli(["merge", "two"])).stdout).toBe("log\n");
  expect(world.read("log")).toBe("start\none\ntwo\n");
});

test("a reviewer gets a worktree unasked, and the author's newest code at every send", async () => {
  await spawn("author", {}, write("feature", "first\n"));
  const look = shell("git diff deleg8/before HEAD");
  const { warnings } = await spawn("reviewer", { worktree: undefined, sandbox: "read-only", after: ["author"] }, look);
  expect([warnings, lastResult()]).toEqual([
    [expect.stringContaining("got a worktree"), ...(watcher ? [] : [expect.stringContaining("without the watcher")])],
    expect.stringContaining("+first"),
  ]);
  await send("author", {}, write("feature", "second\n"));
  await send("reviewer", {}, look);
  expect(lastResult()).toContain("+second");
});

test("a merge is checked together with the user's newer files", async () => {
  await spawn("caller", { verify: "echo API is $(cat api); grep -q old api" }, write("caller", "uses old\n"));
  world.write({ api: "new\n" });
  expect(await world.refusal("merge", { agent_id: "caller" })).toMatch(/exit code 1.*API is new/s);
  expect(world.exists("caller")).toBe(false);
  world.write({ api: "old and new\n" });
  expect(await world.call("merge", { agent_id: "caller" })).toMatchObject({
    files: ["caller"],
    note: expect.stringContaining("passed"),
  });
});

test("a check that names the user's checkout fails and says why", async () => {
  const { outcome, checks } = await spawn(
    "absolute",
    { verify: `git status -s && grep good ${world.project}/code` },
    write("code", "broken\n"),
  );
  expect([outcome, checks[0].output]).toEqual(["failed", expect.stringMatching(/M code.*is the user's checkout/s)]);
});

test("an agent commits in its worktree but cannot push, and its work goes to a branch", async () => {
  const refs = world.git("for-each-ref", "refs/heads");
  const commit = shell(
    "echo more >> a.bin; git mv code moved && git add -A && git commit -qm Mine && git log -1 --format=%s",
  );
  const done = await spawn("committer", {}, commit);
  expect([lastResult(), done.violations ?? []]).toEqual([expect.stringMatching(/^Mine/), []]);
  const { violations } = await send(
    "committer",
    {},
    shell("git push"),
    shell("git config core.pager evil"),
    shell(`git -C ${world.project} branch x`),
  );
  // The sandbox alone refuses a write without telling anyone.
  expect(violations.join("\n")).toMatch(watcher ? /git push.*config.*refs\/heads\/x/s : /git push/);
  expect(readFileSync(`${done.cwd}.git/config`, "utf8")).not.toContain("evil");
  expect(world.git("for-each-ref", "refs/heads")).toBe(refs);
  const { commit: made } = await world.call("merge", {
    agent_id: "committer",
    branch: "move",
    message: "Move the code",
  });
  expect(world.git("log", "-1", "--format=%H %s", "move")).toBe(`${made} Move the code`);
});

test("with Git LFS, git status and git diff work in the user's checkout too", async () => {
  world.write({ "a.bin": "changed\n" });
  const { violations = [] } = await spawn(
    "reader",
    { worktree: false, sandbox: "read-only" },
    shell("git status -s a.bin && git diff --stat a.bin"),
  );
  expect([lastResult(), violations]).toEqual([expect.stringMatching(/M a.bin.*1 file changed/s), []]);
});

test("what an agent does to its dependencies does not reach the user's", async () => {
  const state = () => sh("cd node_modules/tool; cat *; ls -l");
  const before = state();
  const { cwd } = await spawn(
    "patcher",
    {},
    shell("chmod 700 node_modules/tool/*; echo agent >> node_modules/tool/index.js"),
    write("node_modules/tool/other.js", "agent\n"),
  );
  expect(readFileSync(join(cwd, "node_modules/tool/index.js"), "utf8")).toBe("user\nagent\n");
  expect(state()).toBe(before);
});

test("each agent has a port of its own, and is told which", async () => {
  const ports = [];
  for (const worktree of [true, false]) {
    await spawn(`server-${worktree}`, { worktree }, shell("echo $PORT"));
    ports.push(Number.parseInt(lastResult(), 10));
    expect(lastRequest().text).toContain(`port, ${ports.at(-1)}`);
  }
  expect(new Set(ports).size).toBe(2);
});

test("a check that fails on a neighbour's half-written file waits for it, and costs no retry", async () => {
  const thinking = hold();
  await spawn("slow", { worktree: false, background: true }, write("half", "half\n"), thinking);
  await thinking.reached;
  await spawn("correct", { worktree: false, background: true, verify: "grep -q whole half" }, write("fine", "fine\n"));
  await eventually(async () =>
    JSON.stringify(await world.call("status", { agent_id: "correct" })).includes("verify again"),
  );
  thinking.release(write("half", "whole\n"));
  const { agents } = await world.call("wait", { agent_ids: ["correct", "slow"] });
  expect(agents.map(({ outcome }) => outcome)).toEqual(["completed", "completed"]);
  expect(world.model.requests.filter(({ prompt }) => prompt.includes("`grep -q whole half` failed"))).toEqual([]);
});

test("of a batch, those that completed are merged and counted, and the others are named", async () => {
  world.model.otherwise = ({ prompt, results }) =>
    results.length > 0 ? "done" : write(/item-\w/.exec(prompt)[0], "1\n");
  const batch = { agent_id: "job", each: ["a", "b", "c"], worktree: true, verify: "test {item} != b" };
  await world.call("spawn", { ...batch, initial_prompt: "Write item-{item}" });
  world.model.otherwise = "done";
  const { agents, note } = await world.call("merge", { agent_id: "job" });
  expect([agents, note]).toEqual([
    [{ agent_id: "job-b", files: [], error: expect.stringContaining("failed"), code: "unfinished" }],
    expect.stringContaining("merged: 2."),
  ]);
  expect(["a", "b", "c"].map((item) => world.exists(`item-${item}`))).toEqual([true, false, true]);
});

test("a check imports the worktree's code through an editable install that lies outside the project", async () => {
  world.write({ "src/app.py": "WHO = 'user'\n" });
  sh('python3 -m venv --without-pip ../venv; echo "$PWD/src" > "$(echo ../venv/lib/*/site-packages)/app.pth"');
  const verify = `${world.root}/venv/bin/python -c 'import app; print(app.WHO)'`;
  const { checks } = await spawn(
    "python",
    { verify: `test "$(${verify})" = agent` },
    write("src/app.py", "WHO = 'agent'\n"),
  );
  expect(checks).toMatchObject([{ exit_code: 0 }]);
});
