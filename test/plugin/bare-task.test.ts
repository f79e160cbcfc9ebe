import { afterEach, beforeEach, expect, test } from "bun:test";
import { readdirSync } from "node:fs";
import { BUILT_IN } from "../../registry/config/programs.ts";
// The hook looks for an installed backend, which this import tells test/quick/files.ts.
import "../support/backends/omp.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { SILENT, startHook } from "./hook.ts";

const BANNED = "Bare task() is banned. Use deleg8: spawn(agent_id='descriptive-name', initial_prompt='...')";
const CONFIG = ".claude/deleg8.local.md";
const NO_BACKEND = Object.fromEntries(BUILT_IN.map((name) => [`${name.toUpperCase()}_BIN`, "/not/there"]));

let place;
beforeEach(() => {
  place = scratch({ git: false });
});
afterEach(() => place[Symbol.dispose]());

async function isBlocked(tool_input = {}, { tool_name = "Agent", env } = {}) {
  const result = await startHook(place, "bare-task", { input: JSON.stringify({ tool_name, tool_input }), env });
  expect({ ...result, stdout: "" }).toEqual(SILENT);
  if (!result.stdout) return false;
  expect(JSON.parse(result.stdout).hookSpecificOutput).toEqual({
    hookEventName: "PreToolUse",
    permissionDecision: "deny",
    permissionDecisionReason: BANNED,
  });
  return true;
}

test.each([
  { description: "Refactor the parser", prompt: "Go." },
  { subagent_type: "general-purpose" },
  { subagent_type: "General Purpose", name: "parser-fixer" },
  { subagent_type: "worker" },
  { subagent_type: " ", role: "" },
  { role: "agent 1" },
  { role: "Worker-B" },
  { role: "subAgent2" },
  { role: 7 },
])("%j is blocked", async (input) => expect(await isBlocked(input)).toBe(true));

test.each([
  { subagent_type: "Explore" },
  { subagent_type: "Plan", role: "worker" },
  { subagent_type: "code-reviewer" },
  { subagent_type: "deleg8:worker" },
  { subagent_type: "general-purpose", role: "Migration auditor" },
  { role: "安全审查" },
])("%j is allowed", async (input) => expect(await isBlocked(input)).toBe(false));

test("it covers Task and task but no other tool, and starts no daemon", async () => {
  const verdicts = ["Task", "task", "TaskCreate"].map((tool_name) => isBlocked({}, { tool_name }));
  expect(await Promise.all(verdicts)).toEqual([true, true, false]);
  expect(readdirSync(place.home.state, { withFileTypes: true }).filter((entry) => entry.isFile())).toEqual([]);
});

test("block_bare_task turns it off, and the project's config beats the user's", async () => {
  writeFiles(place.env.HOME, { [CONFIG]: "\ufeff\r\n---\r\nBlock_Bare_Task: false # for now\r\n---\r\n" });
  expect(await isBlocked()).toBe(false);
  place.write({ [CONFIG]: "---\nblock_bare_task: true\n---\n" });
  expect(await isBlocked()).toBe(true);
});

test("the key does not count in a config's preamble", async () => {
  place.write({ [CONFIG]: "---\n---\nblock_bare_task: false\n---\n" });
  expect(await isBlocked()).toBe(true);
});

test("it stands aside with no backend, and a configured ACP agent is one", async () => {
  expect(await isBlocked({}, { env: NO_BACKEND })).toBe(false);
  writeFiles(place.env.HOME, { [CONFIG]: "---\nacp_agents: { other: [opencode, acp] }\n---\n" });
  expect(await isBlocked({}, { env: NO_BACKEND })).toBe(true);
});

test.each(["---\nown: [\n---\n", "\0\0"])("with the broken config %j it stands aside", async (text) => {
  place.write({ [CONFIG]: text });
  expect(await isBlocked()).toBe(false);
});

test.each(["", "{", "null", '{"tool_name":"Agent"}'])("the input %j is passed over in silence", async (input) => {
  expect(await startHook(place, "bare-task", { input })).toEqual(SILENT);
});
