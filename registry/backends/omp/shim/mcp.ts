import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import { MCPManager } from "@oh-my-pi/pi-coding-agent/mcp/manager";

const PATIENCE_MS = 10_000;

/** `omp acp` leaves MCP servers to its client, so each of its sessions gets the user's own here. */
export async function startServers(session: AgentSession): Promise<MCPManager> {
  const manager = new MCPManager(session.sessionManager.getCwd());
  manager.setAuthStorage(session.modelRegistry.authStorage);
  manager.setOnToolsChanged((tools) => session.refreshMCPTools(tools).catch(console.error));
  await manager.discoverAndConnect({ enableProjectConfig: false }).catch(console.error);
  return manager;
}

/** omp waits only 250 ms for a server, which would leave most out of the first turn. */
export async function awaitServers(session: AgentSession, manager: MCPManager | undefined): Promise<void> {
  if (!manager) return;
  const { promise: overdue, resolve } = Promise.withResolvers<void>();
  const timer = setTimeout(resolve, PATIENCE_MS);
  await Promise.race([manager.waitForPendingConnections(), overdue]);
  clearTimeout(timer);
  const tools = manager.getTools();
  if (tools.length > 0) await session.refreshMCPTools(tools);
}
