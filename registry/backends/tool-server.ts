import type { JSONRPCRequest, Tool } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { messageOf } from "../refusal.ts";
import { agentTools } from "./agent-tools.ts";
import type { Opening } from "./contract.ts";

export const McpRequest = z.object({ id: z.unknown().optional(), method: z.string(), params: z.unknown().optional() });

const tools = agentTools.map(({ parameters, ...tool }) => ({
  ...tool,
  inputSchema: parameters as Tool["inputSchema"],
  // Otherwise Claude Code hides them behind its tool search.
  _meta: { "anthropic/alwaysLoad": true },
}));

/** Answers one request to the MCP server `name`, which offers the agents' own tools and keeps no state. */
export async function answerMcp(
  name: string,
  { method, params }: z.infer<typeof McpRequest>,
  callTool: Opening["callTool"],
): Promise<{ result: unknown } | { error: unknown }> {
  const [{ Server }, { InMemoryTransport }, { CallToolRequestSchema, ListToolsRequestSchema }] = await loadMcp();
  const server = new Server({ name, version: "1" }, { capabilities: { tools: {} } });
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools }));
  server.setRequestHandler(CallToolRequestSchema, ({ params }) =>
    callTool(params.name, params.arguments ?? {}).then(
      (text) => ({ content: [{ type: "text", text }] }),
      (error) => ({ content: [{ type: "text", text: messageOf(error) }], isError: true }),
    ),
  );
  const [ours, theirs] = InMemoryTransport.createLinkedPair();
  await server.connect(theirs);
  return await new Promise((resolve, reject) => {
    ours.onmessage = (reply) => resolve("result" in reply ? { result: reply.result } : { error: Object(reply).error });
    server.onerror = reject;
    ours.send({ jsonrpc: "2.0", id: 1, method, params: params ?? undefined } as JSONRPCRequest).catch(reject);
  });
}

/** The SDK takes a tenth of a second to load, which is best spent while a backend's process starts. */
export const loadMcp = () =>
  Promise.all([
    // biome-ignore lint/style/noRestrictedImports: this server/ is the SDK's folder, not deleg8's.
    import("@modelcontextprotocol/sdk/server/index.js"),
    import("@modelcontextprotocol/sdk/inMemory.js"),
    import("@modelcontextprotocol/sdk/types.js"),
  ]);
