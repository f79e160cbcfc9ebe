import { randomBytes, timingSafeEqual } from "node:crypto";
import { inBackground } from "../../background.ts";
import type { Opening } from "../contract.ts";
import { LARGEST_MESSAGE } from "../json-lines.ts";
import { answerMcp, McpRequest } from "../tool-server.ts";
import { SERVER } from "./settings.ts";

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
    maxRequestBodySize: LARGEST_MESSAGE,
    async fetch(request: Request, self: Bun.Server<undefined>): Promise<Response> {
      const given = Bun.SHA256.hash(request.headers.get("authorization") ?? "");
      if (!timingSafeEqual(given, expected)) return new Response(null, { status: 403 });
      if (request.method !== "POST") return new Response(null, { status: 405 });
      endpoint.reached = true;
      self.timeout(request, 0);
      const message = McpRequest.parse(await request.json());
      if (message.id === undefined) return new Response(null, { status: 202 });
      return Response.json({ jsonrpc: "2.0", id: message.id, ...(await answerMcp(SERVER, message, callTool)) });
    },
    error: () => new Response(null, { status: 500 }),
  });
  const endpoint: Endpoint = {
    url: server.url.href,
    token,
    reached: false,
    close: () => inBackground(server.stop(true)),
  };
  return endpoint;
}
