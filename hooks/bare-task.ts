import { bunProblem } from "../server/start/bun-version.ts";

/** PreToolUse: sends nameless subagent calls to deleg8. Whatever goes wrong here, the call goes ahead. */

const BANNED = "Bare task() is banned. Use deleg8: spawn(agent_id='descriptive-name', initial_prompt='...')";
const TOOLS = ["Agent", "Task", "task"];
/** Words that say nothing about the job. */
const GENERIC =
  /^([a-z]|the|my|new|one|two|three|general|purpose|generalpurpose|generic|default|claude|ai|sub|(sub)?(agent|task)s?|(worker|helper|assistant|bot|job|role)s?)$/;

function isDescriptive(name: unknown): boolean {
  const words = typeof name === "string" ? name.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, " ").match(/\p{L}+/gu) : null;
  return words?.some((word) => !GENERIC.test(word.toLowerCase())) ?? false;
}

async function isBanned(): Promise<boolean> {
  const { tool_name, tool_input, cwd } = await Bun.stdin.json();
  if (!TOOLS.includes(tool_name) || [tool_input.subagent_type, tool_input.role].some(isDescriptive)) return false;
  if (bunProblem()) return false;
  const { takesBareTasks } = await import("./settings.ts");
  return takesBareTasks(process.env.DELEG8_CWD || process.env.CLAUDE_PROJECT_DIR || cwd || ".");
}

if (await isBanned().catch(() => false)) {
  const decision = { hookEventName: "PreToolUse", permissionDecision: "deny", permissionDecisionReason: BANNED };
  console.log(JSON.stringify({ hookSpecificOutput: decision }));
}
