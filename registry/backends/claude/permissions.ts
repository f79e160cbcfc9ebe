import { paragraphs } from "../../text.ts";
import type { Opening } from "../contract.ts";
import type { ListedTool } from "../mcp-tools.ts";
import { hookOutput, TurnCalls } from "../turn-calls.ts";
import type { NestedInstructions } from "./instructions.ts";
import type { Permission } from "./protocol.ts";
import { readCall, wrapped } from "./tools.ts";

const everyTool = [{ hookCallbackIds: ["gate"] }];
/** Hooks that the client registers run even though all others are off. */
export const HOOKS = { PreToolUse: everyTool, PostToolUse: everyTool, PostToolUseFailure: everyTool };

export function denial(message: string): object {
  return { behavior: "deny", message };
}

/**
 * One turn's tool calls. The hook before a call only makes Claude Code ask for permission, whatever the user's allow
 * rules say. The gate answers that question, which comes after the user's deny rules have seen the plain command.
 */
export class ClaudePermissions extends TurnCalls {
  constructor(
    private readonly opening: Opening,
    private readonly instructions: NestedInstructions,
    private readonly mcpTools: () => Promise<ListedTool[]>,
  ) {
    super(opening.gate);
  }

  async decide(permission: Permission): Promise<object> {
    const { tool_use_id: id, tool_name: name, input } = permission;
    const effect = readCall(permission, this.opening.cwd, this.mcpTools);
    const admission = await this.judge(id, name, effect);
    if (!admission.allowed) return denial(admission.reason);
    if (typeof effect !== "object" || effect.kind !== "command") return { behavior: "allow", updatedInput: input };
    const command = wrapped(effect.command, admission.wrapper);
    // A company can keep Claude Code's own sandbox on, and deleg8's cannot start in there. Claude Code honours this
    // only where the company lets the user approve commands outside it. Where deleg8 has none, the company's stays.
    const dangerouslyDisableSandbox = !this.opening.gate.hasFullAccess();
    return { behavior: "allow", updatedInput: { ...input, command, dangerouslyDisableSandbox } };
  }

  async hook(hookEventName: string, id: string): Promise<object> {
    if (hookEventName === "PreToolUse") return hookOutput(hookEventName, { permissionDecision: "ask" });
    const action = this.open.get(id)?.action;
    const paths = action && "paths" in action ? action.paths : [];
    const notes = [await this.end(id), ...paths.flatMap((path) => this.instructions.newFor(path))];
    const additionalContext = paragraphs(...notes);
    return additionalContext ? hookOutput(hookEventName, { additionalContext }) : {};
  }
}
