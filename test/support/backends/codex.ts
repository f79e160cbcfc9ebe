import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../scratch.ts";

const CONFIG = ".codex/config.toml";

export const codex = {
  /** Like most of Codex's models, these two call their tools from JavaScript. */
  model: "gpt-6-sol",
  otherModel: "gpt-6-luna",
  /** This one calls them directly. Before a switch to it Codex has the old model sum up. */
  plainModel: "gpt-5.5",
  instructions: "AGENTS.md",
  settings: [CONFIG],
  prepare(home, url) {
    // Plugins and analytics would reach the network. The window is the model's largest, which holds a 2 MB prompt.
    const config = `model = "${codex.model}"
model_provider = "scripted"
model_context_window = 872000
analytics.enabled = false
features.plugins = false

[model_providers.scripted]
name = "scripted"
base_url = "${url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_CODEX_KEY"
request_max_retries = 0
stream_max_retries = 0
`;
    writeFiles(home, { [CONFIG]: config });
    return { SCRIPTED_CODEX_KEY: "made-up-key-for-codex" };
  },
  /** Lets the backend try a request again, as it does for users. */
  allowRetries(home) {
    const config = readFileSync(join(home, CONFIG), "utf8");
    writeFiles(home, { [CONFIG]: config.replace("stream_max_retries = 0", "stream_max_retries = 2") });
  },
  addMcpServer(home, name, [command, ...args]) {
    const entry = `command = ${JSON.stringify(command)}\nargs = ${JSON.stringify(args)}\nrequired = true`;
    appendFileSync(join(home, CONFIG), `\n[mcp_servers.${name}]\n${entry}\nomit_tools_from = ["deferred"]\n`);
  },
  async startOutside({ project, env }, prompt) {
    await Bun.$`${env.CODEX_BIN ?? "codex"} exec --skip-git-repo-check ${prompt} < /dev/null`
      .cwd(project)
      .env(env)
      .quiet();
  },
};
