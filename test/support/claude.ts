import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { shell } from "./model/server.ts";
import { packageRoot, pinnedPrograms, writeFiles } from "./scratch.ts";

/** The real Claude Code, in a world's throw-away home, on its scripted model. */

const CLAUDE = join(pinnedPrograms, "claude");
const KEY = "made-up-for-claude";
export const PLUGIN = ["--plugin-dir", packageRoot];
export const ALLOWED = [
  "--permission-mode",
  "default",
  "--allowedTools=Bash(sleep *),mcp__plugin_deleg8_deleg8__*,mcp__deleg8__*",
];

function start(world, args, { env, ...options }) {
  const own = {
    ANTHROPIC_BASE_URL: world.model.url,
    ANTHROPIC_API_KEY: KEY,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_TMPDIR: world.root,
    // A script calls tools by name, without searching for them first.
    ENABLE_TOOL_SEARCH: "false",
    TERM: "xterm-256color",
  };
  return Bun.spawn([CLAUDE, ...args], { cwd: world.project, env: { ...world.env, ...own, ...env }, ...options });
}

/** Runs it to its end. Gives what it printed, or throws that if it failed. */
export async function claude(world, args, { env, stdin = "ignore" } = {}) {
  const child = start(world, args, { env, stdio: [stdin, "pipe", "pipe"] });
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code !== 0) throw new Error(`claude ${args.join(" ")} exited with ${code}: ${stdout}${stderr}`);
  return stdout;
}

/** An interactive window in a terminal, with the plugin. */
export function openWindow(world, prompt) {
  const seen = {
    hasCompletedOnboarding: true,
    customApiKeyResponses: { approved: [KEY] },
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

/** A script whose steps begin once deleg8's tools are there. Claude Code does not wait long for an MCP server. */
export function withTools(world, ...steps) {
  const next = (request) => {
    if (!request.tools.some((name) => name.endsWith("deleg8__spawn"))) return shell("sleep 0.2");
    const step = steps.shift() ?? "done";
    return typeof step === "function" ? step(request) : step;
  };
  return world.model.script(...Array(300).fill(next));
}
