import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../scratch.ts";

const FOLDER = ".config/opencode";
const CONFIG = `${FOLDER}/opencode.json`;

const scripted = {
  limit: { context: 4_000_000, output: 32_000 },
  modalities: { input: ["text", "image"], output: ["text"] },
  attachment: true,
  reasoning: true,
  // Dollars for a million tokens.
  cost: { input: 10, output: 100 },
};

export const opencode = {
  model: "scripted/main",
  otherModel: "scripted/spare",
  instructions: "AGENTS.md",
  settings: [CONFIG],
  prepare(home, url) {
    const config = {
      $schema: "https://opencode.ai/config.json",
      model: opencode.model,
      enabled_providers: ["scripted"],
      provider: {
        scripted: {
          npm: "@ai-sdk/openai-compatible",
          options: { baseURL: `${url}/v1`, apiKey: "{env:SCRIPTED_OPENCODE_KEY}" },
          models: { main: scripted, spare: scripted },
        },
      },
    };
    const dependencies = { "@opencode-ai/plugin": "*" };
    writeFiles(home, {
      [CONFIG]: JSON.stringify(config),
      // With these, OpenCode takes its plugin package for installed and does not go to the network for it.
      [`${FOLDER}/package-lock.json`]: JSON.stringify({ packages: { "": { dependencies } } }),
      [`${FOLDER}/node_modules/.keep`]: "",
    });
    return {
      SCRIPTED_OPENCODE_KEY: "made-up-key-for-opencode",
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_AUTOUPDATE: "1",
    };
  },
  /** Changes the user's own config. */
  configure(home, change) {
    const config = JSON.parse(readFileSync(join(home, CONFIG), "utf8"));
    writeFiles(home, { [CONFIG]: JSON.stringify({ ...config, ...change(config) }) });
  },
  addMcpServer(home, name, command) {
    opencode.configure(home, ({ mcp }) => ({ mcp: { ...mcp, [name]: { type: "local", command } } }));
  },
  async startOutside({ project, env }, prompt) {
    await Bun.$`${env.OPENCODE_BIN ?? "opencode"} run ${prompt} < /dev/null`
      .cwd(project)
      .env({ ...env, PWD: project })
      .quiet();
  },
};
