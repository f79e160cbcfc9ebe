import { expect, test } from "bun:test";
import { hold, shell } from "../support/model/server.ts";
import { eventually, isAlive, runningWith } from "../support/scratch.ts";
import { providers } from "./providers.ts";
import { signals } from "./signals.ts";

/** A `sleep` that no other process on the machine looks like. */
const uniqueSleep = () => `sleep 600.${Math.floor(Math.random() * 1e9)}`;

export function faults(suite) {
  const { spawn, send, status, wait, script, seen, fixture } = suite;
  signals(suite);
  providers(suite);

  test("a process killed mid-turn reads dead and interrupted, and send resumes the conversation", async () => {
    const agent = await spawn({ initial_prompt: "The word is chestnut." });
    const silent = hold();
    const waiting = send(agent, script(silent));
    await silent.reached;
    process.kill(agent.pid, "SIGKILL");
    expect(await waiting).toMatchObject({ state: "dead", outcome: "interrupted" });

    const revived = await send(agent, script("Back."));
    expect(revived).toMatchObject({ state: "idle", outcome: "completed", text: "Back.", session_id: agent.session_id });
    expect(revived.pid).not.toBe(agent.pid);
    expect(seen().text).toContain("The word is chestnut.");
  });

  test("a first turn that is cut is still in the conversation that send resumes", async () => {
    suite.world.configure({ resume: false });
    const silent = hold();
    const agent = await spawn({ initial_prompt: `The word is acorn. ${script(silent)}`, background: true });
    await silent.reached;
    process.kill(agent.pid, "SIGKILL");
    expect(await wait(agent)).toMatchObject([{ outcome: "interrupted" }]);
    expect((await send(agent, script("Back."))).text).toBe("Back.");
    expect(seen().text).toContain("The word is acorn.");
  });

  test("ending a turn ends its command, a timeout ends a silent one, and a server runs on until stop", async () => {
    const { world } = suite;
    const [detached, plain, command] = [uniqueSleep(), uniqueSleep(), uniqueSleep()];
    const agent = await spawn({ initial_prompt: script(shell(command)), background: true });
    await eventually(() => runningWith(command).includes(command));
    expect((await status(agent)).activity).toContain(command);
    expect(await world.call("stop", { agent_id: agent.agent_id, remove: false })).toMatchObject({
      state: "idle",
      outcome: "aborted",
    });
    await eventually(() => runningWith(command).length === 0);

    expect(await send(agent, script(hold()), { timeout_ms: 500 })).toMatchObject({
      state: "idle",
      outcome: "timed_out",
    });

    const untilRunning = (server) => `until pgrep -fx '${server}'; do sleep 0.02; done`;
    const servers = [
      shell(`setsid nohup ${detached} > /dev/null 2>&1 &\n${untilRunning(detached)}`),
      shell(`${plain} > /dev/null 2>&1 & ${untilRunning(plain)}`),
    ];
    expect((await send(agent, script(...servers, shell("true")))).outcome).toBe("completed");
    expect(runningWith(detached)).toContain(detached);
    expect(runningWith(plain)).toContain(plain);
    await world.call("stop", { agent_id: agent.agent_id });
    expect([detached, plain].flatMap(runningWith)).toEqual([]);
  });

  test("a provider's refusal fails the turn with its words, and a usage limit is waited out", async () => {
    const agent = await spawn({ initial_prompt: script({ status: 401, error: "That key was revoked" }) });
    expect(agent).toMatchObject({
      state: "idle",
      outcome: "failed",
      error: expect.stringContaining("That key was revoked"),
    });
    const unpaid = await send(agent, script({ status: 402, error: "Top up your account" }));
    expect(unpaid).toMatchObject({ outcome: "failed", error: expect.stringContaining("Top up your account") });

    let limited = true;
    const step = () => (limited ? { status: 429, error: "Usage limit reached for this quota" } : "Through.");
    await send(agent, script(...Array(50).fill(step)), { background: true });
    await eventually(async () => /usage limit, until \d{4}-/.test((await status(agent)).waiting ?? ""));
    limited = false;
    expect(await wait(agent)).toMatchObject([{ outcome: "completed", text: "Through." }]);
  });

  test("a stream that breaks off fails the turn, and a 20 MB tool result does not", async () => {
    const agent = await spawn({ initial_prompt: script({ text: "Half", error: "The model fell over" }) });
    expect(agent).toMatchObject({ outcome: "failed", error: expect.stringMatching(/fell over|stream ended/) });
    const cut = await send(agent, script({ text: "Half", cut: true }));
    expect(cut).toMatchObject({ outcome: "failed", error: expect.stringContaining("stream") });

    const flood = shell("head -c 20000000 /dev/zero | tr '\\0' x | fold -w 10000");
    expect(await send(agent, script(flood, "Survived."))).toMatchObject({ outcome: "completed", text: "Survived." });
  });

  test("fallback_model takes over in the same conversation when the provider refuses mid-task", async () => {
    const other = fixture.otherModel.split("/").at(-1);
    const agent = await spawn({
      model: fixture.model,
      fallback_model: fixture.otherModel,
      initial_prompt: "The word is pine.",
    });
    const step = ({ model }) => (model === other ? "Took over." : { status: 402, error: "Out of credit" });
    const result = await send(agent, script(shell("echo half"), ...Array(20).fill(step)));
    expect(result).toMatchObject({
      outcome: "completed",
      text: "Took over.",
      model: fixture.otherModel,
      session_id: agent.session_id,
    });
    expect(result.fallback).toContain("Out of credit");
    expect(seen().text).toContain("The word is pine.");
  });

  test("the daemon's death takes every process with it, and the cut turn resumes", async () => {
    const { world } = suite;
    const [detached, command] = [uniqueSleep(), uniqueSleep()];
    const agent = await spawn({ initial_prompt: "The word is spruce." });
    const waiting = send(
      agent,
      script(shell(`echo cut > src/cut.txt; setsid ${detached} > /dev/null 2>&1 & ${command}`)),
    );
    await eventually(() => runningWith(command).includes(command) && world.exists("src/cut.txt"));
    process.kill(await world.daemonPid(), "SIGKILL");
    expect(await waiting).toMatchObject({ state: "dead", outcome: "interrupted", changed_files: ["src/cut.txt"] });
    await eventually(() => [detached, command].flatMap(runningWith).length === 0 && !isAlive(agent.pid));

    expect((await send(agent, script("Back."))).text).toBe("Back.");
    expect(seen().text).toContain("The word is spruce.");
  });
}
