import { expect, test } from "bun:test";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { hold, shell } from "../support/model/server.ts";
import { writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";
import { deleg8Command } from "../support/world.ts";
import { inPipe, onTerminal } from "./terminal.ts";

const world = sharedWorld();

async function startHeld(name, ...steps) {
  const thinking = hold();
  await world.spawn(name, world.script(...steps, thinking), { background: true });
  await thinking.reached;
  return thinking;
}

test("watch fits its table to the terminal, scrolls, stays current and puts the screen back", async () => {
  await startHeld("leader");
  for (let index = 0; index < 12; index++)
    await world.spawn(`next-${index}`, "Later", { after: ["leader"], background: true });
  using screen = onTerminal(world, [...deleg8Command, "watch"], { cols: 60, rows: 8 });
  await screen.shows(/1 running · 12 queued.*AGENT.*leader +running.*1-5 of 13/s);
  const drawn = screen.text.split("\x1b[H")[1].split("\r\n").map(Bun.stripANSI);
  expect(drawn.length).toBeLessThanOrEqual(8);
  expect(Math.max(...drawn.map((line) => line.trimEnd().length))).toBeLessThan(60);

  screen.type("\x1b[B");
  await screen.shows("2-6 of 13");
  screen.resize(100, 12);
  await screen.shows("2-10 of 13");
  await world.call("stop", { all: true });
  await screen.shows("no agents");
  screen.type("q");
  expect(await screen.exited).toBe(0);
  await screen.shows("\x1b[?25h\x1b[?1049l");
});

test("in a pipe, watch prints the table and then each change, until no agent is busy", async () => {
  const thinking = await startHeld("watched");
  using output = inPipe(world, ["watch"]);
  await output.shows(/watched +running/);
  thinking.release();
  expect(await output.finished).toBe(0);
  expect(output.text).toEndWith("watched: idle · completed\n");
  expect(output.text).not.toContain("\x1b");
});

test("follow streams a turn as it happens, keeps long text whole, and exits as the turn did", async () => {
  const thinking = await startHeld("followed", shell("echo from-the-shell"));
  using output = inPipe(world, ["output", "followed", "--follow"]);
  await output.shows(/call: .*echo from-the-shell.*\n {2}ok: .*from-the-shell/);
  const text = `x${"🙂".repeat(3000)}${"\r\n".repeat(3000)}end`;
  thinking.release(text);
  expect(await output.finished).toBe(0);
  expect(output.text).toContain(`${text}\n\nturn 1 completed`);

  await world.send("followed", world.script({ status: 400, error: "No such luck." }));
  const { stdout, code } = await world.cli(["output", "followed", "--follow", "--json"]);
  expect([JSON.parse(stdout.trim().split("\n").at(-1)), code]).toMatchObject([{ type: "end", outcome: "failed" }, 1]);
});

test("the status line is for the folder that Claude Code names, and never starts the daemon", async () => {
  await startHeld("busy");
  const stdin = JSON.stringify({ cwd: "/", workspace: { current_dir: "/", project_dir: world.project } });
  const line = async (options) => (await world.cli(["statusline"], options)).stdout;
  expect(await line({ stdin, cwd: world.root })).toBe("deleg8: 1 running · busy: waiting for the model\n");
  expect(await line({ stdin: "not JSON" })).toStartWith("deleg8: 1 running");

  await world.cli(["daemon", "stop", "--force"]);
  expect(await line({ stdin })).toBe("deleg8: nothing running\n");
  expect(await world.daemonPid()).toBeUndefined();
});

test("bash completes commands, options, values and agents' names, with no daemon", async () => {
  await world.spawn("parser", "Hello");
  await world.cli(["daemon", "stop"]);
  const bin = join(world.root, "bin");
  writeFiles(bin, { deleg8: `#!/bin/sh\nexec ${deleg8Command.map(Bun.$.escape).join(" ")} "$@"\n` });
  chmodSync(join(bin, "deleg8"), 0o755);
  const env = { PATH: `${bin}:${world.env.PATH}`, PS1: "ready> " };
  using bash = onTerminal(world, ["bash", "--norc", "-i"], { env });
  bash.type('eval "$(deleg8 completion bash)"; echo loaded$((1+1))\n');
  await bash.shows(/loaded2.*ready> /s);

  for (const [typed, completed] of [
    ["outp\t--jq . pa\t--form\tsu\t", "output --jq . parser --format summary"],
    ["output --format=dif\t", "output --format=diff"],
    ["spawn lexer --after p\t--images READ\t", "spawn lexer --after parser --images README.md"],
    ["daemon lo\t", "daemon logs"],
  ]) {
    bash.clear();
    bash.type(`\x15deleg8 ${typed}`);
    await bash.shows(completed);
  }
  expect(await world.daemonPid()).toBeUndefined();
});
