import { join } from "node:path";
import type { McpServerStdio } from "@agentclientprotocol/sdk/unstable";
import { bunCommand } from "../../processes/bun.ts";
import type { Home } from "../../schemas/home.ts";
import { type Channel, openChannel } from "../channel.ts";
import type { Opening } from "../contract.ts";
import { answerMcp, McpRequest } from "../tool-server.ts";

export const TOOL_SERVER = "deleg8";

/**
 * One agent's own tools as an MCP server, for a program that loads no shim. The bridge runs in the agent's sandbox,
 * which hides deleg8's sockets, so `address` must be among the process's needs.
 */
export function serveTools(home: Home, { callTool }: Opening): Channel & { server: McpServerStdio } {
  const channel = openChannel(home, (request) => answerMcp(TOOL_SERVER, McpRequest.parse(request), callTool));
  const [command = "", ...args] = bunCommand(join(import.meta.dir, "bridge.ts"), channel.address);
  return { ...channel, server: { name: TOOL_SERVER, command, args, env: [] } };
}
