import { endTagged, newTag, type Tag, tagging } from "../../processes/tags.ts";
import { Admissions } from "../admissions.ts";
import type { Opening } from "../contract.ts";
import type { ListedTool } from "../mcp-tools.ts";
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
export class ClaudePermissions {
  readonly #admissions: Admissions;
  readonly #over = new AbortController();
  /** The commands that are running, by call. */
  readonly #commands = new Map<string, Tag>();
  /** The files that calls are using. */
  readonly #paths = new Map<string, string[]>();

  constructor(
    private readonly opening: Opening,
    private readonly instructions: NestedInstructions,
    private readonly mcpTools: () => Promise<ListedTool[]>,
  ) {
    this.#admissions = new Admissions(opening.gate);
  }

  async decide(permission: Permission): Promise<object> {
    const { tool_use_id: id, tool_name: name, input } = permission;
    const reading = readCall(permission, this.opening.cwd, this.mcpTools);
    const admission = await this.#admissions.judge(id, name, reading, this.#over.signal);
    if (!admission.allowed) return denial(admission.reason);
    if (typeof reading === "object" && "paths" in reading) this.#paths.set(id, reading.paths);
    if (typeof reading !== "object" || reading.kind !== "command") return { behavior: "allow", updatedInput: input };
    const tag = newTag();
    this.#commands.set(id, tag);
    const command = wrapped(reading.command, [...tagging(tag), ...admission.wrapper]);
    // A company can keep Claude Code's own sandbox on, and deleg8's cannot start in there. Claude Code honours this
    // only where the company lets the user approve commands outside it.
    return { behavior: "allow", updatedInput: { ...input, command, dangerouslyDisableSandbox: true } };
  }

  async hook(hookEventName: string, id: string): Promise<object> {
    if (hookEventName === "PreToolUse") return { hookSpecificOutput: { hookEventName, permissionDecision: "ask" } };
    const paths = this.#paths.get(id) ?? [];
    const notes = [await this.release(id), ...paths.flatMap((path) => this.instructions.newFor(path))];
    const additionalContext = notes.filter(Boolean).join("\n\n");
    return additionalContext ? { hookSpecificOutput: { hookEventName, additionalContext } } : {};
  }

  /** Gives the gate's note for the model, if there is one. */
  async release(id: string): Promise<string | undefined> {
    // After an abort the command's detached children may still run, and `finish` ends them first.
    if (this.#over.signal.aborted) return undefined;
    this.#commands.delete(id);
    this.#paths.delete(id);
    return await this.#admissions.end(id);
  }

  /** From now on nothing more starts. */
  shut(): void {
    this.#over.abort();
  }

  async finish(): Promise<void> {
    this.shut();
    await Promise.allSettled(this.#commands.values().map(endTagged));
    await this.#admissions.endAll();
  }
}
