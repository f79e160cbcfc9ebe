import { claudeCode, run } from "@ai-hero/sandcastle";
import { noSandbox } from "@ai-hero/sandcastle/sandboxes/no-sandbox";

// Its parallel planner without the planning: one agent for each task, then one that merges. Its worktrees lie inside the
// project, where Node finds the checkout's dependencies, so none are copied.
const { tasks, merge } = await Bun.stdin.json();
const agent = () => ({ agent: claudeCode("claude-opus-5-6", { permissionMode: "acceptEdits" }), sandbox: noSandbox() });
await Promise.all(
  tasks.map((prompt, index) =>
    run({ ...agent(), prompt, name: `task${index}`, branchStrategy: { type: "branch", branch: `task${index}` } }),
  ),
);
await run({ ...agent(), prompt: merge, name: "merger" });
