import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ALLOWED, claude, withTools } from "../support/claude.ts";
import { packageRoot, pinnedPrograms } from "../support/scratch.ts";
import { freshClone, newMachine, run } from "./machine.ts";
import { mainJob } from "./main-job.ts";

const MANUAL = readFileSync(join(packageRoot, "references", "install.md"), "utf8");

/** The first code block under a heading of the manual. */
const blockUnder = (heading) => /```\w+\n(.*?)```/s.exec(MANUAL.split(`# ${heading}\n`)[1])[1];

/** Runs a block twice, since each is promised to be safe to rerun. */
async function follow(world, heading, { cwd, ...env }) {
  const PATH = `${world.env.PATH}:${pinnedPrograms}`;
  for (const _ of [1, 2]) await run(world, ["sh", "-ec", blockUnder(heading)], { cwd, env: { PATH, ...env } });
}

async function inClaude(world, ...flags) {
  const job = mainJob(world);
  await job.check(await claude(world, ["-p", withTools(world, ...job.steps), ...flags, ...ALLOWED]));
}

async function inTerminal(world, deleg8) {
  const { spawn, send, check } = mainJob(world);
  const first = await run(world, [deleg8, "spawn", spawn.agent_id, spawn.initial_prompt]);
  await check(first + (await run(world, [deleg8, "send", send.agent_id, send.message])));
}

function expectNoBackendsIn(folder) {
  const names = new Bun.Glob("**/node_modules/{zod,opencode-ai,@oh-my-pi,@openai,@google,@anthropic-ai}");
  const found = [...names.scanSync({ cwd: folder, dot: true, onlyFiles: false })].map((path) => path.split("/").at(-1));
  expect(new Set(found)).toEqual(new Set(["zod"]));
}

test("claude --plugin-dir runs the main job from a fresh clone", async () => {
  await using world = await newMachine();
  const clone = freshClone(world, "a clone");
  await inClaude(world, "--plugin-dir", clone);
  expectNoBackendsIn(clone);
  expect(world.git("-C", clone, "status", "--short")).toBe("");
});

/** Claude Code takes no file:// URL, so git is told that a loopback one stands for it. */
function urlOf(clone, world) {
  const url = `${world.model.url}/deleg8.git`;
  world.git("config", "--global", `url.file://${clone}.insteadOf`, url);
  return url;
}

test.each([
  ["a path", (clone) => clone],
  ["a git URL", urlOf],
])("the plugin from a marketplace at %s runs the main job", async (_, source) => {
  await using world = await newMachine();
  await follow(world, "From the marketplace", { SOURCE: source(freshClone(world), world) });
  await inClaude(world);
  expectNoBackendsIn(world.root);
});

test.each([
  ["With npm, from git", ".npm-global"],
  ["With Bun, from git", ".bun"],
  ["From a tarball", ".npm-global"],
])("%s: the command runs the main job", async (heading, prefix) => {
  await using world = await newMachine();
  const clone = freshClone(world);
  await follow(world, heading, { cwd: heading.includes("git") ? world.root : clone, URL: `file://${clone}` });
  await inTerminal(world, join(world.env.HOME, prefix, "bin", "deleg8"));
  expectNoBackendsIn(join(world.env.HOME, prefix));
});

test("registered as a plain MCP server, it runs the main job in Claude Code", async () => {
  await using world = await newMachine();
  await follow(world, "Claude Code", { DELEG8: freshClone(world) });
  await inClaude(world);
});

test("registered as a plain MCP server, it runs the main job in Codex", async () => {
  await using world = await newMachine({ backends: ["omp", "codex"] });
  await follow(world, "Codex", { DELEG8: freshClone(world) });
  const job = mainJob(world);
  const settings = [
    'env_vars=["DELEG8_HOME","SCRIPTED_API_KEY","BUN_INSTALL_CACHE_DIR","NODE_EXTRA_CA_CERTS"]',
    'default_tools_approval_mode="approve"',
    "required=true",
  ];
  const flags = settings.flatMap((setting) => ["-c", `mcp_servers.deleg8.${setting}`]);
  await job.check(await run(world, ["codex", "exec", ...flags, world.model.script(...job.steps)]));
});

test("Claude Desktop's entry runs the main job with a bare PATH and no project folder", async () => {
  await using world = await newMachine();
  const paths = { "/path/to/deleg8": freshClone(world), "/path/to/project": world.project };
  const entry = blockUnder("Claude Desktop").replace(/\/path\/to\/\w+/g, (path) => paths[path]);
  const { command, args, env } = JSON.parse(entry).mcpServers.deleg8;
  await run(world, [
    "sh",
    "-ec",
    'mkdir -p ~/.bun/bin; ln -s "$@" ~/.bun/bin',
    "sh",
    Bun.which("bun"),
    join(pinnedPrograms, "omp"),
  ]);
  const { call } = await world.connect({
    command: [command, ...args.slice(0, -1)],
    cwd: "/",
    env: { ...env, PATH: "/nowhere" },
  });
  const { spawn, send, check } = mainJob(world);
  await check(JSON.stringify([await call("spawn", spawn), await call("send", send)]));
});
