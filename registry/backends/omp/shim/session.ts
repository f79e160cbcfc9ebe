import { readFile } from "node:fs/promises";
import { join } from "node:path";
import * as agentCore from "@oh-my-pi/pi-agent-core";
import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import { reset as forgetInstructions } from "@oh-my-pi/pi-coding-agent/capability";
import { loadAllMCPConfigs, MCPManager } from "@oh-my-pi/pi-coding-agent/mcp";
import { atMost } from "../../../waiting.ts";
import type { Prompt, TurnEnd } from "../../contract.ts";
import type { Chosen, OpenRequest } from "../protocol.ts";
import { choose, findModel } from "./models.ts";
import { OmpTurn } from "./omp-turn.ts";
import { watchRequests } from "./requests.ts";
import { SessionGate, TOOL_NAMES } from "./session-gate.ts";
import { restore, type Sdk } from "./stored.ts";
import { report } from "./to-daemon.ts";

/** omp waits only 250 ms for a server, which would leave most out of the first turn. */
const SERVER_START_MS = 10_000;

/** One conversation: a session made with omp's SDK, whose tools pass the gate. */
export class GatedSession {
  run?: OmpTurn;

  static async create(sdk: Sdk, main: AgentSession, request: OpenRequest): Promise<GatedSession> {
    const { conversation, cwd, from, model, tools } = request;
    // omp pauses for 20 ms before a model call unless it has just done so. Begun now, that passes while the session is made.
    agentCore.yieldIfDue?.().catch(console.error);
    const gate = new SessionGate(conversation, tools);
    const servers = mcpServers(cwd);
    // omp keeps the instructions that it has read for the life of the process.
    forgetInstructions();
    const { session } = await sdk.createAgentSession({
      cwd,
      model: from ? undefined : findModel(main, model),
      modelRegistry: main.modelRegistry,
      // A repository's settings, extensions and tools would run outside the sandbox. Its instructions are only text.
      settings: main.settings,
      disableExtensionDiscovery: true,
      preloadedCustomToolPaths: [],
      enableLsp: false,
      // Through a shared registry, conversations could read each other's history and output.
      agentRegistry: new sdk.AgentRegistry(),
      toolNames: TOOL_NAMES,
      extensions: [(omp) => gate.extend(omp)],
      mcpManager: servers,
      customSystemPrompt: await promptFile(sdk, cwd, "SYSTEM.md"),
      appendSystemPrompt: await promptFile(sdk, cwd, "APPEND_SYSTEM.md"),
    });
    return new GatedSession(sdk, conversation, session, gate, servers);
  }

  /** Nothing of this session reaches the disk or a model. */
  static async warm(sdk: Sdk, main: AgentSession, cwd: string): Promise<void> {
    const made = await GatedSession.create(sdk, main, { conversation: 0, cwd, tools: [] });
    await made.gate.install(made.session).finally(() => made.close());
  }

  private constructor(
    private readonly sdk: Sdk,
    private readonly conversation: number,
    readonly session: AgentSession,
    private readonly gate: SessionGate,
    private readonly servers: MCPManager,
  ) {}

  async begin({ from, model, effort }: OpenRequest): Promise<Chosen & { session: string }> {
    const { session, gate, servers } = this;
    watchRequests(session, (refusal) => this.run?.answered(refusal));
    session.subscribe((event) => this.run?.receive(event));
    if (from) await restore(this.sdk, session, from);
    const chosen = await choose(session, { model, effort });
    if ("model" in chosen) {
      await gate.install(session);
      const offer = (): Promise<void> => session.refreshMCPTools(servers.getTools().map((tool) => gate.mcpTool(tool)));
      servers.setAuthStorage(session.modelRegistry.authStorage);
      servers.setOnToolsChanged(() => offer().catch(console.error));
      await atMost(SERVER_START_MS, connect(servers));
      if (servers.getTools().length > 0) await offer();
      await session.sessionManager.ensureOnDisk();
    }
    return { session: session.sessionManager.getSessionId(), ...chosen };
  }

  prompt(prompt: Prompt): Promise<TurnEnd> {
    if (prompt.text.includes("@")) this.gate.dropMentionedFiles();
    this.run = new OmpTurn(this.session, (event) => report(this.conversation, event));
    return this.run.start(prompt).finally(() => (this.run = undefined));
  }

  async close(): Promise<void> {
    await Promise.all([this.session.dispose(), this.servers.disconnectAll()]);
  }
}

/** A server that names no folder would start in the process's, not the agent's. */
function mcpServers(cwd: string): MCPManager {
  return new MCPManager(cwd, null, async (...request) => {
    const found = await loadAllMCPConfigs(...request);
    const here = Object.entries(found.configs).map(([name, config]) => [
      name,
      { ...config, cwd: Object(config).cwd ?? cwd },
    ]);
    return { ...found, configs: Object.fromEntries(here) };
  });
}

/** Resolves once each of the user's servers has listed its tools or failed. */
async function connect(servers: MCPManager): Promise<void> {
  const starting = new Set<string>();
  const settled = Promise.withResolvers<void>();
  await servers
    .discoverAndConnect({
      enableProjectConfig: false,
      onStatus: (event) => {
        if (event.type !== "connecting") starting.delete(event.serverName);
        else for (const name of event.serverNames) starting.add(name);
        if (starting.size === 0) settled.resolve();
      },
    })
    .catch(console.error);
  if (starting.size > 0) await settled.promise;
}

/** omp's command line reads these files, and its SDK does not. The project's comes before the user's. */
function promptFile(sdk: Sdk, cwd: string, name: string): Promise<string | undefined> {
  return readFile(join(cwd, ".omp", name), "utf8")
    .catch(() => readFile(join(sdk.getAgentDir(), name), "utf8"))
    .catch(() => undefined);
}
