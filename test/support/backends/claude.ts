import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { writeFiles } from "../scratch.ts";

const SETTINGS = ".claude/settings.json";
/** A user who lets Claude Code do anything unasked. The gate must hold all the same. */
const permissions = { allow: ["Bash", "Read", "Edit", "Write", "mcp__almanac"], defaultMode: "acceptEdits" };

export const claude = {
  model: "claude-opus-5-6",
  otherModel: "claude-sonnet-5-6",
  key: "made-up-for-claude",
  instructions: "CLAUDE.md",
  settings: [SETTINGS],
  prepare(home, url) {
    writeFiles(home, { [SETTINGS]: JSON.stringify({ permissions, env: { CLAUDE_CODE_MAX_RETRIES: "0" } }) });
    return claude.offline(home, url);
  },
  allowRetries: (home) => writeFiles(home, { [SETTINGS]: JSON.stringify({ permissions }) }),
  offline: (home, url) => ({
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: claude.key,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_TMPDIR: dirname(home),
  }),
  addMcpServer(home, name, [command, ...args]) {
    const file = join(home, ".claude.json");
    const state = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
    const mcpServers = { ...state.mcpServers, [name]: { command, args } };
    writeFiles(home, { ".claude.json": JSON.stringify({ ...state, mcpServers }) });
  },
  async startOutside({ project, env }, prompt) {
    await Bun.$`${env.CLAUDE_BIN ?? "claude"} -p ${prompt} < /dev/null`.cwd(project).env(env).quiet();
  },
};
