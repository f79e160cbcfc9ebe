import type { ThreadItem } from "codex-protocol/v2";
import { inBackground } from "../../background.ts";
import type { Opening } from "../contract.ts";
import type { ListedTool } from "../mcp-tools.ts";
import { hookOutput, TurnCalls } from "../turn-calls.ts";
import { readToolUse, type ToolUse, wrapped } from "./tools.ts";

const NOT_ADMITTED =
  "Codex was about to carry out a call other than the one that the gate had admitted, so it was stopped. " +
  "If a PreToolUse hook in Codex's own settings rewrites calls, turn that hook off.";

export function denial(reason: string): object {
  return hookOutput("PreToolUse", { permissionDecision: "deny", permissionDecisionReason: reason });
}

/**
 * One turn's tool calls. Each passes two checks. The hook asks the gate and puts its sandbox round a command. Codex then
 * asks for approval of what it is really about to do, and gets it only if that is what was admitted, and still is.
 */
export class GatedCalls extends TurnCalls {
  /** The files of patches that wait for approval, as Codex parsed them. */
  readonly #patches = new Map<string, string[]>();

  /** `providerKey` names a variable that commands must not inherit. */
  constructor(
    private readonly opening: Opening,
    private readonly providerKey: string | undefined,
    private readonly mcpTools: () => Promise<ListedTool[]>,
  ) {
    super(opening.gate);
  }

  /** The PreToolUse hook's answer. */
  async before(use: ToolUse): Promise<object> {
    const { tool_use_id: id, tool_name: name, tool_input: input } = use;
    const action = readToolUse(use, this.mcpTools);
    const verdict = await this.judge(id, name, action);
    if (!verdict.allowed) {
      // Codex reports no item for a call that a hook has denied.
      if (!this.stopping) {
        this.opening.emit({ type: "tool_call", id, name, input });
        this.opening.emit({ type: "tool_result", id, output: verdict.reason, failed: true });
      }
      return denial(verdict.reason);
    }
    if (typeof action !== "object" || action.kind !== "command") return {};
    const unset = this.providerKey ? ["/usr/bin/env", "-u", this.providerKey] : [];
    const command = wrapped(action.command, [...unset, ...verdict.wrapper]);
    return hookOutput("PreToolUse", { permissionDecision: "allow", updatedInput: { command } });
  }

  /** The PostToolUse hook's answer, which tells the model of the writes that were refused. */
  async after(id: string): Promise<object> {
    const additionalContext = await this.end(id);
    return additionalContext ? hookOutput("PostToolUse", { additionalContext }) : {};
  }

  /** Gives the command as the model wrote it, if the item is one. */
  started(item: ThreadItem): string | undefined {
    if (item.type === "fileChange") {
      const files = item.changes.flatMap(({ path, kind }) => [path, ("move_path" in kind && kind.move_path) || path]);
      this.#patches.set(item.id, files);
    }
    const call = this.open.get(item.id);
    if (call) call.started = true;
    return call?.action.kind === "command" ? call.action.command : undefined;
  }

  completed(id: string): void {
    this.#patches.delete(id);
    inBackground(this.end(id));
  }

  approves({ itemId, command }: { itemId: string; command?: string | null }): boolean {
    if (this.stopping) return false;
    const files = this.#patches.get(itemId);
    const admitted = this.open
      .values()
      .some(({ action, tag }) =>
        files ? action.kind === "write" && new Set(action.paths).isSupersetOf(new Set(files)) : command?.includes(tag),
      );
    if (!admitted) this.opening.gate.refuse(NOT_ADMITTED);
    return admitted;
  }

  /** Codex reports nothing for a call that it drops after the hook, such as one with a bad argument. */
  endUnstarted(): void {
    for (const [id, { started }] of this.open) if (!started) inBackground(this.end(id));
  }
}
