import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const scripted = (id) => ({
  id,
  contextWindow: 4_000_000,
  maxTokens: 32_000,
  input: ["text", "image"],
  reasoning: true,
  // Dollars for a million tokens.
  cost: { input: 10, output: 100, cacheRead: 0, cacheWrite: 0 },
});

export const omp = {
  /** As `model` takes them. The scripted model sees the part after the slash. */
  model: "scripted/main",
  otherModel: "scripted/spare",
  /** The file of project instructions that the backend reads. */
  instructions: "AGENTS.md",
  /** The user's own files, from their home. */
  settings: ["config.yml", "models.yml", "mcp.json"].map((name) => `.omp/agent/${name}`),
  /** Points the backend, in a throw-away home, at the scripted model. Gives the variables that it needs. */
  prepare(home, url) {
    const folder = join(home, ".omp", "agent");
    const provider = {
      baseUrl: `${url}/v1`,
      apiKey: "SCRIPTED_API_KEY",
      api: "openai-completions",
      models: [scripted("main"), scripted("spare")],
    };
    mkdirSync(folder, { recursive: true });
    writeFileSync(join(folder, "models.yml"), JSON.stringify({ providers: { scripted: provider } }));
    writeFileSync(join(folder, "config.yml"), JSON.stringify({ modelRoles: { default: "scripted/main" } }));
    // omp takes a reply that repeats itself, as scripted ones do, for a loop and asks for another.
    return { SCRIPTED_API_KEY: "made-up-key-for-omp", PI_NO_THINKING_LOOP_GUARD: "1" };
  },
  /** Registers a stdio MCP server in the user's own config. */
  addMcpServer(home, name, [command, ...args]) {
    const file = join(home, ".omp", "agent", "mcp.json");
    const { mcpServers } = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : {};
    writeFileSync(file, JSON.stringify({ mcpServers: { ...mcpServers, [name]: { type: "stdio", command, args } } }));
  },
  /** Runs the bare program once, so that there is a conversation to adopt. */
  async startOutside({ project, env }, prompt) {
    await Bun.$`${env.OMP_BIN ?? "omp"} --print ${prompt} < /dev/null`.cwd(project).env(env).quiet();
  },
};
