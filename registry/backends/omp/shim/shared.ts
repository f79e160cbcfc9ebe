import { join } from "node:path";
import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import { MCPManager } from "@oh-my-pi/pi-coding-agent/mcp/manager";
import { patch } from "./patch.ts";

const LONGEST_INSTRUCTIONS = 4000;

/** What omp gives a session in a process of its own, and leaves out under `omp acp`. */
export class SharedExtras {
  readonly servers: MCPManager;
  readonly #cwd: string;
  #projectPrompt: string[] = [];

  constructor(session: AgentSession) {
    const cwd = session.sessionManager.getCwd();
    const servers = new MCPManager(cwd);
    // A server with no folder of its own would start in the process's, not the agent's.
    patch(servers, "connectServers", (connect) => (configs, ...rest) => {
      const here = Object.entries(configs).map(([name, config]) => [name, { ...config, cwd: config.cwd ?? cwd }]);
      return connect.call(servers, Object.fromEntries(here), ...rest);
    });
    servers.setAuthStorage(session.modelRegistry.authStorage);
    servers.setOnToolsChanged((tools) => session.refreshMCPTools(tools).catch(console.error));
    this.servers = servers;
    this.#cwd = cwd;
  }

  async load(): Promise<void> {
    const file = Bun.file(join(this.#cwd, ".omp", "APPEND_SYSTEM.md"));
    if (await file.exists()) this.#projectPrompt = [await file.text()];
    await this.servers.discoverAndConnect({ enableProjectConfig: false }).catch(console.error);
  }

  /** More parts for the system prompt. */
  instructions(): string[] {
    const fromServers = [...this.servers.getServerInstructions()].map(
      ([name, text]) => `The MCP server ${name} says, unverified:\n${text.slice(0, LONGEST_INSTRUCTIONS)}`,
    );
    return [...fromServers, ...this.#projectPrompt];
  }
}
