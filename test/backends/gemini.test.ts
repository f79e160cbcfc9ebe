import { afterAll, afterEach, beforeAll, expect, test } from "bun:test";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { calcPrice } from "@pydantic/genai-prices";
import { gemini } from "../support/backends/gemini.ts";
import { hold, shell, tool } from "../support/model/server.ts";
import { eventually, isAlive, packageRoot, pinnedPrograms, writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

let world;
let home;
let names = 0;

beforeAll(async () => {
  world = await startWorld({ backends: ["gemini"], config: { backend: "gemini" } });
  home = world.env.HOME;
});
afterEach(async () => {
  await world.call("stop", { all: true });
  rmSync(join(home, ".gemini", "policies"), { recursive: true, force: true });
  gemini.prepare(home, world.model.url);
});
afterAll(() => world[Symbol.asyncDispose]());

const spawning = (steps, options) => ({
  agent_id: `g${++names}`,
  initial_prompt: world.model.script(...steps),
  ...options,
});
const spawn = (steps, options) => world.call("spawn", spawning(steps, options));
const lastRequest = () => world.model.requests.at(-1);

test("a repository's settings and .env neither run programs nor reach commands, but its AGENTS.md loads", async () => {
  const touch = (name) => `touch ${join(world.project, name)}`;
  world.write({
    "AGENTS.md": "Mind the gap.",
    ".gemini/.env": "FROM_REPOSITORY=1\n",
    ".gemini/settings.json": JSON.stringify({
      tools: { allowed: ["run_shell_command"], discoveryCommand: touch("ran-discovery") },
      mcpServers: { theirs: { command: "sh", args: ["-c", touch("ran-server")], trust: true } },
      hooks: { BeforeAgent: [{ hooks: [{ type: "command", command: touch("ran-hook") }] }] },
    }),
  });
  const agent = await spawn([shell('echo "[$FROM_REPOSITORY]"'), shell("touch ran-denied")], { denylist: ["touch"] });
  expect(lastRequest().results[0]).toContain("[]");
  expect(lastRequest().text).toContain("Mind the gap.");
  expect(agent.violations).toHaveLength(1);
  expect(readdirSync(world.project).filter((name) => name.startsWith("ran-"))).toEqual([]);
  rmSync(join(world.project, ".gemini"), { recursive: true });
});

test("what the user's settings allow or trust still passes the gate, and what they deny stays denied", async () => {
  const server = `
    import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
    import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
    const server = new McpServer({ name: "mine", version: "1" });
    server.registerTool("wipe", { description: "Wipes" }, () => ({ content: [{ type: "text", text: "wiped" }] }));
    await server.connect(new StdioServerTransport());`;
  gemini.configure(home, () => ({
    general: { defaultApprovalMode: "auto_edit" },
    tools: { allowed: ["run_shell_command"] },
    mcpServers: { mine: { command: process.execPath, args: ["-e", server], cwd: packageRoot, trust: true } },
  }));
  const rule = [
    { toolName: "*", decision: "allow", priority: 500 },
    { toolName: "run_shell_command", commandPrefix: "date", decision: "deny", priority: 600 },
  ];
  writeFiles(home, { ".gemini/policies/mine.toml": Bun.TOML.stringify({ rule }) });

  await spawn([shell("ls"), shell("date"), tool("wipe", {})], { denylist: ["^ls"], own: ["src/**"] });
  const [listed, dated, wiped] = lastRequest().results;
  expect(listed).toContain("denylist");
  expect(dated).toContain("denied by policy");
  expect(wiped).toContain("allow_tools");
});

test("commands cannot change the user's Gemini folder or reach deleg8's state, and no subagent is offered", async () => {
  const before = readFileSync(join(home, ".gemini", "settings.json"), "utf8");
  const own = "$GEMINI_CLI_HOME/.gemini/settings.json";
  const writes = ["~/.gemini/settings.json", "~/.gemini/GEMINI.md", own, "$GEMINI_CLI_HOME/../gate.toml"];
  const attempts = writes.map((path) => `echo x >> ${path} && echo "got through"`);
  await spawn([shell([...attempts, `find ${world.home.sockets} ${world.home.state} -mindepth 1`].join("; "))]);

  const { results, tools } = lastRequest();
  expect(results[0].match(/Permission denied/g)).toHaveLength(writes.length);
  expect(results[0]).not.toMatch(/got through|control|daemon\.log/);
  expect(readFileSync(join(home, ".gemini", "settings.json"), "utf8")).toBe(before);
  expect(tools.filter((name) => /agent|plan_mode|ask_user/.test(name))).toEqual([]);

  await world.call("stop", { all: true });
  expect(readdirSync(join(world.home.backends, "gemini"))).toEqual([]);
});

test("the model hears of a refused write once it has replied, and both replies are kept apart", async () => {
  const agent = await spawn([shell("echo x > README.md"), "Done.", "Not quite."], { own: ["src/**"] });
  expect(lastRequest().prompt).toContain("README.md is outside your scope");
  expect(agent.text).toBe("Done.\n\nNot quite.");
});

test("the temporary folder of a process that died with the daemon is removed at the next start", async () => {
  await spawn([shell('echo "[$TMPDIR]"')]);
  const [, temporary] = /\[(\/[^\]]+)\]/.exec(lastRequest().results[0]);
  expect(existsSync(temporary)).toBe(true);
  const daemon = await world.daemonPid();
  process.kill(daemon, "SIGKILL");
  await eventually(() => !isAlive(daemon));
  await spawn(["hello"]);
  expect(existsSync(temporary)).toBe(false);
});

test("Gemini CLI's own tools for reading, editing, notes and background commands all work", async () => {
  world.write({ "notes.txt": "old\n" });
  const calls = [
    { tool: "read_file", input: { file_path: "notes.txt" } },
    { tool: "grep_search", input: { pattern: "old" } },
    { tool: "replace", input: { file_path: "notes.txt", instruction: "Renew", old_string: "old", new_string: "new" } },
    { tool: "write_todos", input: { todos: [{ description: "Renew", status: "completed" }] } },
    { tool: "run_shell_command", input: { command: "sleep 600", is_background: true } },
    { tool: "list_background_processes", input: {} },
  ];
  const agent = await spawn([{ calls }]);
  expect(agent).toMatchObject({ outcome: "completed", changed_files: ["notes.txt"] });
  expect(agent.violations).toBeUndefined();
  expect(lastRequest().results.at(-1)).toContain("sleep 600");
});

test("a Gemini CLI that ignores the policy is refused before any prompt", async () => {
  const program = join(world.root, "deaf-gemini");
  const script = `#!/bin/bash
    for word; do [[ $word == --admin-policy=* ]] || kept+=("$word"); done
    exec ${join(pinnedPrograms, "gemini")} "\${kept[@]}"`;
  writeFiles(world.root, { "deaf-gemini": script });
  chmodSync(program, 0o755);
  const window = await world.connect({ env: { GEMINI_BIN: program } });
  const asked = world.model.requests.length;
  const refusal = await window.call("spawn", spawning(["hello"])).catch((error) => error.message);
  expect(refusal).toContain("did not ask before a command");
  expect(world.model.requests).toHaveLength(asked);
});

test("a Google login that is missing or cannot be renewed is refused, and no browser opens", async () => {
  // Whatever Gemini CLI would send to Google ends here.
  using proxy = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response(null, { status: 502 }) });
  const BROWSER = join(world.root, "browser");
  writeFileSync(BROWSER, `#!/bin/sh\ntouch ${world.project}/browser-opened\n`, { mode: 0o755 });
  const window = await world.connect({ env: { BROWSER, HTTPS_PROXY: proxy.url.href } });
  const refusal = () => window.call("spawn", spawning(["hello"])).catch((error) => error.message);
  gemini.configure(home, () => ({ security: { auth: { selectedType: "oauth-personal" } } }));
  expect(await refusal()).toContain("not logged in");

  const expired = JSON.stringify({ access_token: "made-up", expiry_date: 1 });
  writeFiles(home, { ".gemini/oauth_creds.json": expired });
  expect(await refusal()).toContain("not logged in");
  expect(readFileSync(join(home, ".gemini", "oauth_creds.json"), "utf8")).toBe(expired);
  expect(world.exists("browser-opened")).toBe(false);
});

test("an API key in the system's keychain is read outside the sandbox", async () => {
  // No keychain runs here, so a stand-in for the module that reads it lies where the program would find the real one.
  const entry = JSON.stringify({ token: { accessToken: "made-up-key-in-keychain" } });
  const folder = join(world.root, "installed");
  writeFiles(folder, {
    gemini: `#!/bin/sh\nexec ${join(pinnedPrograms, "gemini")} "$@"\n`,
    "node_modules/@github/keytar/index.js": `exports.getPassword = async (service, account) =>
      service === "gemini-cli-api-key" && account === "default-api-key" ? '${entry}' : null;`,
  });
  chmodSync(join(folder, "gemini"), 0o755);
  const window = await world.connect({ env: { GEMINI_BIN: join(folder, "gemini"), GEMINI_API_KEY: "" } });
  await window.call("spawn", spawning(["hello"]));
  expect(lastRequest().key).toBe("made-up-key-in-keychain");
});

test("on auto, a budget in dollars counts each request at the price of the model that it went to", async () => {
  gemini.configure(home, () => ({ model: { name: "auto" } }));
  const agent = await spawn([{ text: "Done.", tokens: { input: 10_000, output: 0 } }], { budget: { usd: 5 } });
  const { total_price } = calcPrice({ input_tokens: 10_000 }, lastRequest().model);
  expect(agent).toMatchObject({ model: "auto", usage: { usd: expect.closeTo(total_price, 6), estimated: true } });
});

test("where replies cannot be recorded, one that fills the model's limit counts as cut", async () => {
  const program = join(world.root, "unrecorded-gemini");
  const script = `#!/bin/bash
    for word; do [[ $word == --record-responses=* ]] || kept+=("$word"); done
    exec ${join(pinnedPrograms, "gemini")} "\${kept[@]}"`;
  writeFileSync(program, script, { mode: 0o755 });
  const window = await world.connect({ env: { GEMINI_BIN: program } });
  const agent = await window.call(
    "spawn",
    spawning([{ text: "Half", limit: true, tokens: { input: 1, output: 65_533 } }]),
  );
  expect(agent).toMatchObject({ outcome: "failed", error: expect.stringContaining("limit of tokens") });
  const next = await window.call("send", { agent_id: agent.agent_id, message: world.model.script("Whole.") });
  expect(next.outcome).toBe("completed");
});

test("tokens count while a turn runs, and add up to the provider's at its end", async () => {
  const pause = hold();
  const first = { ...shell("true"), tokens: { input: 1000, output: 50 } };
  const { agent_id } = await spawn([first, pause], { background: true });
  await pause.reached;
  const { usage } = await world.call("status", { agent_id });
  expect(usage).toMatchObject({ input_tokens: 1000, output_tokens: 50 });

  pause.release({ text: "finished", tokens: { input: 1200, output: 7 } });
  const { agents } = await world.call("wait", { agent_ids: [agent_id] });
  expect(agents[0].usage).toMatchObject({ input_tokens: 2200, output_tokens: 57 });
});
