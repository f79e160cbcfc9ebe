import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../scratch.ts";

const SETTINGS = ".gemini/settings.json";

export const gemini = {
  model: "gemini-2.5-pro",
  otherModel: "gemini-3.8-flash",
  instructions: "GEMINI.md",
  settings: [SETTINGS],
  prepare(home, url) {
    const settings = {
      // Scripts repeat themselves.
      model: { name: gemini.model, disableLoopDetection: true },
      // Each retry would take five seconds or more.
      general: { maxAttempts: 1 },
      privacy: { usageStatisticsEnabled: false },
      security: { auth: { selectedType: "gemini-api-key" } },
    };
    writeFiles(home, { [SETTINGS]: JSON.stringify(settings) });
    return { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "made-up-key-for-gemini" };
  },
  /** Changes the user's own settings. */
  configure(home, change) {
    const settings = JSON.parse(readFileSync(join(home, SETTINGS), "utf8"));
    writeFiles(home, { [SETTINGS]: JSON.stringify({ ...settings, ...change(settings) }) });
  },
  allowRetries(home) {
    gemini.configure(home, () => ({ general: {} }));
  },
  addMcpServer(home, name, [command, ...args]) {
    gemini.configure(home, ({ mcpServers }) => ({ mcpServers: { ...mcpServers, [name]: { command, args } } }));
  },
  async startOutside({ project, env }, prompt) {
    const trusted = { ...env, GEMINI_CLI_TRUST_WORKSPACE: "true", GEMINI_CLI_NO_RELAUNCH: "true" };
    await Bun.$`${env.GEMINI_BIN ?? "gemini"} --prompt ${prompt} < /dev/null`.cwd(project).env(trusted).quiet();
  },
};
