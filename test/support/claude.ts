import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { freshClone } from "../install/machine.ts";
import { claude as fixture } from "./backends/claude.ts";
import { shell, tool } from "./model/server.ts";
import { packageRoot, pinnedPrograms, writeFiles } from "./scratch.ts";

/** The real Claude Code, in a world's throw-away home, on its scripted model. */

const CLAUDE = join(pinnedPrograms, "claude");
export const PLUGIN = ["--plugin-dir", packageRoot];
export const ALLOWED = [
  "--permission-mode",
  "default",
  "--allowedTools=Bash(sleep *),mcp__plugin_deleg8_deleg8__*,mcp__deleg8__*",
];

function start(world, args, { env, ...options }) {
  const own = { ...fixture.offline(world.env.HOME, world.model.url), TERM: "xterm-256color" };
  return Bun.spawn([CLAUDE, ...args], { cwd: world.project, env: { ...world.env, ...own, ...env }, ...options });
}

/** Runs it to its end. Gives what it printed, or throws that if it failed. */
export async function claude(world, args, { env, stdin = "ignore" } = {}) {
  const child = start(world, args, { env, stdio: [stdin, "pipe", "pipe"] });
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code !== 0) throw new Error(`claude ${args.join(" ")} exited with ${code}: ${stdout}${stderr}`);
  return stdout;
}

/** As a user installs it, but with the dependencies that are here already. */
export async function installPlugin(world) {
  const clone = freshClone(world);
  symlinkSync(join(packageRoot, "node_modules"), join(clone, "node_modules"));
  await claude(world, ["plugin", "marketplace", "add", clone]);
  await claude(world, ["plugin", "install", "deleg8@deleg8"]);
}

/** An interactive window in a terminal, with the plugin. */
export function openWindow(world, prompt) {
  const seen = {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [fixture.key] },
    projects: { [world.project]: { hasTrustDialogAccepted: true } },
  };
  writeFiles(world.env.HOME, { ".claude.json": JSON.stringify(seen) });
  let shown = "";
  const terminal = { cols: 200, rows: 50, data: (_, bytes) => (shown += Buffer.from(bytes)) };
  const child = start(world, [...PLUGIN, ...ALLOWED, ...(prompt ? [prompt] : [])], { terminal });
  return {
    pid: child.pid,
    /** All that it has drawn, without the spaces, which it may draw by moving the cursor. */
    drawn: () => stripVTControlCharacters(shown).replace(/\s/g, ""),
    type: (keys) => child.terminal.write(keys),
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.exited;
      child.terminal.close();
    },
  };
}

/** A session that is driven through streamed input, as editors drive it. */
export function openStream(world, prompt) {
  const formats = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"];
  const child = start(world, [...formats, ...PLUGIN, ...ALLOWED], { stdio: ["pipe", "ignore", "inherit"] });
  child.stdin.write(`${JSON.stringify({ type: "user", message: { role: "user", content: prompt } })}\n`);
  child.stdin.flush();
  return {
    pid: child.pid,
    endInput: () => child.stdin.end(),
    exited: child.exited,
    async [Symbol.asyncDispose]() {
      child.kill();
      await child.exited;
    },
  };
}

/**
 * A script whose steps begin once deleg8's tools are loaded. Like a real model, it looks for them only if the server's
 * instructions have reached it. Claude Code does not wait long for an MCP server.
 */
export function withTools(world, ...steps) {
  const next = (request) => {
    const query = /one tool search for \\"(\w+)/.exec(request.text)?.[1];
    if (!request.tools.some((name) => name.endsWith("deleg8__spawn")))
      return query ? tool("ToolSearch", { query, max_results: 20 }) : shell("sleep 0.2");
    const step = steps.shift() ?? "done";
    return typeof step === "function" ? step(request) : step;
  };
  return world.model.script(...Array(300).fill(next));
}
