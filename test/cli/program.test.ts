import { Database } from "bun:sqlite";
import { beforeAll, expect, test } from "bun:test";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { storeFile } from "../../registry/schemas/home.ts";
import { findHome } from "../../server/home.ts";
import { connect, Refusal } from "../../server/index.ts";
import { hold, shell, write } from "../support/model/server.ts";
import { packageRoot } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld();
const { script } = world;
let deleg8;
beforeAll(async () => {
  deleg8 = await connect({ folder: world.project, env: world.env });
});
const codeOf = (call) =>
  call.then(
    () => "not refused",
    (error) => error instanceof Refusal && error.code,
  );

test("a refusal has the same code for a program, MCP and --json", async () => {
  const problem = { code: "no_agent", subject: "nobody" };
  const error = await deleg8.status({ agent_id: "nobody" }).catch((error) => error);
  expect(error).toMatchObject(problem);
  const { client } = await world.connect();
  const mcp = await client.callTool({ name: "status", arguments: { agent_id: "nobody" } });
  expect(mcp).toMatchObject({ content: [{ text: error.message }], structuredContent: problem });
  const json = async (...args) => JSON.parse((await world.cli([...args, "--json"])).stdout);
  expect(await json("status", "nobody")).toMatchObject({ error: error.message, ...problem });
  expect(await json("status")).toMatchObject({ code: "invalid_input" });
});

test("calls with ids do nothing twice: at once, after their agent is gone, and on a new daemon", async () => {
  const agent_id = "writer";
  const calls = [
    ["spawn", { agent_id, initial_prompt: script(write("one.txt", "1")), worktree: true }],
    ["send", { agent_id, message: script(write("two.txt", "2")) }],
    ["undo", { agent_id }],
    ["merge", { agent_id }],
    ["stop", { agent_id }],
    ["spawn", { agent_id: "batch", initial_prompt: "Do {item}", each: ["a", "b"] }],
  ];
  const call = (index) => deleg8[calls[index][0]](calls[index][1], { id: `step ${index}` });
  const results = [];
  for (const index of calls.keys()) {
    const [first, second] = await Promise.all([call(index), call(index)]);
    expect(second).toEqual(first);
    results.push(first);
  }
  await world.cli(["daemon", "stop"]);
  for (const index of calls.keys()) expect(await call(index)).toEqual(results[index]);
  expect([world.exists("one.txt"), world.exists("two.txt"), world.model.requests.length]).toEqual([true, false, 6]);
});

test("an id is refused for other input, is free after a refusal, and counts only in its project", async () => {
  const id = "shared";
  expect(await codeOf(deleg8.send({ agent_id: "first", message: "Hello" }, { id }))).toBe("no_agent");
  await deleg8.spawn({ agent_id: "first", initial_prompt: "Hello" }, { id });
  expect(await codeOf(deleg8.spawn({ initial_prompt: "Hello", agent_id: "first" }, { id }))).toBe("not refused");
  expect(await codeOf(deleg8.spawn({ agent_id: "second" }, { id }))).toBe("id_taken");
  expect(await codeOf(deleg8.stop({ agent_id: "first" }, { id }))).toBe("id_taken");

  const folder = join(world.root, "other");
  mkdirSync(folder);
  const other = await connect({ folder, env: world.env });
  const { outcome, cwd } = await other.spawn({ agent_id: "first", initial_prompt: "Hello" }, { id });
  expect([outcome, cwd]).toEqual(["completed", folder]);
});

test("an undo that a crash cut is not repeated, as that would take back another turn", async () => {
  await world.spawn("twice", script(write("first.txt", "1")));
  await world.send("twice", script(write("second.txt", "2")));
  const undo = () => deleg8.undo({ agent_id: "twice" }, { id: "cut undo" });
  await undo();
  await world.cli(["daemon", "stop"]);
  {
    // As a crash just before the answer leaves it.
    using store = new Database(storeFile(findHome(world.env)));
    store.run("UPDATE receipts SET value = json_remove(value, '$.result') WHERE call LIKE '%cut undo'");
  }
  expect([await codeOf(undo()), world.exists("first.txt")]).toEqual(["interrupted", true]);
});

test("a dry run changes nothing, and its version holds only until the agent runs again", async () => {
  const input = { agent_id: "apart" };
  await deleg8.spawn({ ...input, initial_prompt: script(write("dry.txt", "1")), worktree: true });
  const { files, version } = await deleg8.dryRun("merge", input);
  await deleg8.send({ ...input, message: "Only talk" });
  expect(await codeOf(deleg8.merge(input, { expect: { version } }))).toBe("outdated");
  expect(await codeOf(deleg8.dryRun("prune", {}))).toBe("invalid_input");
  expect([files, world.exists("dry.txt")]).toEqual([["dry.txt"], false]);
  await deleg8.merge(input, { expect: { version: (await deleg8.dryRun("merge", input)).version } });
  expect(world.exists("dry.txt")).toBe(true);
});

test("frames come while the agent works, and end when it does", async () => {
  const thinking = hold();
  await deleg8.spawn({ agent_id: "talker", initial_prompt: script(thinking), background: true });
  const types = new Set();
  for await (const { type } of deleg8.frames({ agent_id: "talker" })) {
    types.add(type);
    if (type === "prompt") thinking.release("Said.");
  }
  expect([...types]).toEqual(["prompt", "text", "end"]);
});

test("a script starts the daemon, loads no zod, and ends by itself while its agent goes on", async () => {
  await world.cli(["daemon", "stop"]);
  const input = { agent_id: "lasting", initial_prompt: script(hold()), background: true };
  const program = `
    const { connect } = await import(${JSON.stringify(join(packageRoot, "server", "index.ts"))});
    await (await connect()).spawn(${JSON.stringify(input)});
    const loaded = (name) => Object.keys(require.cache).some((path) => path.includes("/node_modules/" + name));
    console.log(loaded("vscode-jsonrpc"), loaded("zod"));`;
  const child = Bun.spawn([process.execPath, "-e", program], { cwd: world.project, env: world.env });
  expect([await child.stdout.text(), await child.exited]).toEqual(["true false\n", 0]);
  expect((await world.status("lasting")).state).toBe("running");
});

test("agents get what the shell and the script have set, and nothing that Bun loads from .env files", async () => {
  world.write({ ".env": "\uFEFFFIRST=file\r\nexport BOTH=file\r\n", "linked.env": "LOCAL=file\n" });
  symlinkSync("linked.env", join(world.project, ".env.local"));
  const input = { agent_id: "echo", initial_prompt: script(shell("echo got:$FIRST:$BOTH:$LOCAL:$SET.")) };
  const program = `
    const { connect } = await import(${JSON.stringify(join(packageRoot, "server", "index.ts"))});
    process.env.SET = "script";
    await (await connect()).spawn(${JSON.stringify(input)});
    console.log(process.env.FIRST, process.env.LOCAL);`;
  const child = Bun.spawn([process.execPath, "-e", program], {
    cwd: world.project,
    env: { ...world.env, BOTH: "shell" },
  });
  expect(await child.stdout.text()).toBe("file file\n");
  expect(world.seen().text).toContain("got::shell::script.");
});
