import { writeFiles } from "../support/scratch.ts";
import { completed, mb, median, peakMb, range, ratioRow, run, timed, times } from "./measure.ts";
import { project, slowScript, stepsOf } from "./night/project.ts";

/** Claude Code starts a subagent in a worktree for each prompt, all at once, and takes the steps `afterwards` itself. */
export function bySubagents(world, modelMs, prompts, afterwards = []) {
  const calls = prompts.map((prompt) => ({
    tool: "Agent",
    input: {
      description: "A task",
      prompt,
      subagent_type: "general-purpose",
      isolation: "worktree",
      run_in_background: false,
    },
  }));
  writeFiles(world.project, { ".claude/settings.local.json": JSON.stringify({ worktree: { baseRef: "head" } }) });
  const env = { ...world.env, CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY: "100", BASH_DEFAULT_TIMEOUT_MS: "600000" };
  const prompt = slowScript(world, modelMs, [{ calls }, ...afterwards]);
  return run(["claude", "-p", "--allowedTools", "Grep"], { ...world, env }, prompt);
}

const [AGENTS, MODEL_MS] = [10, 300];

export async function* subagents() {
  async function measure(start) {
    await using world = await project({ tasks: AGENTS });
    const prompts = range(AGENTS).map((index) => slowScript(world, MODEL_MS, stepsOf(index)));
    const peak = peakMb(world.env.HOME);
    const taken = { time: await timed(() => start(world, prompts)), memory: peak() };
    const written = await run(["find", world.root, "-name", "m*.test.js"], world);
    if (written.trim().split("\n").length !== AGENTS) throw new Error(`Not all did their work: ${written}`);
    return taken;
  }
  const byDeleg8 = (world, each) =>
    world.call("spawn", { agent_id: "ten", initial_prompt: "{item}", each, worktree: true }).then(completed);
  const rounds = [];
  for (const _ of range(3))
    rounds.push({
      base: await measure((world, prompts) => bySubagents(world, MODEL_MS, prompts)),
      ours: await measure(byDeleg8),
    });
  const middle = (rival, figure) => median(rounds.map((round) => round[rival][figure]));
  const [time, memory] = ["time", "memory"].map((figure) => ({
    ours: middle("ours", figure),
    base: middle("base", figure),
  }));
  yield ratioRow("Ten Claude Code agents in worktrees, from cold", time, "its subagents", 1);
  const ratio = memory.ours / memory.base;
  yield [
    "Their memory at its peak",
    mb(memory.ours),
    `its subagents: ${mb(memory.base)}`,
    times(ratio),
    "2.5×",
    ratio <= 2.5,
  ];
}
