import { expect, test } from "bun:test";
import { Command } from "../../registry/processes/command.ts";
import { runningWith } from "../support/scratch.ts";

const env = { PATH: process.env.PATH, "npm_config_@scope:registry": "kept" };
const start = (script, more) => new Command(["bash", "-c", script], { cwd: "/", env, kept: 1000, ...more });

test.each([
  ["echo a > /dev/stdout; echo b | tee /dev/stderr; exit 3", 3, "a\nb\nb\n"],
  ["true & wait; printenv npm_config_@scope:registry", 0, "kept\n"],
  ["printf 'no line end\\0'; cat", 0, "no line end\0typed"],
  ["echo before; kill 0", 143, "before\n"],
])("%s", async (script, code, output) => {
  const command = start(script, { stdin: "typed" });
  expect([await command.exited, command.output]).toEqual([code, output]);
});

test("a command is over when it exits, with its last output whole, while its server goes on until it is ended", async () => {
  const server = `sleep 300.${process.pid}`;
  const command = start(`${server} & seq 500000`);
  expect(await command.exited).toBe(0);
  expect(command.output).toEndWith("499999\n500000\n");
  expect([command.isCut, command.output.length < 1_000_000]).toEqual([true, true]);
  expect(runningWith(server)).not.toEqual([]);
  await command.end();
  expect(runningWith(server)).toEqual([]);
});
