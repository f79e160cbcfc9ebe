import { afterAll, beforeAll, expect, test } from "bun:test";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { backendPid } from "../conformance/signals.ts";
import { hold, shell, tool, write } from "../support/model/server.ts";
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
  const steps = [
    shell("echo x > ~/outside"),
    shell("touch forbidden"),
    write("kept", "x"),
    tool("msg", { text: "hi" }),
  ];
  const agent = await world.call("spawn", { ...spawning("polite", ...steps), denylist: ["forbidden"] });
  expect(agent).toMatchObject({ outcome: "completed", changed_files: ["kept"], messages: ["hi"] });
  expect(agent.violations.join("\n")).toMatch(/touch forbidden.*~\/outside/s);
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

test("a program that froze is ended at its turn's timeout, and the next turn gets a new one", async () => {
  const agent = await world.call("spawn", { ...spawning("polite", "Ready."), agent_id: "frozen" });
  const pid = await backendPid(agent);
  const silent = hold();
  const waiting = world.call("send", { agent_id: "frozen", message: world.model.script(silent), timeout_ms: 5000 });
  await silent.reached;
  process.kill(pid, "SIGSTOP");
  expect((await waiting).outcome).toBe("timed_out");
  const tokens = { input: 100, cached: 5000, output: 10 };
  const next = await world.call("send", { agent_id: "frozen", message: world.model.script({ text: "Back.", tokens }) });
  expect(next).toMatchObject({ text: "Back.", usage: { input_tokens: 100, cached_tokens: 5000 } });
});

test("a program's calls to itself pass by the caller's proxy, and its provider's refusal is understood", async () => {
  using proxy = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response(null, { status: 502 }) });
  const window = await world.connect({ env: { HTTP_PROXY: proxy.url.href } });
  const step = ({ model }) =>
    model === "spare" ? "Took over." : { status: 400, error: "Your credit balance is too low." };
  const asked = { ...spawning("polite", step, step), agent_id: "proxied", fallback_model: "scripted/spare" };
  expect(await window.call("spawn", asked)).toMatchObject({ outcome: "completed", text: "Took over." });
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
