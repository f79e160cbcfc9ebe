import { randomBytes, timingSafeEqual } from "node:crypto";
import { z } from "zod";
import { messageOf } from "../../refusal.ts";
import { agentTools } from "../agent-tools.ts";
import type { Opening } from "../contract.ts";
import { LARGEST_FRAME } from "../frames.ts";
import { METHOD_NOT_FOUND } from "./protocol.ts";
import { SERVER } from "./settings.ts";

const Params = z.object({ protocolVersion: z.string(), name: z.string(), arguments: z.unknown() }).partial();
const Message = z.object({ id: z.unknown().optional(), method: z.string(), params: Params.default({}) });
const tools = agentTools.map(({ name, description, parameters }) => ({ name, description, inputSchema: parameters }));

async function resultOf(
  { method, params }: z.infer<typeof Message>,
  callTool: Opening["callTool"],
): Promise<object | undefined> {
  if (method === "initialize") {
    return {
      protocolVersion: params.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: SERVER, version: "1" },
    };
  }
  if (method === "tools/list") return { tools };
  if (method !== "tools/call") return undefined;
  try {
    return { content: [{ type: "text", text: await callTool(params.name ?? "", params.arguments ?? {}) }] };
  } catch (error) {
    return { content: [{ type: "text", text: messageOf(error) }], isError: true };
  }
}

export interface Endpoint {
  readonly url: string;
  readonly token: string;
  /** Whether Codex has connected. */
  reached: boolean;
  close(): void;
}

/**
 * One thread's MCP server, over HTTP on loopback. Codex has no transport for unix sockets, and would start a stdio
 * server once for each thread. Anyone on the machine can reach a port, so a request needs the thread's token.
 */
export function openEndpoint(callTool: Opening["callTool"]): Endpoint {
  const token = randomBytes(24).toString("hex");
  const expected = Bun.SHA256.hash(`Bearer ${token}`);
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    development: false,
    maxRequestBodySize: LARGEST_FRAME,
    async fetch(request, self) {
      const given = Bun.SHA256.hash(request.headers.get("authorization") ?? "");
      if (!timingSafeEqual(given, expected)) return new Response(null, { status: 403 });
      if (request.method !== "POST") return new Response(null, { status: 405 });
      endpoint.reached = true;
      self.timeout(request, 0);
      const message = Message.parse(await request.json());
      if (message.id === undefined) return new Response(null, { status: 202 });
      const result = await resultOf(message, callTool);
      const error = result ? undefined : { code: METHOD_NOT_FOUND, message: `No method ${message.method}.` };
      return Response.json({ jsonrpc: "2.0", id: message.id, result, error });
    },
    error: () => new Response(null, { status: 500 }),
  });
  const endpoint: Endpoint = {
    url: server.url.href,
    token,
    reached: false,
    close: () => void server.stop(true),
  };
  return endpoint;
}
