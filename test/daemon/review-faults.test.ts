import { expect, test } from "bun:test";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { bunCommand } from "../../registry/processes/bun.ts";
import { logFile } from "../../server/home.ts";
import { hold } from "../support/model/server.ts";
import { eventually, writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

/** A world whose daemon is faulty from the start, until `mend` is called. */
async function startFaulty(env) {
  const world = await startWorld({ backends: ["codex"], config: { default_backend: "codex" } });
  writeFiles(world.root, { faulty: "" });
  const flag = join(world.root, "faulty");
  const daemon = Bun.spawn(bunCommand(join(import.meta.dir, "faulty-review.ts"), flag), {
    env: { ...world.env, ...env },
  });
  await daemon.stdout.getReader().read();
  await eventually(() => readFileSync(logFile(world.home), "utf8").includes("a planted fault"));
  return Object.assign(world, { daemon, mend: () => rmSync(flag) });
}

test("a daemon whose review has thrown still leaves when idle, with no call to wake it", async () => {
  await using world = await startFaulty({ DELEG8_LINGER_MS: "200" });
  world.mend();
  expect(await world.daemon.exited).toBe(0);
});

test("its watchdog still learns of later turns, and has them resumed after a crash", async () => {
  await using world = await startFaulty();
  world.mend();
  const [first, resumed] = [hold(), hold()];
  await world.cli(["spawn", "a", world.model.script(first, resumed), "--background"]);
  await first.reached;
  world.daemon.kill("SIGKILL");
  await resumed.reached;
  resumed.release("Back.");
  expect((await world.call("wait", { agent_ids: ["a"] })).agents).toMatchObject([{ text: "Back." }]);
});
