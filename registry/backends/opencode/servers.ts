import { z } from "zod";
import { Memo } from "../../memo.ts";
import { tagged } from "../../processes/tags.ts";
import type { Env } from "../../schemas/home.ts";
import type { ListedTool } from "../mcp-tools.ts";

const ANSWER_MS = 30_000;
const strings = z.record(z.string(), z.string()).optional();

/** One of the user's MCP servers, as OpenCode's config has it. */
export const McpServer = z
  .object({
    command: z.array(z.string()).optional(),
    environment: strings,
    url: z.string().optional(),
    headers: strings,
  })
  .catch({});
export type McpServer = z.infer<typeof McpServer>;

const listed = new Memo<ListedTool[]>();

async function list(server: string, config: McpServer, cwd: string, env: Env): Promise<ListedTool[]> {
  const [{ Client }, { StdioClientTransport }, { StreamableHTTPClientTransport }] = await Promise.all([
    import("@modelcontextprotocol/sdk/client/index.js"),
    import("@modelcontextprotocol/sdk/client/stdio.js"),
    import("@modelcontextprotocol/sdk/client/streamableHttp.js"),
  ]);
  const { command: [command = "", ...args] = [], environment, url, headers } = config;
  const transport = url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
    : new StdioClientTransport({ command, args, cwd, env: { ...env, ...environment, ...tagged() }, stderr: "ignore" });
  const client = new Client({ name: "deleg8", version: "1" });
  try {
    await client.connect(transport, { timeout: ANSWER_MS });
    const { tools } = await client.listTools(undefined, { timeout: ANSWER_MS });
    return tools.map(({ name, annotations }) => ({ server, name, readOnly: annotations?.readOnlyHint === true }));
  } finally {
    await client.close();
  }
}

/** OpenCode does not pass on how a server marks its tools, so the server is asked, once. */
export function toolsOf(server: string, config: McpServer, cwd: string, env: Env): Promise<ListedTool[]> {
  return listed.get(JSON.stringify([server, config]), () => list(server, config, cwd, env));
}
