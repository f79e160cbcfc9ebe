import { expect, test } from "bun:test";
import { hold, shell } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";

/** An agent's pid may be a sandbox or a launcher. The backend itself is the largest process under it. */
export async function backendPid({ pid }) {
  const table = await Bun.$`ps -A -o pid=,ppid=,rss=`.text();
  const rows = table.split("\n").map((row) => row.trim().split(/ +/).map(Number));
  const family = new Set(rows.filter(([each]) => each === pid));
  for (const [parent] of family) for (const row of rows) if (row[1] === parent) family.add(row);
  return [...family].sort((a, b) => b[2] - a[2])[0][0];
}

/** What a signal to the backend's own process does to its agents. */
export function signals(suite) {
  const { spawn, send, script, seen } = suite;

  test.each(["SIGTERM", "SIGINT", "SIGHUP"])("%s during a command never passes for the turn's end", async (signal) => {
    const { world } = suite;
    const agent = await spawn({ initial_prompt: "Hello" });
    const pid = await backendPid(agent);
    const [running, go] = ["running", "go"].map((name) => `out/${agent.agent_id}-${name}`);
    const command = `mkdir -p out; touch ${running}; until [ -e ${go} ]; do sleep 0.05; done`;
    const waiting = send(agent, script({ text: "Starting.", ...shell(command) }, shell("true"), "All done."));
    await eventually(() => world.exists(running));
    process.kill(pid, signal);
    // Some backends finish their turns before they obey, and nothing tells that they have chosen to.
    await Promise.race([waiting, Bun.sleep(1000)]);
    world.write({ [go]: "" });
    const { outcome, text } = await waiting;
    expect(outcome === "completed" ? text : outcome).toBeOneOf(["All done.", "interrupted"]);
    // A process that is on its way out must not be left to the next test.
    if (isAlive(pid)) process.kill(pid, "SIGKILL");
    await eventually(async () => (await suite.status(agent)).state === "dead");
    expect(await send(agent, script("Back."))).toMatchObject({ outcome: "completed", text: "Back." });
  });

  test("a frozen process is replaced: its turn is cut, a new agent works, and the conversation goes on", async () => {
    const agent = await spawn({ initial_prompt: "The word is larch." });
    const pid = await backendPid(agent);
    const silent = hold();
    const waiting = send(agent, script(silent));
    await silent.reached;
    process.kill(pid, "SIGSTOP");
    const newcomer = spawn({ initial_prompt: script("Fresh.") });
    expect(await waiting).toMatchObject({ outcome: "interrupted", error: expect.stringContaining("did not answer") });
    expect(await newcomer).toMatchObject({ outcome: "completed", text: "Fresh." });
    await eventually(() => !isAlive(pid));
    expect(await send(agent, script("Back."))).toMatchObject({ outcome: "completed", text: "Back." });
    expect(seen().text).toContain("The word is larch.");
  });
}
