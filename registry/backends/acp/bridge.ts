import { ask } from "../ask.ts";

// A stdio MCP server that passes each request to the daemon. One runs for each agent, so it loads no library.
const address = process.argv[2] ?? "";

async function forward(line: string): Promise<void> {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined || method === undefined) return;
  const answer = await ask<object>(address, { method, params }).catch((error) => ({
    error: { code: -32603, message: `deleg8 did not answer: ${error.message}` },
  }));
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, ...answer })}\n`);
}

for await (const line of console) if (line) forward(line).catch(console.error);
process.exit();
