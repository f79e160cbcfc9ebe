import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { startBox } from "../machines/sshd.ts";
import { shell } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";
import { dice } from "./dice.ts";

const AGENTS = ["a", "b", "c"];
const FAULTS = 25;

test("with connections cut and the daemon killed at random, each remote message runs once and all of it arrives", async () => {
  const config = { default_backend: "codex", machines: { box: { ssh: "box" } } };
  await using world = await startWorld({ backends: [], config });
  await using box = await startBox(world);
  const random = dice(Number(process.env.SEED ?? 1), "cuts");
  for (const agent_id of AGENTS) await world.call("spawn", { agent_id, machine: "box" });

  let over = false;
  const sending = AGENTS.map(async (agent_id) => {
    const sent = [];
    while (!over) {
      const word = `${agent_id}${sent.length}`;
      sent.push(word);
      // `sync` has the files sent again, so that cuts strike that too.
      const message = world.model.script(shell(`echo ${word} >> log`), word);
      await world.call("send", { agent_id, message, background: true, sync: sent.length % 3 === 0 });
      await eventually(async () => (await world.call("status", { agent_id })).state === "idle");
    }
    return sent;
  });
  for (let faults = 0; faults < FAULTS; faults++) {
    await Bun.sleep(random.below(1200));
    if (random.chance(0.8)) box.line.cut();
    else {
      const pid = await eventually(() => world.daemonPid());
      process.kill(pid, "SIGKILL");
      await eventually(() => !isAlive(pid));
    }
  }
  over = true;

  for (const [index, sent] of (await Promise.all(sending)).entries()) {
    const agent_id = AGENTS[index];
    const { cwd, usage, total_usage = usage } = await world.call("status", { agent_id });
    const { frames } = JSON.parse((await world.cli(["output", agent_id, "--format", "raw", "--json"])).stdout);
    expect(frames.map(({ type, text, outcome, error }) => error ?? outcome ?? (type === "text" ? text : type))).toEqual(
      sent.flatMap((word) => ["prompt", "tool_call", "tool_result", word, "completed"]),
    );
    expect(readFileSync(join(cwd, "log"), "utf8")).toBe(`${sent.join("\n")}\n`);
    expect(total_usage.input_tokens).toBe(200 * sent.length);
  }
}, 300_000);
