import { Database } from "bun:sqlite";
import { beforeEach, expect, test } from "bun:test";
import { join } from "node:path";
import { bunCommand } from "../../registry/processes/bun.ts";
import { limits, pastLimit } from "../../registry/schemas/limits.ts";
import { hold, tool } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { rawClient } from "./raw-client.ts";

const world = sharedWorld();
const { spawn, send, status, script } = world;
const acp_agents = { flooder: bunCommand(join(import.meta.dir, "flooder.ts")) };
const flood = (count, size, more) => spawn("flood", `${count} ${size}`, { backend: "flooder", ...more });
const raw = (more) => world.call("output", { agent_id: "flood", format: "raw", ...more });
const store = () => new Database(join(world.home.state, "store.sqlite"));
beforeEach(() => world.configure({ acp_agents }));

/** How many other calls are answered, one after another, before `call` is. */
async function answeredDuring(call) {
  let answered = 0;
  for (; Bun.peek.status(call) === "pending"; answered++) await status("other");
  await call;
  return answered;
}

test("a 20 MB tool result is stored whole, can be sliced with jq, and waits for a client that stops reading", async () => {
  expect((await flood(1, 20_000_000)).outcome).toBe("completed");
  using deaf = await rawClient(world);
  deaf.socket.pause();
  const whole = deaf.call("whole", "output", { agent_id: "flood", format: "raw", since_seq: 2 });
  const jq = '.[] | select(.type == "tool_result").output | [length, .[19999995:]]';
  expect((await raw({ jq })).result).toEqual([20_000_000, "56789"]);
  expect((await spawn("other", "Hello")).outcome).toBe("completed");
  deaf.socket.resume();
  expect((await whole).frames[0].output === "0123456789".repeat(2_000_000)).toBe(true);
});

test("an agent that floods without end holds up no other, and can be stopped", async () => {
  await flood(Infinity, 100, { background: true });
  await eventually(async () => (await raw({ since_seq: 1000 })).frames.length);
  expect((await spawn("other", "Hello")).outcome).toBe("completed");
  expect((await status("flood")).state).toBe("running");
  expect((await world.call("stop", { agent_id: "flood" })).outcome).toBe("aborted");
});

test("other calls are answered while a very long transcript is read, and while it is removed", async () => {
  await Promise.all([flood(1, 10), spawn("other")]);
  using database = store();
  database.run(`
    WITH RECURSIVE numbers(n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM numbers WHERE n < 200000)
    INSERT INTO frames SELECT key, n, 1, 0, 'text', '{"text":"more"}' FROM numbers, agents WHERE name = 'flood'`);
  expect(await answeredDuring(world.call("output", { agent_id: "flood", format: "summary" }))).toBeGreaterThan(5);
  expect(await raw({ jq: "length" })).toMatchObject({
    result: limits.jqFrames.most,
    note: expect.stringContaining(pastLimit("jqFrames")),
  });
  expect(await answeredDuring(world.call("stop", { agent_id: "flood" }))).toBeGreaterThan(5);
  expect(database.query("SELECT count(*) FROM frames").values()).toEqual([[0]]);
});

const past = (name) => limits[name].most + 1;
const refused = (more) => world.refusal("spawn", { agent_id: "a", initial_prompt: "Hello", ...more });

/** The others are met where they apply: `request` over MCP, and jq's with `output`. */
const overstep = {
  prompt: () => refused({ initial_prompt: "x".repeat(past("prompt")) }),
  preamble: () => refused({ preamble: "x".repeat(past("preamble")) }),
  images: () => refused({ images: Array(past("images")).fill("a.png") }),
  names: () => refused({ after: Array(past("names")).fill("b") }),
  jqFilter: () => world.refusal("output", { agent_id: "a", jq: ".".repeat(past("jqFilter")) }),
  settingsFile() {
    world.configure({}, "x".repeat(past("settingsFile")));
    return refused();
  },
  async imageBytes() {
    await Bun.write(join(world.root, "large.png"), Buffer.alloc(past("imageBytes")));
    return refused({ images: [join(world.root, "large.png")] });
  },
  async agentQueue() {
    await spawn("a", script(hold()), { background: true });
    for (let sent = 0; sent < limits.agentQueue.most; sent += 50)
      await Promise.all(Array.from({ length: 50 }, () => send("a", "more", { background: true })));
    return world.refusal("send", { agent_id: "a", message: "one too many" });
  },
  async tasks() {
    const calls = Array(past("tasks")).fill(tool("task_create", { label: "more" }).calls[0]);
    await spawn("a", script({ calls }));
    return world.seen().text;
  },
  async turnOutput() {
    const { error } = await flood(Infinity, 10_000_000);
    expect((await raw({ jq: "length" })).note).toContain(pastLimit("jqInput"));
    return error;
  },
};
test.each(Object.keys(overstep))("going past the limit %s is refused by name", async (name) => {
  expect(await overstep[name]()).toContain(pastLimit(name));
});
