import { mkdtemp, realpath, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { z } from "zod";
import { bunCommand } from "../../processes/bun.ts";
import { messageOf } from "../../refusal.ts";
import type { Home } from "../../schemas/home.ts";
import { agentTools } from "../agent-tools.ts";
import { openChannel } from "../channel.ts";
import type { Opening } from "../contract.ts";
import { type McpServer, METHOD_NOT_FOUND } from "./protocol.ts";

export const TOOL_SERVER = "deleg8";

const McpRequest = z.object({
  method: z.string(),
  params: z.object({ protocolVersion: z.unknown(), name: z.string(), arguments: z.unknown() }).partial().default({}),
});

export interface ToolServer {
  server: McpServer;
  /** Holds the socket, which offers nothing but the tools. */
  folder: string;
  close(): Promise<void>;
}

/** One agent's own tools as an MCP server, for a program that loads no shim. */
export async function serveTools(home: Home, opening: Opening): Promise<ToolServer> {
  // The bridge runs in the agent's sandbox, which hides the folder of sockets. Beside that, a path is short enough.
  const folder = await realpath(await mkdtemp(join(dirname(home.sockets), "t")));
  const channel = openChannel({ ...home, sockets: folder }, (request) => answer(McpRequest.parse(request), opening));
  const [command = "", ...args] = bunCommand(join(import.meta.dir, "bridge.ts"), channel.address);
  return {
    server: { name: TOOL_SERVER, command, args, env: [] },
    folder,
    async close() {
      channel.close();
      await rm(folder, { recursive: true, force: true });
    },
  };
}

async function answer({ method, params }: z.infer<typeof McpRequest>, opening: Opening): Promise<object> {
  switch (method) {
    case "initialize": {
      // Plain tools are the same in every version of MCP.
      const { protocolVersion } = params;
      const serverInfo = { name: TOOL_SERVER, version: "1" };
      return { result: { protocolVersion, capabilities: { tools: {} }, serverInfo } };
    }
    case "ping":
      return { result: {} };
    case "tools/list":
      return { result: { tools: agentTools.map(({ parameters, ...tool }) => ({ ...tool, inputSchema: parameters })) } };
    case "tools/call": {
      const result = await opening.callTool(params.name ?? "", params.arguments ?? {}).then(
        (text) => ({ content: [{ type: "text", text }] }),
        (error) => ({ content: [{ type: "text", text: messageOf(error) }], isError: true }),
      );
      return { result };
    }
    default:
      return { error: { code: METHOD_NOT_FOUND, message: `Method not found: ${method}` } };
  }
}
