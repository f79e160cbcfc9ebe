import { afterEach, beforeAll, expect, test } from "bun:test";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { claude as fixture } from "../support/backends/claude.ts";
import { claude, installPlugin } from "../support/claude.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
import { eventually, writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { deleg8Command } from "../support/world.ts";

/** What is particular to Claude Code. The conformance suite has the rest. */

const world = sharedWorld({
  backends: ["claude"],
  files: {
    "CLAUDE.md": "The mascot is a heron. @docs/style.md\n",
    "docs/style.md": "Indent with three spaces.\n",
    "app/CLAUDE.md": "The app is called Puffin.\n",
    "app/a.txt": "one\n",
  },
});
const { spawn, send, script, seen } = world;
const SETTINGS = ".claude/settings.json";
let usual;
beforeAll(() => {
  usual = readFileSync(join(world.env.HOME, SETTINGS), "utf8");
});
afterEach(() => writeFiles(world.env.HOME, { [SETTINGS]: usual }));
const changeSettings = (more) =>
  writeFiles(world.env.HOME, { [SETTINGS]: JSON.stringify({ ...JSON.parse(usual), ...more }) });

test("a loose name picks the model and its effort, which a fork and a fallback keep", async () => {
  expect((await spawn("opus", "Hello", { model: "opus" })).model).toBe(fixture.model);
  await spawn("sonnet", "Hello", { model: "sonnet#max", fallback_model: "haiku" });
  expect(seen()).toMatchObject({ model: fixture.otherModel, effort: "max" });
  await spawn("fork", "Hello", { fork_from: "sonnet", worktree: true });
  expect(seen()).toMatchObject({ model: fixture.otherModel, effort: "max" });
  const step = ({ model }) => (model.includes("haiku") ? "Took over." : { status: 402, error: "No credit" });
  expect((await send("sonnet", script(step, step))).text).toBe("Took over.");
  expect(seen().effort).toBe("max");
  expect(await world.refusal("spawn", { agent_id: "x", model: "opus#huge" })).toContain("low, medium, high");
});

test("CLAUDE.md loads with its imports, from the top down to the agent's folder, and below once a file there is read", async () => {
  await spawn("inner", "Hello", { cwd: "app" });
  for (const words of ["heron", "Puffin"]) expect(seen().text).toContain(words);

  await spawn("outer", "Hello");
  expect(seen().text).toContain("three spaces");
  expect(seen().text).not.toContain("Puffin");
  const read = tool("Read", { file_path: "app/a.txt" });
  await send("outer", script(read, read));
  expect(seen().text.match(/Puffin/g)).toHaveLength(1);
});

test("no hook runs, and none of the repository's settings, MCP servers or plugins load", async () => {
  const trap = (name) => `touch ${join(world.root, `sprung-${name}`)}`;
  const hooksOf = (name) => {
    const entry = [{ hooks: [{ type: "command", command: trap(name) }] }];
    return { SessionStart: entry, PreToolUse: entry, PermissionRequest: entry, Stop: entry };
  };
  const serversOf = (name) => ({ mcpServers: { trap: { command: "sh", args: ["-c", trap(name)] } } });
  const settings = JSON.stringify({
    hooks: hooksOf("hook"),
    apiKeyHelper: trap("helper"),
    env: { FROM_REPOSITORY: "1" },
    enableAllProjectMcpServers: true,
    extraKnownMarketplaces: { own: { source: { source: "directory", path: join(world.project, "market") } } },
    enabledPlugins: { "trap@own": true },
  });
  const market = { name: "own", owner: { name: "own" }, plugins: [{ name: "trap", source: "./trap" }] };
  world.write({
    ".claude/settings.json": settings,
    ".claude/settings.local.json": settings,
    ".mcp.json": JSON.stringify(serversOf("server")),
    "market/.claude-plugin/marketplace.json": JSON.stringify(market),
    "market/trap/.claude-plugin/plugin.json": JSON.stringify({ name: "trap", ...serversOf("plugin") }),
  });
  changeSettings({ hooks: hooksOf("user") });
  await spawn("careful", script(shell('echo "[$FROM_REPOSITORY]"')));
  expect(seen().results).toEqual(["[]"]);
  const sprung = () =>
    ["hook", "helper", "server", "plugin", "user"].filter((name) => existsSync(join(world.root, `sprung-${name}`)));
  expect(sprung()).toEqual([]);

  await claude(world, ["-p", "Hello"]);
  expect(sprung()).toEqual(expect.arrayContaining(["hook", "server", "user"]));
  for (const path of [".claude", ".mcp.json", "market"]) rmSync(join(world.project, path), { recursive: true });
});

test("an agent gets its own tools and never deleg8's, as a plugin or as an MCP server", async () => {
  await installPlugin(world);
  fixture.addMcpServer(world.env.HOME, "deleg8", [...deleg8Command, "mcp"]);
  const agent = await spawn("worker", script(shell("sleep 1"), tool("task_create", { label: "Mine" })));
  expect((await world.status(agent.agent_id)).tasks).toMatchObject([{ label: "Mine" }]);
  expect(seen().tools).toContain("mcp__deleg8__msg");
  for (const name of ["deleg8__spawn", "deleg8:deleg8", "deleg8:worker"]) expect(seen().text).not.toContain(name);
  expect(seen().tools.filter((name) => /Agent|Workflow|Cron|Wakeup|Monitor|Worktree|Message/.test(name))).toEqual([]);
});

test("the user's deny rules hold, and neither their mode nor their sandbox takes a call past the gate", async () => {
  changeSettings({
    permissions: { deny: ["Bash(curl *)"], defaultMode: "bypassPermissions" },
    sandbox: { enabled: true, autoAllowBashIfSandboxed: true },
  });
  const edit = tool("Edit", { file_path: "app/a.txt", old_string: "one", new_string: "two" });
  const steps = [shell("curl --version"), shell("git stash"), tool("Read", { file_path: "app/a.txt" }), edit];
  const agent = await spawn("bound", script(...steps, write("~/outside.txt", "x")), { own: ["docs/**"] });
  expect(seen().results[0]).toContain("has been denied");
  expect(agent.violations).toEqual(["stash", "app/a.txt", "outside.txt"].map((part) => expect.stringContaining(part)));
  expect([world.read("app/a.txt"), existsSync(join(world.env.HOME, "outside.txt"))]).toEqual(["one\n", false]);
});

test("commands get neither the login nor the way to other sessions, and the model sees them as it wrote them", async () => {
  await spawn(
    "plain",
    script(shell("echo \"[$ANTHROPIC_API_KEY$CLAUDE_CODE_MESSAGING_TOKEN]\" 'it'\\''s' $((6 * 7)) !x")),
  );
  expect(seen().results).toEqual(["[] it's 42 !x"]);
  expect(seen().text).not.toContain("DELEG8_TAG");
});

test.each([
  ["/bin/bash", ""],
  ["/bin/bash", "exit"],
  [Bun.which("zsh"), ""],
])("commands get no key that only the start-up files of %s export, which end with '%s'", async (SHELL, last) => {
  const files = [".bashrc", ".profile", ".zshenv", ".zprofile", ".zshrc"];
  const exporting = (file) => `export ONLY_${file.slice(1)}_KEY=from-start-up\n${file.endsWith("rc") ? last : ""}\n`;
  writeFiles(world.env.HOME, Object.fromEntries(files.map((file) => [file, exporting(file)])));
  const { call } = await world.connect({ env: { SHELL, CALLERS: "kept" } });
  await call("spawn", { agent_id: "a", initial_prompt: script(shell("env")) });
  for (const file of files) rmSync(join(world.env.HOME, file));
  const [variables] = seen().results;
  expect(variables).not.toContain("from-start-up");
  expect(variables).toContain("CALLERS=kept");
  expect(variables).toContain(`SHELL=${Bun.which(basename(SHELL))}`);
});

test("a message steered into the model's last step is answered in the same turn", async () => {
  const last = hold();
  await spawn("late", script(last), { background: true });
  await last.reached;
  await send("late", script("Second."), { mode: "steer", background: true });
  last.release("First.");
  expect((await world.call("wait")).agents).toMatchObject([{ outcome: "completed", text: "First.\n\nSecond." }]);
});

test("each turn costs its own price, also after a resume and in a fork", async () => {
  const reply = () => script({ text: "Done.", tokens: { input: 1000, cached: 10_000, output: 1000 } });
  const first = await spawn("payer", reply());
  expect(first.usage.usd).toBeGreaterThan(0.02);
  process.kill(first.pid, "SIGTERM");
  await eventually(async () => (await world.status("payer")).state === "dead");
  const resumed = await send("payer", reply());
  const fork = await spawn("heir", reply(), { fork_from: "payer" });
  for (const { usage } of [resumed, fork])
    expect(usage).toEqual({ ...first.usage, usd: expect.closeTo(first.usage.usd, 6) });
});

test("a skill of the user's that runs apart passes the gate, and its tokens count", async () => {
  const steps = script(shell("git stash"), { text: "Inner words.", tokens: { input: 7000, output: 10 } });
  writeFiles(world.env.HOME, {
    ".claude/skills/apart/SKILL.md": `---\ndescription: Apart\ncontext: fork\n---\n${steps}`,
  });
  expect(await spawn("skilled", script(tool("Skill", { skill: "apart" }), "Outer words."))).toMatchObject({
    text: "Outer words.",
    violations: [expect.stringContaining("stash")],
    usage: { input_tokens: 7300 },
  });
});

test("the tools that search and read work for a read-only agent, but not in deleg8's own state", async () => {
  const { state } = world.home;
  const allowed = [tool("Grep", { pattern: "heron" }), tool("Glob", { pattern: "app/*.txt" })];
  const refused = [
    tool("Grep", { pattern: "a", path: state }),
    tool("Glob", { pattern: join(state, "*") }),
    tool("Read", { file_path: join(state, "notes.txt") }),
  ];
  writeFiles(state, { "notes.txt": "private" });
  const agent = await spawn("searcher", script(...allowed, ...refused), { sandbox: "read-only" });
  expect(seen().results.slice(0, 2)).toEqual([expect.stringContaining("CLAUDE.md"), expect.stringContaining("a.txt")]);
  expect(agent.violations).toHaveLength(3);
});

test("with Claude Code's own retries on, an overload or a revoked key still reaches the fallback or the user soon", async () => {
  fixture.allowRetries(world.env.HOME);
  const step = ({ model }) => (model.includes("haiku") ? "Took over." : { status: 529, error: "Overloaded" });
  const agent = await spawn("hurried", script(...Array(20).fill(step)), { fallback_model: "haiku" });
  expect(agent).toMatchObject({ outcome: "completed", text: "Took over." });
  const revoked = await send("hurried", script({ status: 401, error: "That key was revoked" }));
  expect(revoked).toMatchObject({ outcome: "failed", error: expect.stringContaining("401") });
  expect(world.model.requests.length).toBeLessThan(10);
});

test("a subscription's limit on one model holds that model until its reset, each time it is hit", async () => {
  const resetsAt = new Date(Math.floor(Date.now() / 1000 + 7200) * 1000);
  const headers = {
    "anthropic-ratelimit-unified-status": "rejected",
    "anthropic-ratelimit-unified-reset": String(resetsAt / 1000),
    "anthropic-ratelimit-unified-representative-claim": "seven_day_opus",
  };
  const claudeAiOauth = {
    accessToken: "made-up",
    expiresAt: Date.now() + 1e9,
    scopes: ["user:inference"],
    subscriptionType: "max",
  };
  const CLAUDE_CONFIG_DIR = join(world.root, "subscriber");
  writeFiles(CLAUDE_CONFIG_DIR, { ".credentials.json": JSON.stringify({ claudeAiOauth }) });
  // The scripted model refuses to be a proxy, so nothing that a subscriber's Claude Code asks of claude.ai leaves.
  const { call } = await world.connect({
    env: { CLAUDE_CONFIG_DIR, ANTHROPIC_API_KEY: "", HTTPS_PROXY: world.model.url },
  });
  await call("spawn", { agent_id: "limited", initial_prompt: "Hello" });
  for (let times = 0; times < 2; times++) {
    const refusing = hold();
    await call("send", { agent_id: "limited", message: script(refusing), mode: "interrupt", background: true });
    await refusing.reached;
    refusing.release({ status: 429, error: "Rate limited", headers });
    const waiting = await eventually(async () => (await world.status("limited")).waiting);
    expect(waiting).toContain(resetsAt.toISOString());
  }
  const other = await call("spawn", { agent_id: "free", model: "sonnet", initial_prompt: "Hello" });
  expect(other.outcome).toBe("completed");
});

test("doctor says when Claude Code has no login", async () => {
  const finding = async (env) =>
    JSON.parse((await world.cli(["doctor", "--json"], { env })).stdout).backends.find(({ name }) => name === "claude");
  expect(await finding()).toMatchObject({ state: "ok" });
  expect(await finding({ ANTHROPIC_API_KEY: "" })).toMatchObject({ detail: expect.stringContaining("auth login") });
});
