import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { withoutSandbox } from "../gate/gated-agent.ts";
import { shell, write } from "../support/model/server.ts";
import { eventually } from "../support/scratch.ts";

/** Agents beside each other, and in other folders. */
export function places(suite) {
  const { spawn, wait, script, seen } = suite;

  test("two agents keep their own rules and history, and stopping one leaves the other's command running", async () => {
    const { world } = suite;
    const start = (bird, more) => {
      const command = `mkdir -p out; touch out/${bird}; until [ -e out/fly ]; do sleep 0.05; done; echo flew$((1+1))`;
      const steps = [shell(command), shell("echo sang$((1+1))")];
      return spawn({ initial_prompt: `I am a ${bird}-bird. ${script(...steps)}`, background: true, ...more });
    };
    const [robin, wren] = await Promise.all([start("robin"), start("wren", { denylist: ["sang"] })]);
    await eventually(() => world.exists("out/wren") && world.exists("out/robin"));
    await world.call("stop", { agent_id: wren.agent_id });
    world.write({ "out/fly": "" });
    expect(await wait(robin)).toMatchObject([{ outcome: "completed" }]);
    expect(seen().results).toEqual([expect.stringContaining("flew2"), expect.stringContaining("sang2")]);
    expect(seen().text).not.toContain("wren-bird");
  });

  test("a worktree agent's edits reach the checkout only at merge, and the repository's .env and bunfig.toml do not load", async () => {
    const { world } = suite;
    const steps = [write("src/tool.txt", "tool\n"), shell('echo "env[$FROM_REPOSITORY]" > src/shell.txt')];
    const agent = await spawn({ worktree: true, initial_prompt: script(...steps) });
    expect(agent).toMatchObject({ outcome: "completed", changed_files: ["src/shell.txt", "src/tool.txt"] });
    expect(world.exists("src/tool.txt")).toBe(false);
    await world.call("merge", { agent_id: agent.agent_id });
    expect([world.read("src/tool.txt"), world.read("src/shell.txt")]).toEqual(["tool\n", "env[]\n"]);
    expect(readdirSync(world.project)).not.toContain("preloaded");
    expect(readdirSync(agent.cwd)).not.toContain("preloaded");
  });

  test("the user's settings for the backend are as they were", () => {
    expect(suite.settings()).toEqual(suite.settingsBefore);
  });
}

export function callers(suite) {
  const { spawn, send, script, seen } = suite;

  test("another caller's agent gets that caller's key, and with no OS sandbox the gate holds and the result says so", async () => {
    const { world } = suite;
    const mine = await spawn({ initial_prompt: "Hello" });
    const { key } = seen();
    const variable = Object.keys(world.env).find((name) => world.env[name] === key);
    const other = await world.connect({ env: { ...withoutSandbox(world), [variable]: "another-made-up-key" } });
    const steps = [write("docs/canary", "x\n"), shell("touch src/canary && git stash"), shell("echo ran$((1+1))")];
    const theirs = await spawn({ own: ["src/**"], initial_prompt: script(...steps) }, other);
    expect(seen().key).toBe("another-made-up-key");
    expect(seen().text).toContain("ran2");
    expect(theirs.violations).toEqual([expect.stringContaining("docs/canary"), expect.stringContaining("stash")]);
    expect([world.exists("docs/canary"), world.exists("src/canary")]).toEqual([false, false]);
    expect(JSON.stringify(theirs)).toContain("No OS sandbox");

    await send(mine, "Again");
    expect(seen().key).toBe(key);
  });
}
