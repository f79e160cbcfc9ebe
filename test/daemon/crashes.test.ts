import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CancellationToken } from "vscode-jsonrpc/node";
import { logFile } from "../../server/home.ts";
import { fixtures } from "../support/backends/index.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually, runningWith } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { deleg8Command } from "../support/world.ts";
import { rawClient } from "./raw-client.ts";

const world = sharedWorld({ backends: ["codex", "omp"] });
const { spawn, send, status, script } = world;
const crash = async () => process.kill(await world.daemonPid(), "SIGKILL");
const timesSent = (text) => world.model.requests.filter(({ prompt }) => prompt.endsWith(text)).length;

test("a turn that a crash cuts during verify still shows what it said, broke and failed", async () => {
  const { model, otherModel } = fixtures.codex;
  const steps = [
    { status: 402, error: "Out of credit" },
    shell("git stash"),
    tool("msg", { text: "half way" }),
    "First try.",
    write("cut.txt", "x"),
    { text: "Second try.", pieces: 3 },
  ];
  const verify = "test -f cut.txt && touch checking && sleep 600";
  const cut = spawn("a", script(...steps), { model, fallback_model: otherModel, verify });
  await eventually(() => world.exists("checking"));
  await crash();
  expect(await cut).toMatchObject({
    outcome: "interrupted",
    text: "Second try.",
    model: otherModel,
    fallback: expect.stringContaining("Out of credit"),
    messages: ["half way"],
    violations: [expect.stringContaining("git stash")],
    checks: [{ exit_code: 1 }],
  });
});

test("a crash while a worktree is being made leaves none behind", async () => {
  const [git, made] = [join(world.root, "bin", "git"), join(world.root, "made")];
  const slow = `${Bun.which("git")} "$@" || exit\ncase "$*" in *update-ref*) touch ${made}; sleep 600;; esac`;
  writeFileSync(git, `#!/bin/sh\n${slow}\n`, { mode: 0o755 });
  using client = await rawClient(world);
  client.call("cut", "spawn", { agent_id: "a", worktree: true }).catch(() => {});
  await eventually(() => existsSync(made));
  rmSync(git);
  await crash();
  expect(await world.names()).toEqual([]);
  expect([readdirSync(world.home.worktrees), world.git("for-each-ref", "refs/deleg8")]).toEqual([[], ""]);
});

test("when the watchdog is killed with the daemon, the next daemon ends what was left", async () => {
  const detached = `sleep 600.${process.pid}`;
  await spawn("a", script(shell(`setsid ${detached} > /dev/null 2>&1 &\nsleep 0.2`)));
  expect(runningWith(detached)).not.toEqual([]);
  const [, watchdog] = [...readFileSync(logFile(world.home), "utf8").matchAll(/with watchdog (\d+)/g)].at(-1);
  process.kill(Number(watchdog), "SIGKILL");
  await crash();
  await world.call("list");
  expect(runningWith(detached)).toEqual([]);
});

test("a forced stop keeps a message that the model has not seen, and does not wait for a set-up command", async () => {
  const [begun, go] = ["begun", "go"].map((name) => join(world.root, name));
  world.configure({ worktree_setup: `echo >> ${begun}; test -f ${go} || sleep 600` });
  const calls = [spawn("a", "unseen", { worktree: true }), spawn("bare", undefined, { worktree: true })];
  const answers = Promise.allSettled(calls);
  await eventually(() => existsSync(begun) && readFileSync(begun).length === 2);
  await world.cli(["daemon", "stop", "--force"]);
  await answers;
  writeFileSync(go, "");
  expect((await world.call("wait", { agent_ids: ["a"] })).agents).toMatchObject([{ outcome: "completed" }]);
  expect([timesSent("unseen"), await world.names()]).toEqual([1, ["a"]]);
});

test("a turn that cannot start after a restart says why, and starts once that is put right", async () => {
  world.configure({ resume: false });
  const silent = hold();
  await spawn("a", script(silent), { background: true });
  await silent.reached;
  const queued = send("a", "kept");
  await eventually(async () => (await status("a")).queued);
  world.configure({ codex_bin: join(world.root, "gone") });
  await crash();
  expect(await queued).toMatchObject({ state: "queued", waiting: expect.stringContaining("gone was not found") });
  world.configure({});
  await eventually(async () => (await status("a")).outcome === "completed");
  expect(timesSent("kept")).toBe(1);
});

test("a merge or a stop that is tried again gives its first answer, and leaves a namesake alone", async () => {
  await spawn("a", script(write("merged.txt", "x")), { worktree: true });
  using client = await rawClient(world);
  const merged = await client.call("merge", "merge", { agent_id: "a" });
  await send("a", script(write("unmerged.txt", "x")));
  expect(await client.call("merge", "merge", { agent_id: "a" })).toEqual(merged);
  const stopped = await client.call("stop", "stop", { agent_id: "a" });
  await spawn("a");
  expect(await client.call("stop", "stop", { agent_id: "a" })).toEqual({ ...stopped, branch: expect.any(String) });
  expect(await world.names()).toEqual(["a"]);
});

test("ending a turn, cut by a crash and tried again, does not end the next turn too", async () => {
  const silent = hold();
  await spawn("a", script(silent), { background: true, backend: "omp" });
  await silent.reached;
  await send("a", "next", { background: true });
  // A process that does not answer keeps the call open.
  process.kill((await status("a")).pid, "SIGSTOP");
  const ending = world.call("stop", { agent_id: "a", remove: false });
  await status("a");
  await crash();
  await ending;
  expect((await world.call("wait", { agent_ids: ["a"] })).agents).toMatchObject([{ outcome: "completed" }]);
});

test("a spawn or send that is tried again after its agent was removed does not run again", async () => {
  using client = await rawClient(world);
  const first = () => client.call("first", "spawn", { agent_id: "a", initial_prompt: "one" });
  const second = () => client.call("second", "send", { agent_id: "a", message: "two" });
  await first().then(second);
  await world.call("stop", { agent_id: "a" });
  expect(await first().catch(String)).toContain("was removed before it was answered");
  await spawn("a");
  expect(await second().catch(String)).toContain("was removed before it was answered");
  expect(["one", "two"].map(timesSent)).toEqual([1, 1]);
});

test("a call that was cancelled while its client reconnected starts nothing", async () => {
  await spawn("a", "Hello");
  using client = await rawClient(world);
  const input = { agent_id: "a", message: "cancelled" };
  const answer = await client.call("late", "send", input, CancellationToken.Cancelled).catch((error) => error);
  expect(answer.outcome ?? answer.message).toMatch(/aborted|cancelled before/);
  expect((await status("a")).state).toBe("idle");
});

test("a caller that stops waiting for a call leaves its turn running, and its end untold", async () => {
  using client = await rawClient(world);
  const working = hold();
  const answer = client.call("slow", "spawn", { agent_id: "a", initial_prompt: script(working) });
  await working.reached;
  await client.leave("slow");
  expect(await answer).toMatchObject({ state: "running" });
  working.release("Finished.");
  await eventually(async () => (await world.call("list", { states: ["idle"] })).agents.length);
  expect((await client.call("next", "wait", {})).agents).toMatchObject([{ outcome: "completed", text: "Finished." }]);
});

test("an agent that calls deleg8 uses up none of its orchestrator's notices", async () => {
  const [first, second] = [hold(), hold()];
  const window = await world.connect();
  await window.call("spawn", { agent_id: "left", initial_prompt: script(first), background: true });
  await spawn("curious", script(second), { sandbox: "full-access", background: true });
  await Promise.all([first.reached, second.reached, window.close()]);
  first.release();
  using database = new Database(join(world.home.state, "store.sqlite"), { readonly: true });
  const noticed = (name) => eventually(() => database.query("SELECT 1 FROM notices WHERE agent = ?").get(name));
  await noticed("left");
  second.release(shell(`${deleg8Command.join(" ")} status left 2>&1`));
  await noticed("curious");
  expect(world.seen().results.at(-1)).toContain("left: idle");
  expect((await world.call("list")).notices).toEqual([expect.stringContaining("left completed")]);
});
