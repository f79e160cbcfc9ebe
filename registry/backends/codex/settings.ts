import type { HookMetadata, SandboxPolicy } from "codex-protocol/v2";

/** Not `deleg8`: users who drive deleg8 from Codex have a server of that name, and Codex would merge the two. */
export const SERVER = "deleg8_agent";
/** Tools of that server which only the hooks call. It does not list them, so the model cannot. */
export const BEFORE = "before_tool";
export const AFTER = "after_tool";
/** A call waits as long as a lock is held. */
export const LONGEST_WAIT_S = 30 * 24 * 3600;

/** A hook that calls an MCP tool costs under a millisecond, where one that starts a program costs ten or more. */
function hook(event: string, tool: string, fields: string[], more = ""): string {
  const input = fields.map((field) => `${field}="\${${field}}"`).join();
  const handler = `type="mcp_tool",server="${SERVER}",tool="${tool}",input={${input}},timeout=${LONGEST_WAIT_S}`;
  return `hooks.${event}=[{matcher="*",hooks=[{${handler}${more}}]}]`;
}

export const HOOKS: string[] = [
  hook("PreToolUse", BEFORE, ["tool_use_id", "tool_name", "tool_input", "cwd"], ',onFailure="block"'),
  hook("PostToolUse", AFTER, ["tool_use_id"]),
];

/** Flags outrank the user's config and a repository's, and are written to neither. */
const FLAGS = [
  "features.hooks=true",
  ...HOOKS,
  // What the model types into a terminal passes no hook.
  "features.unified_exec_tty=false",
  // Subagents and goals go on working after the turn has ended.
  "agents.enabled=false",
  "features.multi_agent=false",
  "features.multi_agent_v2=false",
  "features.goals=false",
  // These install things and edit the user's config.
  "features.skill_mcp_dependency_install=false",
  "features.tool_suggest=false",
  "features.unbounded_connection_retries=false",
  // Those instructions would tell the model that a person approves its commands, and that it may write anywhere.
  "include_permissions_instructions=false",
  // A login shell sets PATH anew, and so loses the caller's venv or nvm.
  "allow_login_shell=false",
  // A thread that is still loaded would keep its old config when it is resumed.
  "thread_unload_delay_secs=0",
];

export const processArguments: string[] = ["app-server", ...FLAGS.flatMap((flag) => ["-c", flag])];

export function isGateHook(hook: HookMetadata): boolean {
  return hook.source === "sessionFlags" && hook.handlerType === "mcpTool" && hook.server === SERVER;
}

/** Commands run in the gate's sandbox, inside which Codex's own could not start. */
export const SANDBOX: SandboxPolicy = { type: "externalSandbox", networkAccess: "enabled" };
