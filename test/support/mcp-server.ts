import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";

// Stands for an MCP server of the user's own.
const server = new McpServer({ name: "almanac", version: "1" });
server.registerTool("tide", { description: "Gives the time of high tide" }, () => ({
  content: [{ type: "text", text: "high tide at noon" }],
}));
server.registerTool("moon", { description: "Gives the moon's phase", annotations: { readOnlyHint: true } }, () => ({
  content: [{ type: "text", text: "the moon is full" }],
}));
await server.connect(new StdioServerTransport());
