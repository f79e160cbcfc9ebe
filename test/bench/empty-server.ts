import { Server } from "../../node_modules/@modelcontextprotocol/sdk/dist/esm/server/index.js";
import { StdioServerTransport } from "../../node_modules/@modelcontextprotocol/sdk/dist/esm/server/stdio.js";
import { ListToolsRequestSchema } from "../../node_modules/@modelcontextprotocol/sdk/dist/esm/types.js";

// By path, so that it is the product's copy of the SDK and not one that a backend brought.
const server = new Server({ name: "empty", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [] }));
await server.connect(new StdioServerTransport());
