import { expect, test } from "bun:test";
import { Host } from "../../registry/machines/host.ts";
import { scratch } from "../support/scratch.ts";

test("a request made as the connection closes counts as cut, not as refused, and is made again", async () => {
  using place = scratch({ git: false });
  const host = new Host("box", { command: () => ["sh"] }, { id: "owner", changed() {}, hasAgent: () => true });
  host.env = place.env;
  const link = await host.connect();
  let tries = 0;
  const task = async () => {
    if (++tries === 1) {
      await new Promise((closed) => {
        link.rpc.onClose(closed);
        link.rpc.end();
      });
    }
    return host.ask("hello", host.stay);
  };
  expect([await host.retryAfterCuts(task, AbortSignal.timeout(30_000)).finally(() => host.close()), tries]).toEqual([
    [],
    2,
  ]);
});
