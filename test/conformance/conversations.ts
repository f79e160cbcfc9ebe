import { expect, test } from "bun:test";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { hold, tool, write } from "../support/model/server.ts";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
const bare = (model) => model.split("/").at(-1);

export function conversations(suite) {
  const { spawn, send, status, wait, script, seen, lacks, fixture, backend } = suite;

  test("an agent edits a file, reports its usage, and remembers that turn in the same process", async () => {
    const { world } = suite;
    const first = await spawn({
      initial_prompt: `The word is walnut. ${script(write("src/new.txt", "made\n"), "Made it.")}`,
    });
    expect(first).toMatchObject({
      state: "idle",
      outcome: "completed",
      text: "Made it.",
      changed_files: ["src/new.txt"],
    });
    expect(first).toMatchObject({ backend, cwd: world.project, usage: { input_tokens: 200, output_tokens: 20 } });
    expect(first.usage.usd).not.toBe(0);
    expect(world.read("src/new.txt")).toBe("made\n");
    expect(seen().text).toContain("mascot is a heron");

    const second = await send(first, script("It was walnut."));
    expect(second).toMatchObject({ outcome: "completed", text: "It was walnut.", note: "No files changed." });
    expect(second).toMatchObject({ pid: first.pid, session_id: first.session_id, model: first.model });
    expect(second).toMatchObject({ usage: { input_tokens: 100 }, total_usage: { input_tokens: 300 } });
    expect(seen().text).toContain("The word is walnut.");
  });

  test("prompts arrive whole and as prompts, images arrive, and replies come back whole", async () => {
    const { world } = suite;
    const agent = await spawn({ initial_prompt: "Hello" });
    for (const start of ["/help", "$skill", "@src/mine.txt", "!ls"]) {
      expect((await send(agent, `${start} ${script(`heard ${start}`)}`)).text).toBe(`heard ${start}`);
      expect(seen().text).toContain(`${start} [script`);
    }

    const reply = "line\u2028separator, 漢字 and 🦆 ".repeat(200).trim();
    expect((await send(agent, script({ text: reply, pieces: 700 }))).text).toBe(reply);

    world.write({ "out/dot.png": Buffer.from(PIXEL, "base64") });
    expect((await send(agent, script("A dot."), { images: ["out/dot.png"] })).text).toBe("A dot.");
    expect(seen().images).toBe(1);

    const large = `start ${"0123456789 abcdefgh\n".repeat(105_000)}end`;
    expect((await send(agent, `${large} ${script("Long.")}`)).text).toBe("Long.");
    expect(seen().prompt.includes(large)).toBe(true);
  });

  test("an agent's own tools show in status, and its message ends a wait early", async () => {
    const { world } = suite;
    const silent = hold();
    const steps = [tool("task_create", { label: "Survey" }), tool("task_update", { task_id: "1", status: "done" })];
    const initial_prompt = script(...steps, tool("msg", { text: "Which branch?" }), silent);
    const agent = await spawn({ initial_prompt, background: true });
    const waited = await world.call("wait", { agent_ids: [agent.agent_id] });
    expect(waited).toMatchObject({ reason: "message", agents: [{ state: "running", messages: ["Which branch?"] }] });
    expect((await status(agent)).tasks).toEqual([{ task_id: "1", label: "Survey", status: "done" }]);
    silent.release();
    expect(await wait(agent)).toMatchObject([{ outcome: "completed" }]);
  });

  test("a busy agent can be steered, or says that it cannot", async () => {
    const silent = hold();
    const agent = await spawn({ initial_prompt: script(silent), background: true });
    await silent.reached;
    const refused = await lacks("steer");
    const steering = send(agent, "Use tabs.", { mode: "steer", background: true });
    if (refused) return expect(steering).rejects.toThrow(`mode steer: ${backend} cannot`);
    await steering;
    silent.release(tool("task_create", { label: "Go on" }));
    expect(await wait(agent)).toMatchObject([{ outcome: "completed" }]);
    expect(seen().text.match(/Use tabs\./g)).toHaveLength(1);
    const { turns } = await suite.world.call("output", { agent_id: agent.agent_id, format: "summary" });
    expect(turns).toHaveLength(1);
  });

  test("a named model is used, kept for follow-ups, and listed by models", async () => {
    const agent = await spawn({ model: fixture.otherModel.toUpperCase(), initial_prompt: "Hello" });
    expect((await send(agent, "Again")).model).toBe(fixture.otherModel);
    expect(suite.world.model.requests.map(({ model }) => model)).toEqual(Array(2).fill(bare(fixture.otherModel)));
    const { models } = await suite.world.call("models", { backend, query: fixture.otherModel });
    expect(models.map(({ id }) => id)).toContain(fixture.otherModel);
  });

  test("a fork starts from a copy of the conversation, or the backend says that it cannot", async () => {
    const source = await spawn({ initial_prompt: "The word is hazel." });
    const refused = await lacks("fork");
    const forking = spawn({ fork_from: source.agent_id, initial_prompt: "The fork's word is pecan." });
    if (refused) return expect(forking).rejects.toThrow(`fork_from: ${backend} cannot`);
    expect((await forking).session_id).not.toBe(source.session_id);
    expect(seen().text).toContain("The word is hazel.");
    await send(source, "And now?");
    expect(seen().text).not.toContain("pecan");
  });

  test("a conversation begun outside is listed, adopted, and picked up again after stop", async () => {
    const { world } = suite;
    await fixture.startOutside(world, "The word is almond.");
    // The bare program may run the repository's bunfig.toml.
    rmSync(join(world.project, "preloaded"), { force: true });
    const [{ session_id }] = (await world.call("list", { adoptable: true })).sessions.filter(
      (each) => each.backend === backend,
    );
    const adopted = await spawn({ session_id, initial_prompt: "The next word is cashew." });
    expect(adopted.outcome).toBe("completed");
    expect(seen().text).toContain("The word is almond.");

    const stopped = await world.call("stop", { agent_id: adopted.agent_id });
    await spawn({ session_id: stopped.session_id, initial_prompt: "Which words?" });
    expect(seen().text).toContain("The next word is cashew.");
    await expect(
      spawn({ session_id: "0000aaaa-0000-7000-8000-00000000aaaa", initial_prompt: "Hello" }),
    ).rejects.toThrow("0000aaaa");
  });
}
