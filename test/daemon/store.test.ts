import { Database } from "bun:sqlite";
import { expect, test } from "bun:test";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openDatabase } from "../../registry/store/database.ts";
import { MIGRATIONS } from "../../registry/store/format.ts";
import { hold } from "../support/model/server.ts";
import { eventually, scratch } from "../support/scratch.ts";
import { deleg8Command, startWorld } from "../support/world.ts";

const start = () => startWorld({ backends: ["codex"], config: { default_backend: "codex" } });
const storeOf = ({ home }) => join(home.state, "store.sqlite");

/** A dump of a store, with its project's path as a placeholder. */
function restore(place, version) {
  const dump = readFileSync(join(import.meta.dir, "stores", `format-${version}.sql`), "utf8");
  using database = new Database(storeOf(place));
  database.run(dump.replaceAll("{project}", place.project));
}

test.each(MIGRATIONS.map((_, index) => index + 1))(
  "a store of format %d opens whole, and its queued turn runs",
  async (version) => {
    await using world = await start();
    restore(world, version);
    expect(await world.call("status", { agent_id: "finished" })).toMatchObject({
      state: "idle",
      outcome: "completed",
      text: "Wrote the notes.",
      changed_files: ["notes.txt"],
      violations: [expect.stringContaining("git stash")],
      tasks: [{ label: "Take notes" }],
      checks: [{ exit_code: 0 }],
      usage: { input_tokens: 400 },
      notices: [expect.stringContaining("cut interrupted")],
    });
    expect((await world.call("output", { agent_id: "finished", format: "summary" })).turns[0].tool_calls).toHaveLength(
      4,
    );
    expect(await world.call("status", { agent_id: "cut" })).toMatchObject({ state: "dead", outcome: "interrupted" });
    expect((await world.call("wait", { agent_ids: ["waiting"] })).agents).toMatchObject([{ outcome: "completed" }]);
    expect(world.model.requests.at(-1).prompt).toMatch(/Wrote the notes\..*Read the notes/s);
    const { usage } = await world.call("list");
    expect([usage.input_tokens, usage.output_tokens]).toEqual([500, 50]);
  },
);

test.each([1, 2])("an agent of format %d that still waits for another gets both reports", async (version) => {
  await using world = await start();
  restore(world, version);
  {
    using database = new Database(storeOf(world));
    const recordOf = (name) => JSON.parse(database.query("SELECT record FROM agents WHERE name = ?").get(name).record);
    const [waiting, cut] = [recordOf("waiting"), recordOf("cut")];
    waiting.spec.after[0].report += "\nIts work is not in your folder, but in /old/path";
    waiting.spec.after.unshift({ place: cut.spec.place });
    database.run("UPDATE agents SET record = ? WHERE name = 'waiting'", [JSON.stringify(waiting)]);
    // Its turn had not reached the model, so it runs after the restart.
    database.run(`UPDATE turns SET phase = 'queued',
      record = json_set(record, '$.phase', 'queued', '$.prompt.text', 'Begin') WHERE id = 2`);
  }
  const first = hold();
  world.model.otherwise = first;
  const waited = world.call("wait", { agent_ids: ["waiting"] });
  await first.reached;
  expect(await world.call("status", { agent_id: "waiting" })).toMatchObject({ state: "queued", waiting: "after cut" });
  world.model.otherwise = "done";
  first.release("Began.");
  expect((await waited).agents).toMatchObject([{ outcome: "completed" }]);
  expect(world.model.requests.at(-1).prompt).toMatch(
    /Began\..*Wrote the notes\..*notes\.txt\n\n---\n\nRead the notes/s,
  );
});

test("a batch of format 2 that was held after three like failures stays held, until a send", async () => {
  await using world = await start();
  restore(world, 2);
  {
    using database = new Database(storeOf(world));
    const spent = { input: 0, output: 0, cached: 0, usd: 0, estimated: 0, unpriced: 0 };
    const batch = { name: "job", call: "call", spent, alike: { error: "No key", count: 3 } };
    database.run("INSERT INTO batches VALUES (?, 'job', ?, 'null', NULL)", [world.project, JSON.stringify(batch)]);
    database.run("UPDATE agents SET record = json_set(record, '$.spec.batch', 'job') WHERE name = 'waiting'");
    database.run("UPDATE turns SET record = json_set(record, '$.batched', json('true')) WHERE id = 3");
  }
  expect(await world.call("wait", { agent_ids: ["job"] })).toMatchObject({
    reason: "held",
    agents: [{ waiting: expect.stringContaining("failed alike (No key)") }],
  });
  expect((await world.call("send", { agent_id: "job" })).counts).toEqual({ completed: 1 });
});

test.each([1, 2])("the spending and a fallback of format %d are kept", async (version) => {
  await using world = await start();
  restore(world, version);
  {
    using database = new Database(storeOf(world));
    database.run(
      "UPDATE agents SET record = json_set(record, '$.spec.fallback', 'luna 6#high') WHERE name = 'waiting'",
    );
  }
  world.model.refusing = "gpt-6-sol";
  const { agents } = await world.call("wait", { agent_ids: ["waiting"] });
  expect(agents).toMatchObject([{ outcome: "completed", fallback: expect.stringContaining("gpt-6-luna took over") }]);
  expect(world.model.requests.at(-1).effort).toBe("high");
  await world.call("stop", { all: true });
  const { usage_by_model, usage_by_day } = JSON.parse((await world.cli(["report", "--json"])).stdout);
  expect(usage_by_model).toMatchObject([
    { backend: "codex", model: "gpt-6-luna", usage: { input_tokens: 100 } },
    { usage: { input_tokens: 400, output_tokens: 40 } },
  ]);
  expect(usage_by_day.map(({ usage }) => usage.input_tokens)).toEqual([400, 100]);
});

test("a migration applies whole or not at all", () => {
  using place = scratch({ git: false });
  restore(place, 1);
  const added = "ALTER TABLE agents ADD COLUMN later TEXT";
  expect(() => openDatabase(storeOf(place), [...MIGRATIONS, added, "not sql"])).toThrow();
  using database = openDatabase(storeOf(place), [...MIGRATIONS, added]);
  expect(database.query("SELECT count(*), count(later) FROM agents").values()).toEqual([[3, 0]]);
  expect(database.query("PRAGMA user_version").values()).toEqual([[MIGRATIONS.length + 1]]);
});

const spoil = {
  "from a newer deleg8": (file) => {
    using database = new Database(file);
    database.run(`PRAGMA user_version = ${MIGRATIONS.length + 1}`);
  },
  "is damaged": (file) => writeFileSync(file, readFileSync(file).fill(0x55, 4096)),
  "is damaged (file is not a database)": (file) => writeFileSync(file, "not a database ".repeat(500)),
};
test.each(Object.keys(spoil))("a store that %s is refused and left as it is", async (fault) => {
  await using world = await start();
  restore(world, 1);
  spoil[fault](storeOf(world));
  const before = readFileSync(storeOf(world));
  const { code, stderr } = await world.cli(["list"]);
  expect([code, stderr]).toEqual([1, expect.stringContaining(fault)]);
  expect(stderr).toContain(storeOf(world));
  expect(readFileSync(storeOf(world)).equals(before)).toBe(true);
});

test("on a full disk calls are refused with the cause, a turn fails, and all goes on once there is room", async () => {
  await using world = await start();
  const small = ["bwrap", "--dev-bind", "/", "/", "--size", "2000000", "--tmpfs", world.home.state];
  await Bun.spawn([...small, ...deleg8Command, "daemon", "start"], { env: world.env, stdout: "ignore" }).exited;
  const silent = hold();
  const options = { agent_id: "a", sandbox: "full-access" };
  const turn = world.call("spawn", { ...options, initial_prompt: world.model.script(silent) });
  await silent.reached;
  const filler = `/proc/${await world.daemonPid()}/root${world.home.state}/filler`;
  expect(() => writeFileSync(filler, Buffer.alloc(3_000_000))).toThrow("ENOSPC");

  expect(await world.refusal("send", { agent_id: "a", message: "Lost? ".repeat(5000) })).toContain("free some space");
  silent.release("Too late. ".repeat(5000));
  expect(await turn).toMatchObject({ outcome: "failed", error: expect.stringContaining("free some space") });
  expect(await world.call("status", { agent_id: "a" })).toMatchObject({ state: "idle", outcome: "failed" });

  rmSync(filler);
  expect((await world.call("send", { agent_id: "a", message: "Again" })).outcome).toBe("completed");
  await eventually(async () => (await world.call("list", { states: ["idle"] })).agents.length);
  expect(world.model.requests.some(({ text }) => text.includes("Lost?"))).toBe(false);
});
