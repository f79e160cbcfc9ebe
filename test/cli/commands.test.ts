import { expect, test } from "bun:test";
import { newProgram } from "../../server/cli/main.ts";
import { hold, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { deleg8Command } from "../support/world.ts";
import { onTerminal } from "./terminal.ts";

const world = sharedWorld();
const json = async (...args) => JSON.parse((await world.cli([...args, "--json"])).stdout);

test("every command has a one-line summary, and help with an example of itself", async () => {
  const check = (command, path) => {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(help).toContain(`Example:\n  ${path}`);
    for (const each of command.createHelp().visibleCommands(command)) {
      expect(each.summary() || each.description()).toMatch(/^.{10,65}[^.]$/);
      if (each.name() !== "help") check(each, `${path} ${each.name()}`);
    }
  };
  check(newProgram(), "deleg8");
  expect(await world.cli(["send", "--help"])).toMatchObject({ stdout: expect.stringContaining("--mode"), code: 0 });
});

test("a pipe gets the reply alone, a prompt may come from stdin, and only a completed turn exits 0", async () => {
  const stdin = `héllo\n${world.script(write("made.txt", "x\n"), "The reply.")}`;
  const { stdout, stderr, code } = await world.cli(["spawn", "piped", "-"], { stdin });
  expect([stdout, code]).toEqual(["The reply.\n", 0]);
  expect(stderr).toMatch(/^piped: idle · completed.*\nchanged: made\.txt\n$/);
  expect(world.seen().prompt).toContain(stdin);

  const failed = await world.cli(["send", "piped", world.script({ status: 400, error: "No such luck." }), "--json"]);
  expect([JSON.parse(failed.stdout), failed.code]).toMatchObject([{ outcome: "failed" }, 1]);
  expect((await world.cli(["wait", "piped"])).code).toBe(1);
  expect((await world.cli(["status", "piped"])).code).toBe(0);
});

test("terminal escapes are shown as text, and JSON keeps them exactly", async () => {
  const text = "a\x1b]0;title\x07b\x9b2Jc\rd";
  const shown = "a\\u001b]0;title\\u0007b\\u009b2Jc\\u000dd";
  await world.spawn("escaper", world.script(write("odd.txt", "\x1b[2J\n"), text));
  const runs = [["status"], ["output", "--follow"], ["output", "--jq", ".text"]].map(([command, ...rest]) =>
    world.cli([command, "escaper", ...rest]),
  );
  for (const { stdout } of await Promise.all(runs)) expect(stdout).toContain(shown);
  expect((await json("status", "escaper")).text).toBe(text);
  expect(await world.cli(["output", "escaper", "--format", "diff"])).toMatchObject({
    stdout: expect.stringContaining("+\\u001b[2J"),
    stderr: expect.stringContaining("--json has the exact diff"),
  });
});

test("options may be spelled as the tools spell them, and a prompt may start with a dash", async () => {
  const prompt = "-V is broken, as is --timeout_ms";
  const options = ["--timeout_ms", "60000", "--idle_ttl=0", "--own", '["a/**", "b/**"]', "--own", "{c,d}/**"];
  expect(await json("spawn", "lenient", prompt, ...options)).toMatchObject({ outcome: "completed" });
  for (const part of [prompt, "b/**", "{c,d}/**"]) expect(world.seen().prompt).toContain(part);
  await world.cli(["send", "--timeout_ms=60000", "lenient", "--", "--json"]);
  expect(world.seen().prompt).toBe("--json");
  expect(await json("stop", "--remove", "false", "lenient")).toMatchObject({ state: "idle" });
  expect(await json("send", "lenient", "--background=false", "Again")).toMatchObject({ outcome: "completed" });
  expect((await json("list", "--states", "idle,dead")).agents).toHaveLength(1);
  expect((await json("list", "--states", "dead", "--states", "running")).agents).toEqual([]);
});

test.each([
  [["spawn", "loose", "fix", "it's", "bugs"], `quote it: deleg8 spawn loose 'fix it'"'"'s bugs'`],
  [["spawn", "loose", "Hello", "--backgrund"], "Did you mean --background?"],
  [["spawn", "loose", "Hello", "--timeout-ms", "soon"], "timeout_ms: give a whole number"],
  [["spawn", "loose", "Hello", "--budget", "{usd: 1}"], "not valid JSON"],
  [["output", "nobody", "--follow"], "there is no agent nobody"],
  [["output", "nobody", "--follow", "--format", "diff"], "of the formats only raw"],
  [["daemon", "logs", "--lines", "many"], "whole number"],
  [["lsit"], "Did you mean list?"],
])("%j is refused with the way out, also as JSON", async (args, hint) => {
  const { stdout, stderr, code } = await world.cli([...args, "--json"]);
  expect([JSON.parse(stdout).error, stderr, code]).toEqual([
    expect.stringContaining(hint),
    expect.stringContaining(hint),
    1,
  ]);
  expect(await world.names()).toEqual([]);
});

test("a terminal shows progress, and Ctrl-C aborts the turn of a send but not of a wait", async () => {
  await world.spawn("slow", "Hello");
  using sending = onTerminal(world, [...deleg8Command, "send", "slow", world.script(hold())]);
  await sending.shows("\r\x1b[2Kslow: waiting for the model");
  using waiting = onTerminal(world, [...deleg8Command, "wait"]);
  await waiting.shows("0 of 1 finished");
  waiting.type("\x03");
  expect(await waiting.exited).toBe(130);
  expect((await world.status("slow")).state).toBe("running");

  sending.type("\x03");
  expect(await sending.exited).toBe(130);
  await sending.shows("slow: idle · aborted");
});
