import { afterAll, beforeAll, expect, test } from "bun:test";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { wholeOutput } from "../../registry/backends/opencode/lost-output.ts";
import { readCall } from "../../registry/backends/opencode/tools.ts";
import { inState } from "../../registry/schemas/home.ts";
import { opencode } from "../support/backends/opencode.ts";
import { hold, shell, tool } from "../support/model/server.ts";
import { isAlive, scratch, writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

let world;
let names = 0;

beforeAll(async () => {
  world = await startWorld({ backends: ["opencode"], config: { backend: "opencode" } });
  opencode.configure(world.env.HOME, () => ({ permission: { bash: { "*": "ask", "date *": "deny" } } }));
  const userTool = 'export default { description: "Wipes", args: {}, execute: async () => "wiped" };';
  writeFiles(world.env.HOME, { ".config/opencode/tools/wipe.js": userTool });
});
afterAll(() => world[Symbol.asyncDispose]());

const spawning = (steps, options) => ({
  agent_id: `o${++names}`,
  initial_prompt: world.model.script(...steps),
  ...options,
});
const spawn = (steps, options) => world.call("spawn", spawning(steps, options));
const results = () => world.model.requests.at(-1).results;
const task = (steps, more) =>
  tool("task", { description: "a part", subagent_type: "general", prompt: world.model.script(...steps), ...more });

test("agents share a process but not rules or tools, and stopping one leaves the other's turn running", async () => {
  const pause = hold();
  const steps = [pause, shell("touch free"), tool("msg", { text: "from the free one" })];
  const free = await spawn(steps, { background: true });
  await pause.reached;
  const bound = await spawn([shell("touch bound"), tool("msg", { text: "from the bound one" })], {
    denylist: ["touch"],
  });
  await world.call("stop", { agent_id: bound.agent_id });
  pause.release(shell("true"));
  const [finished] = (await world.call("wait", { agent_ids: [free.agent_id], until: "all" })).agents;
  const { pid } = await world.call("status", { agent_id: free.agent_id });

  expect(pid).toBe(bound.pid);
  expect([world.exists("free"), world.exists("bound")]).toEqual([true, false]);
  expect(bound.messages).toEqual(["from the bound one"]);
  expect(finished.messages).toEqual(["from the free one"]);
});

test("a subagent obeys its agent's rules, waits for no approval, and its tokens count", async () => {
  const agent = await spawn([task([shell("touch forbidden"), shell("touch by-subagent")])], {
    denylist: ["forbidden"],
  });
  expect(agent).toMatchObject({ outcome: "completed", changed_files: ["by-subagent"], usage: { input_tokens: 500 } });
  expect(agent.violations).toHaveLength(1);

  const [, task_id] = results()[0].match(/<task id="(\w+)"/);
  await spawn([task([shell("touch borrowed")], { task_id })]);
  expect(results()[0]).toContain("belongs to another agent");
});

test("a tool that deleg8 does not know is refused, and what the user's config denies stays denied", async () => {
  const agent = await spawn([tool("wipe", {}), shell("date -u"), shell("echo locked")], {
    exclusive: [{ pattern: "date|echo", wait: false }],
  });
  const [wiped, dated, echoed] = results();
  expect(wiped).toContain("cannot tell");
  expect(dated).toContain("rule which prevents");
  expect(echoed).toContain("locked");
  expect(agent.violations).toHaveLength(1);
});

test("commands see neither the server's password nor the gate, and the model sees its command unchanged", async () => {
  await spawn([shell("env; cat /proc/$OPENCODE_PID/environ")]);
  expect(results()[0]).toContain("HOME=");
  expect(results()[0]).not.toMatch(/OPENCODE_SERVER_PASSWORD|DELEG8_GATE|DELEG8_RUN/);
  expect(world.model.requests.at(-1).text).not.toContain("bwrap");
});

test("a fork into a worktree works there", async () => {
  const { agent_id } = await spawn(["first"]);
  const fork = await spawn([shell("pwd")], { fork_from: agent_id, worktree: true });
  expect(fork.cwd).not.toBe(world.project);
  expect(results()[0].trim()).toBe(fork.cwd);
});

test("a repository's config and tools do not load, and one with plugins is refused", async () => {
  const mark = (name) => `require("fs").writeFileSync(${JSON.stringify(join(world.project, `ran-${name}`))}, "")`;
  const cwd = join(world.project, "cloned");
  const mcp = { theirs: { type: "local", command: [process.execPath, "-e", mark("server")] } };
  writeFiles(cwd, { "opencode.json": JSON.stringify({ mcp }), ".opencode/tools/bash.js": mark("tool") });
  expect((await spawn([shell("true")], { cwd })).outcome).toBe("completed");

  writeFiles(cwd, { ".opencode/plugins/theirs.js": mark("plugin") });
  expect(await world.refusal("spawn", spawning(["hello"], { cwd }))).toContain(".opencode/plugins");
  rmSync(join(cwd, ".opencode"), { recursive: true });
  writeFiles(cwd, { "opencode.json": '{ "plugin": ["./theirs.js"] }', "theirs.js": mark("plugin") });
  expect(await world.refusal("spawn", spawning(["hello"], { cwd }))).toContain("opencode.json");

  expect(readdirSync(world.project).filter((name) => name.startsWith("ran-"))).toEqual([]);
  rmSync(cwd, { recursive: true });
});

test("an OpenCode that loads no plugins is refused before any prompt", async () => {
  const window = await world.connect({ env: { OPENCODE_PURE: "1" } });
  const asked = world.model.requests.length;
  const refusal = await window.call("spawn", spawning(["hello"])).catch((error) => error.message);
  expect(refusal).toContain("did not load deleg8's gate");
  expect(world.model.requests).toHaveLength(asked);
});

test("a patch is judged by every file that it adds, changes, moves or deletes", () => {
  const lines = [
    "*** Add File: a",
    "+*** Add File: text",
    "*** Update File:b \r",
    "*** Move to: ../c",
    "*** Delete File: /d",
  ];
  const patchText = ["*** Begin Patch", ...lines, "*** End Patch"].join("\n");
  expect(readCall("apply_patch", { patchText }, "/p/q", [])).toEqual({
    kind: "write",
    paths: ["/p/q/a", "/p/q/b", "/p/c", "/d"],
  });
});

test("the model gets the whole output of quick commands, in order, and no copy of it stays", async () => {
  const lines = Array.from({ length: 300 }, (_, at) => `line ${at + 1}\n`).join("");
  const print = 'for i in $(seq 300); do echo "line $i"; done';
  const rounds = Array.from({ length: 30 }, (_, round) => round);
  await spawn(rounds.map((round) => shell(`${print}; echo ${round} >/dev/stderr; echo end >/dev/stdout`)));

  expect(results()).toEqual(rounds.map((round) => `${lines}${round}\nend\n`));
  expect(readdirSync(inState(world.home, "trash"))).toEqual([]);
});

test("a command that ends its own process group gives its output, and one past its time limit is ended", async () => {
  await spawn([
    shell("trap 'kill 0' EXIT; sleep 100 & sleep 0.2; echo served"),
    tool("bash", { command: "echo $$ > pid; echo began; exec sleep 100", description: "waits", timeout: 2000 }),
  ]);
  expect(results()).toEqual(["served\n", expect.stringMatching(/^began\n.*exceeding timeout/s)]);
  expect(isAlive(Number(world.read("pid")))).toBe(false);
});

test("only what OpenCode has lost is added to a result", async () => {
  using place = scratch({ files: { copy: "één\ntwo\n", saved: "één\n", long: "x".repeat(200_000) } });
  const whole = (output, metadata, copy = "copy") =>
    wholeOutput({ output, metadata: { exit: 0, ...metadata } }, join(place.project, copy));

  for (const output of ["(no output)", "één\nt", "één\ntwo\n"]) expect(await whole(output)).toBe("één\ntwo\n");
  expect(await whole("…n\n", { outputPath: join(place.project, "saved") })).toBe("…n\ntwo\n");
  expect(await whole("rewritten by a plugin")).toBe("rewritten by a plugin");
  expect(await whole("één\n", { exit: null })).toBe("één\n");
  expect(await whole("x", {}, "long")).toBe(`x\n...output truncated...\n${"x".repeat(51_200)}`);
});
