import { afterAll, beforeAll, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { runShell } from "../../registry/processes/shell.ts";
import { startProcess } from "../../registry/processes/start.ts";
import { system } from "../../registry/processes/table.ts";
import { endTagged, findTagged, newTag, tagging } from "../../registry/processes/tags.ts";
import { secretsOf } from "../../registry/secrets.ts";
import { needs } from "../support/programs.ts";
import { eventually, isAlive } from "../support/scratch.ts";

needs("ps", "lsof");

/** What macOS runs, with the real ps and lsof. Here that ps shows no environment, as there for system programs. */

const env = { PATH: process.env.PATH };
const { hasProc } = system;
beforeAll(() => {
  system.hasProc = false;
});
afterAll(() => {
  system.hasProc = hasProc;
});

/** Prints the pid of a server that has no environment, no parent and a session of its own. */
const DAEMON = "setsid env -i /bin/sleep 600 > /dev/null 2>&1 & echo $!";
const run = async (wrapper, command) =>
  Number(await Bun.spawn([...wrapper, "bash", "-c", command], { env }).stdout.text());

test("a server that has left its parent, session and environment is ended with its own tag and no other", async () => {
  const [mine, theirs] = [newTag(), newTag()];
  const servers = await Promise.all([mine, theirs].map((tag) => run(tagging(tag), DAEMON)));
  expect(await findTagged(mine)).toEqual([servers[0]]);
  expect(readdirSync("/tmp").filter((name) => name.includes(mine))).toEqual([]);
  await endTagged(mine);
  expect(servers.map(isAlive)).toEqual([false, true]);
  await endTagged(theirs);
  expect(isAlive(servers[1])).toBe(false);
});

test("a command keeps the tags of the process above it", async () => {
  const [outer, inner] = [newTag(), newTag()];
  const server = await run([...tagging(outer), ...tagging(inner)], DAEMON);
  expect([await findTagged(outer), await findTagged(inner)]).toEqual([[server], [server]]);
  await endTagged(inner);
});

test("an orphan that has closed its files is found by its process group", async () => {
  const tag = newTag();
  const script = "(exec 200>&-; /bin/sleep 600 > /dev/null & echo $!); exec /bin/sleep 600 > /dev/null";
  const leader = Bun.spawn([...tagging(tag), "bash", "-c", script], { env, detached: true });
  const orphan = Number(await leader.stdout.text());
  expect((await findTagged(tag)).sort()).toEqual([leader.pid, orphan].sort());
  await endTagged(tag);
  expect(isAlive(orphan)).toBe(false);
});

test("what a backend or a check leaves running ends with it", async () => {
  const backend = startProcess(["sh", "-c", DAEMON], "/", env);
  const server = Number(await new Response(backend.stdout).text());
  expect(await backend.exited).toBe("sh exited with code 0");
  await eventually(() => !isAlive(server), 10_000);

  const check = await runShell({
    command: `${DAEMON}; exit 3`,
    cwd: "/",
    env,
    secrets: secretsOf("/"),
    signal: new AbortController().signal,
  });
  expect(check).toEqual({ exit_code: 3, output: expect.stringMatching(/^\d+$/) });
  expect(isAlive(Number(check.output))).toBe(false);
});
