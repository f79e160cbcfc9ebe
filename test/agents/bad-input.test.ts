import { expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { limits } from "../../registry/schemas/limits.ts";
import { sharedWorld } from "../support/shared-world.ts";

const world = sharedWorld({ files: { "notes.png": "not an image" } });

test.each([
  [{ modle: "x" }, "modle is not known. Did you mean model?"],
  [{ agent_id: "../up" }, "agent_id: use 1 to 64 letters"],
  [{ agent_id: undefined }, "agent_id: is required"],
  [{ initial_prompt: " \n" }, "initial_prompt: must not be empty"],
  [{ initial_prompt: "x".repeat(limits.prompt.most + 1) }, "initial_prompt: past the limit"],
  [{ cwd: "missing" }, "cwd: there is no folder"],
  [{ backend: "cobol" }, "backend: there is no cobol. Use one of omp, codex"],
  [{ backend: "constructor" }, "backend: there is no constructor"],
  [{ model: "gpt 6" }, "ambiguous"],
  [{ model: "sol 6", effort: "heroic" }, "heroic"],
  [{ fallback_model: "no such thing" }, "fallback_model: No model matches"],
  [{ images: ["missing.png"] }, "images: there is no file"],
  [{ images: ["notes.png"] }, "is not a PNG"],
  [{ expert: "wizard" }, "expert: there is no wizard"],
  [{ denylist: ["(unclosed"] }, "In denylist, `(unclosed`"],
  [{ exclusive: [{ pattern: "a(?=b)" }] }, "lookahead"],
  [{ own: [] }, "own: name a glob"],
  [{ budget: {} }, "budget: give usd, tokens or both"],
  [{ budget: { usd: 5 }, model: "acme/unlisted-1" }, "budget.usd cannot be measured"],
  [{ after: ["a"] }, "that is a cycle"],
  [{ after: ["nobody"] }, "after: there is no agent nobody"],
  [{ fork_from: "nobody" }, "fork_from: there is no agent nobody"],
  [{ timeout_ms: 0 }, "timeout_ms: must be above 0; leave it out"],
  [{ idle_ttl: "5m" }, "idle_ttl: give a whole number of milliseconds"],
  [{ budget: 5 }, 'budget: write it as {"usd": 5}'],
])("a bad spawn is refused by name and leaves nothing behind: %#", async (input, message) => {
  expect(await world.refusal("spawn", { agent_id: "a", initial_prompt: "Hello", worktree: true, ...input })).toContain(
    message,
  );
  expect(await world.names()).toEqual([]);
  expect(readdirSync(world.home.worktrees)).toEqual([]);
});

test("a taken name is refused, even to two callers at once, and an unknown one offers near names", async () => {
  const both = await Promise.allSettled([world.spawn("parser"), world.spawn("parser")]);
  expect(both.map(({ reason }) => reason?.message)).toEqual([undefined, expect.stringContaining("parser is taken")]);
  for (const tool of ["status", "output", "stop", "merge", "undo"]) {
    expect(await world.refusal(tool, { agent_id: "parsr" })).toContain("Did you mean parser?");
  }
  expect(await world.refusal("send", { agent_id: "parser" })).toContain("message: is required");
  expect(await world.refusal("stop", {})).toContain("either agent_id or all");
  expect(await world.refusal("prune", { states: ["running"] })).toContain("use stop");
});

test.each([true, false])(
  "a spawn that fails half way frees its name and worktree (with a prompt: %p)",
  async (prompted) => {
    const input = { agent_id: "a", worktree: true, background: true, initial_prompt: prompted ? "Hello" : undefined };
    world.configure({ codex_bin: "/bin/false" });
    expect(await world.refusal("spawn", input)).toContain("exited with code 1");
    world.configure({ worktree_setup: "echo no such package; exit 3" });
    expect(await world.refusal("spawn", input)).toContain("no such package");
    expect([world.git("worktree", "list").split("\n").length, world.git("branch", "--list").trim()]).toEqual([
      1,
      "* main",
    ]);
    world.configure({});
    expect((await world.call("spawn", input)).session_id).toBeString();
  },
);

test("a missing program is named with the way to get it, and the environment's beats the config's", async () => {
  world.configure({ codex_bin: "/bin/false" });
  const { code, stderr } = await world.cli(["spawn", "a"], { env: { CODEX_BIN: join(world.root, "gone") } });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/gone was not found.*npm install -g @openai\/codex/)]);
});

test("a field is blamed once, and a name with nothing in common is not offered", async () => {
  expect(await world.refusal("send", { agent_id: "a", message: "" })).toBe("send: message: must not be empty.");
  await world.spawn("q", undefined, { idle_ttl: 90 * 86_400_000 });
  expect(await world.refusal("status", { agent_id: "zz" })).toEndWith("or spawn to start one.");
});

test("a config at fault is named: by list if it cannot be read, and by spawn if its model is unknown", async () => {
  world.configure({ max_runing: 2 });
  expect((await world.call("list")).warnings).toEqual([expect.stringMatching(/deleg8.local.md: max_runing/)]);
  world.configure({ default_model: "no such thing" });
  expect(await world.refusal("spawn", { agent_id: "a" })).toContain("deleg8.local.md: No model matches");
});

test("a home that cannot be made is refused with the way out", async () => {
  const { code, stderr } = await world.cli(["list"], { env: { DELEG8_HOME: join(world.project, "notes.png") } });
  expect([code, stderr]).toEqual([1, expect.stringContaining("Set DELEG8_HOME")]);
});
