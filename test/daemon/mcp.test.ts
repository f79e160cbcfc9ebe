import { afterAll, beforeAll, expect, test } from "bun:test";
import { readMessages } from "../../registry/backends/json-lines.ts";
import { limits } from "../../registry/schemas/limits.ts";
import { hold } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { deleg8Command } from "../support/world.ts";

const world = sharedWorld({ backends: ["omp"] });
const heard = [];
let server;
let lastId = 0;

const say = (line) => Promise.all([server.stdin.write(`${line}\n`), server.stdin.flush()]);
async function ask(method, params) {
  const id = ++lastId;
  await say(JSON.stringify({ method, params, jsonrpc: "2.0", id }));
  return eventually(() => heard.find((message) => message.id === id), 100_000);
}
const call = async (name, input) => (await ask("tools/call", { name, arguments: input })).result;

beforeAll(() => {
  server = Bun.spawn([...deleg8Command, "mcp"], { cwd: world.project, env: world.env, stdin: "pipe" });
  void (async () => {
    for await (const frame of readMessages(server)) heard.push(frame);
  })();
});
afterAll(() => server.kill());

test("server/discover is not found, which tells a newer client to go on with initialize", async () => {
  expect((await ask("server/discover", {})).error.code).toBe(-32601);
  const hello = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "test", version: "1" } };
  expect((await ask("initialize", hello)).result).toMatchObject({ protocolVersion: "2025-06-18" });
});

test("a line that is not JSON, or not a message, gets JSON-RPC's error and the server goes on", async () => {
  await say('{"jsonrpc": \n{"hello": 1}');
  expect((await ask("ping")).result).toEqual({});
  expect(heard.filter((message) => !("id" in message)).map(({ error }) => error.code)).toEqual([-32700, -32600]);
  expect((await ask("tools/call", { name: "wake" })).error.code).toBe(-32602);
});

test("the longest prompt arrives whole, and a call past the limit is refused without ending the others", async () => {
  const silent = hold();
  const running = call("spawn", { agent_id: "other", initial_prompt: world.script(silent) });
  await silent.reached;
  const tooLong = await call("spawn", { agent_id: "a", initial_prompt: "x".repeat(limits.request.most) });
  expect(tooLong).toMatchObject({ isError: true, content: [{ text: expect.stringContaining("arguments of a call") }] });

  const longest = "é line ä\n".repeat(limits.prompt.most / 8).slice(0, limits.prompt.most);
  expect((await call("spawn", { agent_id: "a", initial_prompt: longest })).structuredContent.outcome).toBe("completed");
  expect(world.seen().prompt.includes(longest)).toBe(true);
  silent.release();
  expect((await running).structuredContent.outcome).toBe("completed");
});

/** Calls as Claude Desktop does: through the SDK's client, which cancels a call when its time is up. */
const timesOut = (name, input) => expect(world.call(name, input, { timeout: 300 })).rejects.toThrow("timed out");

test("a client that gives up on spawn, and then on wait, loses neither the turn nor its result", async () => {
  const working = hold();
  await timesOut("spawn", { agent_id: "slow", initial_prompt: world.script(working) });
  await working.reached;
  await timesOut("wait", {});
  expect(await world.call("list")).toMatchObject({
    agents: [{ agent_id: "slow", state: "running" }],
    notices: [expect.stringContaining("spawn call for slow timed out")],
  });
  working.release("Took a while.");
  await eventually(async () => (await world.call("list")).agents[0].state === "idle");
  expect((await world.call("wait")).agents).toMatchObject([{ outcome: "completed", text: "Took a while." }]);
});

test("a send that is repeated after its timeout runs once, and gives that turn's result", async () => {
  await world.spawn("again");
  const working = hold();
  const input = { agent_id: "again", message: world.script(working, "Ran twice.") };
  await timesOut("send", input);
  await timesOut("send", input);
  const repeated = world.call("send", input);
  await working.reached;
  working.release("Ran once.");
  expect(await repeated).toMatchObject({ outcome: "completed", text: "Ran once." });
  expect((await world.call("send", input)).text).toBe("Ran twice.");
});
