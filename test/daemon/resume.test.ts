import { expect, test } from "bun:test";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { logFile } from "../../server/home.ts";
import { hold, shell, write } from "../support/model/server.ts";
import { eventually, isAlive } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

const start = (config) => startWorld({ backends: ["codex"], config: { default_backend: "codex", ...config } });
/** The command line leaves no client behind that could start the next daemon. */
const cli = async (world, ...args) => JSON.parse((await world.cli([...args, "--json"])).stdout);
const spawn = (world, name, ...steps) => cli(world, "spawn", name, world.model.script(...steps), "--background");

function lastDaemon({ home }) {
  const starts = readFileSync(logFile(home), "utf8").matchAll(/as process (\d+), with watchdog (\d+)/g);
  const [, daemon, watchdog] = [...starts].at(-1).map(Number);
  return { daemon, watchdog };
}

test.each(["SIGKILL", "SIGTERM"])("after a %s, running and queued work goes on with no client", async (signal) => {
  await using world = await start({ max_running: 1 });
  const last = hold();
  await spawn(world, "a", write("before.txt", "x"), shell("touch running; sleep 600"), write("after.txt", "x"));
  await spawn(world, "b", last);
  await eventually(() => world.exists("running"));
  process.kill(lastDaemon(world).daemon, signal);
  await last.reached;
  expect(world.model.requests.at(-2).prompt).toMatch(/A crash cut you off.*sleep 600/s);
  expect(await cli(world, "status", "a")).toMatchObject({
    outcome: "completed",
    resumed: 1,
    changed_files: ["after.txt", "before.txt", "running"],
  });
});

test("wait goes on waiting through two crashes, and the third ends the turn", async () => {
  await using world = await start();
  const steps = [hold(), hold(), hold()];
  await spawn(world, "a", ...steps);
  const waiting = world.call("wait", { agent_ids: ["a"] });
  for (const step of steps) {
    // The model never answers, so each try has to hold the message.
    expect((await step.reached).prompt).toContain("[script 1]");
    process.kill(lastDaemon(world).daemon, "SIGKILL");
  }
  expect((await waiting).agents).toMatchObject([{ state: "dead", outcome: "interrupted", resumed: 2 }]);
});

test("with the watchdog gone too, as after a reboot, the work waits for the first client", async () => {
  await using world = await start();
  const cut = hold();
  await spawn(world, "a", cut, "Went on.");
  await cut.reached;
  const { daemon, watchdog } = lastDaemon(world);
  for (const pid of [watchdog, daemon]) process.kill(pid, "SIGKILL");
  expect((await cli(world, "wait", "a")).agents).toMatchObject([{ outcome: "completed", text: "Went on." }]);
});

test.each(["resume: false", "daemon stop --force"])("with %s nothing goes on", async (how) => {
  await using world = await start({ resume: how !== "resume: false" });
  const cut = hold();
  await spawn(world, "a", cut);
  await cut.reached;
  const { daemon, watchdog } = lastDaemon(world);
  await (how === "resume: false" ? process.kill(daemon, "SIGKILL") : world.cli(how.split(" ")));
  await eventually(() => !isAlive(watchdog));
  expect(lastDaemon(world).daemon).toBe(daemon);
  expect(await cli(world, "status", "a")).toMatchObject({ state: "dead", outcome: "interrupted" });
});

test("a background turn whose backend is killed as it starts is started again", async () => {
  await using world = await start();
  const [codex, marker] = ["dying-codex", "died"].map((name) => join(world.root, name));
  const dying = `[ "$1" = app-server ] && mkdir ${marker} && kill -9 $$`;
  writeFileSync(codex, `#!/bin/sh\n${dying}\nexec ${join(world.root, "bin", "codex")} "$@"\n`, { mode: 0o755 });
  world.configure({ default_backend: "codex", codex_bin: codex });
  await spawn(world, "a", "Started.");
  expect((await cli(world, "wait", "a")).agents).toMatchObject([{ outcome: "completed", text: "Started." }]);
  expect(existsSync(marker)).toBe(true);
});

test("a turn that was being aborted when the crash came does not go on", async () => {
  await using world = await start();
  const cut = hold();
  await spawn(world, "a", cut, "Went on.");
  await cut.reached;
  // A process that does not answer keeps the turn from ending.
  process.kill((await cli(world, "status", "a")).pid, "SIGSTOP");
  await cli(world, "send", "a", world.model.script("Changed course."), "--mode=interrupt", "--background");
  process.kill(lastDaemon(world).daemon, "SIGKILL");
  await eventually(async () => (await cli(world, "status", "a")).state === "idle");
  expect((await cli(world, "status", "a")).text).toBe("Changed course.");
  expect(world.model.requests).toHaveLength(2);
});

test("a message that was steered into a cut turn reads interrupted, since the model may not have seen it", async () => {
  await using world = await start();
  const cut = hold();
  await spawn(world, "a", cut, "Went on.");
  await cut.reached;
  const steered = world.call("send", { agent_id: "a", message: "Also this", mode: "steer" });
  await eventually(async () => JSON.stringify(await cli(world, "output", "a", "--format=raw")).includes("Also this"));
  process.kill(lastDaemon(world).daemon, "SIGKILL");
  expect(await steered).toMatchObject({ outcome: "interrupted", error: expect.stringContaining("steered") });
  await eventually(async () => (await cli(world, "status", "a")).outcome === "completed");
});

test("each turn goes on in its own sender's environment, whole", async () => {
  await using world = await start();
  const values = ["it's $HOME \\n `x`\n\u0081 é ⁈ 日本 ", "long ".repeat(20_000)];
  const steps = values.map(() => hold());
  for (const [index, MINE] of values.entries()) {
    const prompt = world.model.script(
      steps[index],
      shell(`printf %s "$MINE" > ${index}.tmp; mv ${index}.tmp ${index}`),
    );
    await world.cli(["spawn", `a${index}`, prompt, "--background"], { env: { MINE } });
    await steps[index].reached;
  }
  process.kill(lastDaemon(world).daemon, "SIGKILL");
  await eventually(() => world.exists("0") && world.exists("1"));
  expect([world.read("0"), world.read("1")]).toEqual(values);
});
