import { afterAll, beforeAll, expect, test } from "bun:test";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { mainJob, TRAPS } from "../install/main-job.ts";
import { ALLOWED, claude, installPlugin, openWindow, PLUGIN, withTools } from "../support/claude.ts";
import { hold, tool } from "../support/model/server.ts";
import { eventually, packageRoot } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

let world;
beforeAll(async () => {
  world = await startWorld({ files: TRAPS });
  // Where Bun's installer puts it, so that it is found with a bare PATH too.
  const bin = join(world.env.HOME, ".bun", "bin");
  mkdirSync(bin, { recursive: true });
  symlinkSync(process.execPath, join(bin, "bun"));
});
afterAll(() => world[Symbol.asyncDispose]());

const ask = (prompt) => claude(world, ["-p", prompt, ...PLUGIN, ...ALLOWED]);
const report = ({ results }) => results.join("\n");

test("both manifests pass strict validation", async () => {
  for (const manifest of ["plugin.json", "marketplace.json"]) {
    const file = join(packageRoot, ".claude-plugin", manifest);
    expect(await claude(world, ["plugin", "validate", "--strict", file])).toContain("Validation passed");
  }
});

test("Claude has a bare subagent blocked, spawns an agent that edits the repository, and follows up", async () => {
  const job = mainJob(world);
  const bare = tool("Agent", { description: "Greet", prompt: "Write a greeting." });
  const said = await ask(withTools(world, bare, ...job.steps));
  expect(said).toContain("Bare task() is banned. Use deleg8: spawn(agent_id='descriptive-name', initial_prompt='...')");
  await job.check(said);
  expect(world.git("status", "--short")).toBe("?? greeter.txt");
});

test("Claude hands over a batch in one call, and gets counts", async () => {
  const batch = { agent_id: "many", initial_prompt: "Read {item}.", each: ["a", "b", "c"], backend: "omp" };
  expect(await ask(withTools(world, tool("spawn", batch), report))).toContain('"counts":{"completed":3}');
});

test("claude -p ends while its background agent goes on", async () => {
  const working = hold();
  const spawn = { agent_id: "slow", initial_prompt: world.model.script(working), background: true };
  expect(await ask(withTools(world, tool("spawn", spawn), "Started."))).toContain("Started.");
  await working.reached;
  working.release();
  expect((await world.call("wait", { agent_ids: ["slow"] })).agents[0].outcome).toBe("completed");
});

test("/deleg8:delegate passes on the request, and the skill that it names loads", async () => {
  const loaded = hold();
  const asked = ask(
    `/deleg8:delegate sol 6 -- fix it ${world.model.script(tool("Skill", { skill: "deleg8:deleg8" }), loaded)}`,
  );
  const { text } = await loaded.reached;
  loaded.release();
  await asked;
  expect(text).toContain("<request>\\nsol 6 -- fix it");
  expect(text).toContain("# Delegating with deleg8");
});

test.each([
  ["setup", '"name":"bun","state":"ok"'],
  ["uninstall", "Nothing was changed."],
])("/deleg8:%s runs its command unasked, with no deleg8 on PATH", async (name, printed) => {
  const run = ({ text }) => ({ calls: [{ shell: JSON.parse(`"${/```sh\\n(.*?)\\n```/.exec(text)[1]}"`) }] });
  const prompt = `/deleg8:${name} ${world.model.script(run, report)}`;
  expect(await claude(world, ["-p", prompt, ...PLUGIN, ...ALLOWED], { env: { PATH: "/usr/bin:/bin" } })).toContain(
    printed,
  );
});

test("the worker subagent gets past the hook and runs an agent", async () => {
  const job = mainJob(world, "by-worker");
  const prompt = world.model.script(...job.steps);
  const call = tool("Agent", {
    description: "Greet",
    prompt,
    subagent_type: "deleg8:worker",
    run_in_background: false,
  });
  await job.check(await ask(withTools(world, call, report)));
});

test("with only Claude Code on a clean home, the installed plugin delegates a task from end to end", async () => {
  await using alone = await startWorld({ backends: ["claude"] });
  await installPlugin(alone);
  const job = mainJob(alone);
  delete job.spawn.backend;
  const said = await claude(alone, ["-p", withTools(alone, ...job.steps), ...ALLOWED]);
  await job.check(said);
  expect(said).toContain('"backend":"claude"');
  expect(alone.model.requests[0].tools).toContain("ToolSearch");
  expect(alone.model.requests[0].tools.filter((name) => name.includes("deleg8"))).toEqual([]);
});

test("when Claude Code times a call out the turn goes on, and when the user interrupts it the turn ends", async () => {
  const [slow, unwanted] = [hold(), hold()];
  const spawn = (agent_id, step) => tool("spawn", { agent_id, initial_prompt: world.model.script(step) });
  const finish = () => {
    slow.release("In the end.");
    return tool("wait", { agent_ids: ["timed"] });
  };
  const prompt = withTools(world, spawn("timed", slow), finish, report);
  const said = await claude(world, ["-p", prompt, ...PLUGIN, ...ALLOWED], { env: { MCP_TOOL_TIMEOUT: "4000" } });
  expect(said).toMatch(/timed out.*"outcome":"completed"/s);

  await using window = openWindow(world, withTools(world, spawn("escaped", unwanted)));
  await unwanted.reached;
  window.type("\x1b");
  expect((await world.call("wait", { agent_ids: ["escaped"] })).agents).toMatchObject([{ outcome: "aborted" }]);
});

test.each([
  ["the skill", (own, wait) => own.model.script(tool("Skill", { skill: "deleg8:deleg8" }), wait)],
  ["a command", (own, wait) => `/deleg8:delegate fix it ${own.model.script(wait)}`],
])("when %s loads, the backend starts, and the next spawn uses that process", async (_, prompt) => {
  await using own = await startWorld();
  const processes = async () => (await Bun.$`pgrep -P ${await own.daemonPid()} -f "mode rpc"`.nothrow().text()).trim();
  const thinking = hold();
  const asked = claude(own, ["-p", prompt(own, thinking), ...PLUGIN, ...ALLOWED]);
  const warmed = await eventually(() =>
    own.daemonPid().then(
      (pid) => pid && processes(),
      () => {},
    ),
  );
  own.model.otherwise = ({ results, tools }) => {
    if (!tools.some((name) => name.endsWith("__spawn"))) return "done";
    return results.at(-1).includes('"pid"') ? results.at(-1) : tool("spawn", { agent_id: "a" });
  };
  thinking.release(tool("ToolSearch", { query: "deleg8 spawn" }));
  expect(await asked).toContain(`"pid":${warmed}`);
});
