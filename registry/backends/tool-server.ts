import { z } from "zod";
import { messageOf } from "../refusal.ts";
import { agentTools } from "./agent-tools.ts";
import type { Opening } from "./contract.ts";
import { METHOD_NOT_FOUND, type Reply } from "./peer.ts";

export const McpRequest = z.object({
  id: z.unknown().optional(),
  method: z.string(),
  params: z.object({ protocolVersion: z.unknown(), name: z.string(), arguments: z.unknown() }).partial().default({}),
});

const tools = agentTools.map(({ parameters, ...tool }) => ({ ...tool, inputSchema: parameters }));

/** Offers the agents' own tools as the MCP server `name`. It is small, so the daemon need not load the SDK. */
export async function answerMcp(
  name: string,
  { method, params }: z.infer<typeof McpRequest>,
  callTool: Opening["callTool"],
): Promise<Reply> {
  switch (method) {
    case "initialize": {
      // Plain tools are the same in every version of MCP.
      const { protocolVersion } = params;
      return { result: { protocolVersion, capabilities: { tools: {} }, serverInfo: { name, version: "1" } } };
    }
    case "ping":
      return { result: {} };
    case "tools/list":
      return { result: { tools } };
    case "tools/call":
      return callTool(params.name ?? "", params.arguments ?? {}).then(
        (text) => ({ result: { content: [{ type: "text", text }] } }),
        (error) => ({ result: { content: [{ type: "text", text: messageOf(error) }], isError: true } }),
      );
    default:
      return { error: { code: METHOD_NOT_FOUND, message: `Method not found: ${method}` } };
  }
}
