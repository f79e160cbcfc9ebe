import { expect, test } from "bun:test";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deleg8Command, startWorld } from "../support/world.ts";

test("a disk that is nearly full keeps turns queued, says why, and lets them go on once there is room", async () => {
  await using world = await startWorld({ backends: ["codex"] });
  const cwd = join(world.project, "small");
  mkdirSync(cwd);
  const small = ["bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", cwd];
  await Bun.spawn([...small, ...deleg8Command, "daemon", "start"], { env: world.env, stdout: "ignore" }).exited;
  const filler = `/proc/${await world.daemonPid()}/root${cwd}/filler`;
  writeFileSync(filler, Buffer.alloc(3_900_000));

  const options = { initial_prompt: "Hello", cwd, sandbox: "full-access" };
  const waiting = expect.stringContaining(`room on the disk of ${cwd}`);
  expect(await world.call("spawn", { agent_id: "a", ...options })).toMatchObject({ state: "queued", waiting });
  await world.call("spawn", { agent_id: "b", ...options, background: true });
  expect(await world.call("wait", { agent_ids: ["b"] })).toMatchObject({ reason: "stalled", agents: [{ waiting }] });
  expect(world.model.requests).toEqual([]);

  rmSync(filler);
  const { agents } = await world.call("wait", { agent_ids: ["a", "b"] });
  expect(agents).toMatchObject([{ outcome: "completed" }, { outcome: "completed" }]);
});
