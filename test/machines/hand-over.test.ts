import { afterAll, beforeAll, expect, test } from "bun:test";
import { fixtures } from "../support/backends/index.ts";
import { scriptsByBackend } from "../support/model/by-backend.ts";
import { shell } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { startBox } from "./sshd.ts";

// Claude Code is only on the other machine.

const world = sharedWorld();
const scriptFor = scriptsByBackend(world);
const spawn = (brief, more) => world.spawn("a", brief, { machine: "box", ...more });
let box;

beforeAll(async () => {
  box = await startBox(world, { backends: ["codex", "claude"] });
});
afterAll(() => box[Symbol.asyncDispose]());
const configure = () => world.configure({ machines: { box: { ssh: "box" } } });

test("another backend takes over there, with the conversation and the files, and send moves the agent back", async () => {
  configure();
  const brief = scriptFor({
    codex: [shell("echo one > one.txt"), { status: 402, error: "Out of credit" }],
    claude: [shell("cp one.txt two.txt"), "Finished."],
  });
  expect(await spawn(`The word is spruce. ${brief}`, { fallback_model: "claude:opus" })).toMatchObject({
    outcome: "completed",
    text: "Finished.",
    backend: "claude",
    model: fixtures.claude.model,
    changed_files: ["one.txt", "two.txt"],
  });
  expect(world.seen().text).toContain("The word is spruce");
  expect(await world.send("a", world.script("Still here."))).toMatchObject({ text: "Still here.", backend: "claude" });
  expect(world.seen().text.match(/take this work over/g)).toHaveLength(1);

  const back = await world.send("a", world.script("Back."), { model: "codex" });
  expect(back).toMatchObject({ text: "Back.", backend: "codex" });
  expect(world.seen()).toMatchObject({ model: fixtures.codex.model, text: expect.stringContaining("Still here.") });
});

test("escalate_model may be another backend's there", async () => {
  configure();
  const brief = scriptFor({ codex: ["Nothing to do."], claude: [shell("touch fixed"), "Fixed."] });
  const agent = await spawn(brief, { verify: "test -e fixed", trials: false, escalate_model: "claude:opus" });
  expect(agent).toMatchObject({ outcome: "completed", backend: "claude", changed_files: ["fixed"] });
});

test("a backend or a model that the machine lacks is refused, and the agent stays as it was", async () => {
  configure();
  const order = { agent_id: "a", initial_prompt: "The word is elm.", machine: "box" };
  expect(await world.refusal("spawn", { ...order, fallback_model: "gemini" })).toMatch(
    /On box: fallback_model.*not found/,
  );
  await world.call("spawn", order);
  for (const model of ["gemini", "claude:nonsense", "no such"]) {
    const error = expect.stringMatching(/not found|No model matches/);
    expect(await world.send("a", "Move", { model })).toMatchObject({ outcome: "failed", error, backend: "codex" });
    expect(await world.send("a", world.script("Here."))).toMatchObject({ text: "Here.", backend: "codex" });
    expect(world.seen().text).toContain("The word is elm.");
    expect(world.seen().text).not.toContain("take this work over");
  }
});
