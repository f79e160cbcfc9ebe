import { expect, test } from "bun:test";
import { shell, tool } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";

/** The ways in which a turn ends other than with a plain reply: a question, data, or a crash that it goes on from. */
export function asking(suite) {
  const { spawn, send, wait, status, script, seen } = suite;

  test("ask ends the turn as blocked, runs no check, and send answers in the same conversation", async () => {
    const steps = script(tool("ask", { question: "Tabs or spaces?" }), "I have asked.");
    const agent = await spawn({ initial_prompt: steps, verify: "false" });
    expect(agent).toMatchObject({ state: "idle", outcome: "blocked", question: "Tabs or spaces?" });
    expect(agent.checks).toBeUndefined();
    const answered = await send(agent, `Tabs. ${script("Done with tabs.")}`, { verify: "true" });
    expect(answered).toMatchObject({ outcome: "completed", checks: [{ command: "true", exit_code: 0 }] });
    expect(answered.question).toBeUndefined();
    expect(seen().text).toContain("Tabs or spaces?");
  });

  test("a model that works on after ask is stopped, and its command does not run", async () => {
    const steps = script(tool("ask", { question: "May I?" }), shell("touch asked-and-went-on"), "Did it anyway.");
    const agent = await spawn({ initial_prompt: steps });
    expect(agent).toMatchObject({ outcome: "blocked", question: "May I?" });
    expect(suite.world.exists("asked-and-went-on")).toBe(false);
    expect(await send(agent, script("Back."))).toMatchObject({ outcome: "completed", text: "Back." });
  });

  test("an answer that does not fit result_schema goes back with the reason, and one that fits is data", async () => {
    const result_schema = { type: "object", properties: { count: { type: "integer" } }, required: ["count"] };
    const steps = script('{"count": "three"}', 'Counted.\n```json\n{"count": 3}\n```');
    const agent = await spawn({ initial_prompt: steps, result_schema });
    expect(agent).toMatchObject({ outcome: "completed", text: "Counted.", data: { count: 3 } });
    expect(seen().prompt).toContain("/count must be integer");
  });

  test("a background turn whose process is killed goes on, knows its task and is told what was cut", async () => {
    const command = "mkdir -p out; echo once >> out/cut-command; sleep 600";
    const initial_prompt = `The word is rowan. ${script(shell(command), "Went on.")}`;
    const agent = await spawn({ initial_prompt, background: true });
    await eventually(() => suite.world.exists("out/cut-command"));
    process.kill((await status(agent)).pid, "SIGKILL");
    expect(await wait(agent)).toMatchObject([{ outcome: "completed", text: "Went on.", resumed: 1 }]);
    expect((await status(agent)).session_id).toBe(agent.session_id);
    expect(seen().prompt).toMatch(/A crash cut you off.*echo once/s);
    expect(seen().text.match(/The word is rowan/g)).toHaveLength(1);
  });

  test("send can change the model and the sandbox of an agent that has a process", async () => {
    const { model, otherModel } = suite.fixture;
    const agent = await spawn({ initial_prompt: "The word is hazel.", model, sandbox: "read-only" });
    expect(await send(agent, "Switch.", { model: otherModel })).toMatchObject({ model: otherModel });
    expect(otherModel).toEndWith(seen().model);
    const freed = await send(agent, script(shell("echo x > src/freed.txt")), { sandbox: "workspace-write" });
    expect(freed).toMatchObject({ outcome: "completed", changed_files: ["src/freed.txt"], model: otherModel });
    expect(seen().text).toContain("The word is hazel.");
    await suite.world.call("undo", { agent_id: agent.agent_id });
  });
}
