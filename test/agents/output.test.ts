import { expect, test } from "bun:test";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { operations } from "../../server/operations.ts";
import { shell, tool, write } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld();
const { spawn, send, script } = world;
const output = (input) => world.call("output", { agent_id: "a", ...input });

test("each format shows the work at its own depth, and fits the schema that the manual gives", async () => {
  const spawned = await spawn(
    "a",
    `Write it. ${script(write("made.txt", "made\n"), shell("echo checked"), "Wrote it.")}`,
  );
  operations.spawn.output.strict().parse(spawned);
  const pages = await Promise.all(["digest", "summary", "raw", "diff"].map((format) => output({ format })));
  const [digest, { turns }, { frames }, { diff }] = pages.map((page) => operations.output.output.strict().parse(page));
  expect(digest).toEqual({
    agent_id: "a",
    state: "idle",
    outcome: "completed",
    text: "Wrote it.",
    changed_files: ["made.txt"],
  });
  expect(turns).toMatchObject([{ turn: 1, outcome: "completed", prompt: expect.stringContaining("Write it.") }]);
  expect(turns[0].tool_calls.at(-1)).toContain("echo checked");
  expect(frames.map(({ seq }) => seq)).toEqual(frames.map((_, index) => index + 1));
  expect(diff).toContain("+made");

  await send("a", script("All done!"));
  expect((await output({ format: "summary", since_seq: frames.length })).turns).toMatchObject([
    { turn: 2, note: "No files changed." },
  ]);
  expect((await output({ jq: ".text" })).result).toBe("All done!");
  expect((await output({ format: "raw", jq: '.[] | select(.type == "text") | .text' })).result).toEqual([
    "Wrote it.",
    "All done!",
  ]);
});

test("a long reply gives head and tail, and paging as it says gives all of it", async () => {
  await spawn("a", "Hello");
  const reply = Array.from({ length: 12_000 }, (_, index) => `line ${index}`).join("\n");
  const { text } = await send("a", script({ text: reply, pieces: 3000 }));
  expect(text).toMatch(/^line 0\n.*left out.*line 11999$/s);
  expect(text.length).toBeLessThan(13_000);
  expect(JSON.stringify(await output()).length).toBeLessThan(1800);

  const frames = [];
  for (let since_seq = Number(/since_seq=(\d+)/.exec(text)[1]); since_seq !== undefined; ) {
    const page = await output({ format: "raw", since_seq });
    frames.push(...page.frames);
    since_seq = page.next_seq;
  }
  expect(frames.map((frame) => (frame.type === "text" ? frame.text : "")).join("")).toBe(reply);
  expect(JSON.stringify(frames).length).toBeLessThan(reply.length * 1.5);
  expect((await world.cli(["status", "a"])).stdout).toContain(reply);
});

test("a frame too long for a page says how to slice it", async () => {
  const prompt = "0123456789".repeat(5000);
  await spawn("a", prompt);
  const [{ text }] = (await output({ format: "raw" })).frames;
  const [, since_seq, jq] = /since_seq=(\d+) jq='(.*)'/.exec(text);
  expect((await output({ format: "raw", since_seq: Number(since_seq), jq })).result).toBe(prompt.slice(0, 20_000));
});

test("a jq filter that is wrong, endless or greedy is refused, and other calls go on meanwhile", async () => {
  await spawn("a", "Hello");
  const refusal = (jq) => world.refusal("output", { agent_id: "a", jq });
  let ended = false;
  const endless = refusal("last(range(1e12))").finally(() => (ended = true));
  expect((await send("a", script("Still here."))).text).toBe("Still here.");
  expect(ended).toBe(false);
  expect(await refusal(".[")).toContain("Correct the jq filter");
  expect(await refusal('"x" * 1000 | until(false; . + .)')).toContain("bytes of memory");
  expect(JSON.stringify((await output({ jq: "$ENV" })).result)).not.toContain("SCRIPTED");
  expect(await endless).toContain("milliseconds for a jq filter");
});

test("a caller's secrets reach the agent, but no result, store or log, and the state is private", async () => {
  const secret = "s3cret-0f-the-caller";
  const { call } = await world.connect({
    env: { DEPLOY_TOKEN: secret, DATABASE_URL: "postgres://app:hunter2-hunter2@db/x" },
  });
  const steps = [
    shell(`echo ${secret} hunter2-hunter2 | tee leak.txt`),
    tool("msg", { text: `found ${secret}` }),
    tool("task_create", { label: secret }),
    { text: `The token is ${secret}.`, pieces: 30 },
  ];
  const input = {
    agent_id: "a",
    preamble: `Use ${secret}`,
    verify: `grep ${secret} leak.txt`,
    initial_prompt: `${secret} ${script(...steps)}`,
  };
  const results = [await call("spawn", input)];
  expect(results[0]).toMatchObject({ outcome: "completed", text: "The token is [redacted DEPLOY_TOKEN]." });
  expect(world.seen().text).toContain(`Use ${secret}`);
  results.push(await call("send", { agent_id: "a", message: script({ status: 401, error: `bad key ${secret}` }) }));
  for (const format of ["digest", "summary", "raw", "diff"]) results.push(await output({ format }));

  const files = readdirSync(world.home.state).map((name) => join(world.home.state, name));
  const everything =
    JSON.stringify(results) +
    files.map((file) => (statSync(file).isFile() ? readFileSync(file, "latin1") : "")).join("");
  for (const value of [secret, "hunter2-hunter2", world.env.SCRIPTED_CODEX_KEY])
    expect(everything.includes(value)).toBe(false);
  const sockets = readdirSync(world.home.sockets)
    .filter((name) => name === "control")
    .map((name) => join(world.home.sockets, name));
  for (const path of [...files, ...sockets, ...Object.values(world.home)])
    expect([path, statSync(path).mode & 0o077]).toEqual([path, 0]);
});

test("jq sees the whole reply and every changed file, where the digest and the summary shorten them", async () => {
  await spawn("a", script(shell("mkdir many; touch many/{1..20}"), "word ".repeat(999).concat("ends.")));
  expect((await output({ jq: "[.text, .changed_files] | map(length)" })).result).toEqual([5000, 20]);
  expect((await output({ format: "summary", jq: ".turns[0].changed_files | length" })).result).toBe(20);
});
