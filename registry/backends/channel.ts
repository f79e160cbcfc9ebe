import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { inBackground } from "../background.ts";
import { messageOf } from "../refusal.ts";
import type { Home } from "../schemas/home.ts";
import { LARGEST_MESSAGE } from "./json-lines.ts";

export interface Channel {
  /** The socket's path, which a shim gets as `DELEG8_GATE` and passes to `ask`. */
  readonly address: string;
  close(): void;
}

/**
 * The one way for a shim to reach the daemon: a socket for that process alone, which offers nothing but `answer`.
 * `signal` fires when the shim stops waiting.
 */
export function openChannel(home: Home, answer: (question: unknown, signal: AbortSignal) => Promise<unknown>): Channel {
  const address = join(home.sockets, `g${randomBytes(4).toString("hex")}`);
  const server = Bun.serve({
    unix: address,
    maxRequestBodySize: LARGEST_MESSAGE,
    async fetch(request: Request, self: Bun.Server<undefined>): Promise<Response> {
      // A question waits as long as a lock is held.
      self.timeout(request, 0);
      return Response.json((await answer(await request.json(), request.signal)) ?? null);
    },
    error: (error) => new Response(messageOf(error), { status: 500 }),
  });
  return {
    address,
    close(): void {
      inBackground(server.stop(true));
      rmSync(address, { force: true });
    },
  };
}
