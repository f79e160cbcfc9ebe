import { afterAll, beforeAll, expect, test } from "bun:test";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { shell, tool, write } from "../support/model/server.ts";
import { startWorld } from "../support/world.ts";

// OpenCode, without its shim, stands for any ACP program.
const asking = `OPENCODE_PERMISSION=${JSON.stringify({ bash: "ask", edit: "ask" })}`;
const acp_agents = {
  polite: ["env", asking, "opencode", "acp"],
  rash: ["opencode", "acp"],
  mute: ["sh", "-c", "echo no such flag >&2; exit 2"],
};

let world;

beforeAll(async () => {
  world = await startWorld({ backends: ["opencode"] });
  const writable = [".local", ".cache", ".config"].map((name) => join(world.env.HOME, name));
  for (const folder of writable) mkdirSync(folder, { recursive: true });
  world.configure({ acp_agents, writable });
});
afterAll(() => world[Symbol.asyncDispose]());

const spawning = (backend, ...steps) => ({ agent_id: backend, backend, initial_prompt: world.model.script(...steps) });

test("an ACP program from the config is gated, confined, told why, given the agents' tools, and resumed", async () => {
  const steps = [shell("touch ~/outside"), shell("touch forbidden"), write("kept", "x"), tool("msg", { text: "hi" })];
  const agent = await world.call("spawn", { ...spawning("polite", ...steps), denylist: ["forbidden"] });
  expect(agent).toMatchObject({ outcome: "completed", changed_files: ["kept"], messages: ["hi"] });
  expect(agent.violations).toHaveLength(1);
  expect(agent.usage.usd).toBeGreaterThan(0);
  expect(world.model.requests.at(-1).prompt).toContain("denylist");
  expect(existsSync(join(world.env.HOME, "outside"))).toBe(false);

  const message = world.model.script(() => {
    process.kill(agent.pid, "SIGKILL");
    return new Promise(() => {});
  });
  const cut = await world.call("send", { agent_id: "polite", message });
  expect(cut).toMatchObject({ outcome: "interrupted", error: expect.stringContaining("polite was killed") });
  const resumed = await world.call("send", { agent_id: "polite", message: world.model.script("back") });
  expect(resumed).toMatchObject({ outcome: "completed", text: "back", session_id: agent.session_id });
  expect(world.model.requests.at(-1).text).toContain("touch forbidden");
});

test("a program that acts without asking fails its turn at the first call", async () => {
  const agent = await world.call(
    "spawn",
    spawning("rash", shell("true"), () => new Promise(() => {})),
  );
  expect(agent).toMatchObject({ outcome: "failed", error: expect.stringContaining("without asking") });
});

test("a program that does not speak ACP is refused with its own words", async () => {
  expect(await world.refusal("spawn", spawning("mute", "hello"))).toContain("mute exited with code 2: no such flag");
});
