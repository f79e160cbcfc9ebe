import { writeFileSync } from "node:fs";
import { claudeCode, run } from "@ai-hero/sandcastle";
import { noSandbox } from "@ai-hero/sandcastle/sandboxes/no-sandbox";

// Its parallel planner without the planning: one agent for each task, then one that merges. Its worktrees lie inside the
// project, where Node finds the checkout's dependencies, so none are copied.
const { tasks, merge } = await Bun.stdin.json();

/** It writes git's global config as each agent starts. With no containers, agents would fail on each other's lock. */
function agent(name) {
  const GIT_CONFIG_GLOBAL = `${process.env.HOME}/.gitconfig-${name}`;
  writeFileSync(GIT_CONFIG_GLOBAL, "[include]\npath = .gitconfig\n");
  return {
    name,
    agent: claudeCode("claude-opus-5-6", { permissionMode: "acceptEdits" }),
    sandbox: noSandbox({ env: { GIT_CONFIG_GLOBAL } }),
  };
}
await Promise.all(
  tasks.map((prompt, index) =>
    run({ ...agent(`task${index}`), prompt, branchStrategy: { type: "branch", branch: `task${index}` } }),
  ),
);
await run({ ...agent("merger"), prompt: merge });
