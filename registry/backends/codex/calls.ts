import type { Action } from "../../gate/contract.ts";
import { endTagged, newTag, type Tag } from "../../processes/tags.ts";
import { TURN_ENDED } from "../admissions.ts";
import type { Opening } from "../contract.ts";
import type { Item, Question } from "./protocol.ts";
import { actionOf, type ToolUse, wrapped } from "./tools.ts";

const NOT_ADMITTED =
  "Codex was about to carry out a call other than the one that the gate had admitted, so it was stopped. " +
  "If a PreToolUse hook in Codex's own settings rewrites calls, turn that hook off.";

interface Admitted {
  action: Action;
  /** On this command's processes alone. The model never sees it, so it also identifies the rewritten command. */
  tag: Tag;
  started: boolean;
  done(): Promise<string | undefined>;
  /** Set once the call has been given back to the gate. */
  note?: Promise<string | undefined>;
}

export function denial(reason: string): object {
  const decision = { permissionDecision: "deny", permissionDecisionReason: reason };
  return { hookSpecificOutput: { hookEventName: "PreToolUse", ...decision } };
}

/**
 * One turn's tool calls. Each passes two checks. The hook asks the gate and puts its sandbox round a command. Codex then
 * asks for approval of what it is really about to do, and gets it only if that is what was admitted, and still is.
 */
export class Calls {
  readonly #opening: Opening;
  readonly #unset: string[];
  readonly #over = new AbortController();
  readonly #admitted = new Map<string, Admitted>();
  /** The files of patches that wait for approval, as Codex parsed them. */
  readonly #patches = new Map<string, string[]>();

  /** `providerKey` names a variable that commands must not inherit. */
  constructor(opening: Opening, providerKey: string | undefined) {
    this.#opening = opening;
    this.#unset = providerKey ? ["-u", providerKey] : [];
  }

  /** The PreToolUse hook's answer. */
  async before(use: ToolUse): Promise<object> {
    const { gate } = this.#opening;
    const { signal } = this.#over;
    const action = actionOf(use);
    if (action === "harmless") return {};
    if ("refusal" in action) return this.#deny(use, gate.refuse(action.refusal));
    const verdict = await gate.admit(action, signal);
    if (!verdict.allowed) return this.#deny(use, verdict.reason);
    if (signal.aborted) return verdict.done().then(() => denial(TURN_ENDED));

    const tag = newTag();
    void this.#release(use.tool_use_id);
    this.#admitted.set(use.tool_use_id, { action, tag, started: false, done: verdict.done });
    if (action.kind !== "command") return {};
    const command = wrapped(action.command, ["/usr/bin/env", ...this.#unset, `${tag}=1`, ...verdict.wrapper]);
    const decision = { permissionDecision: "allow", updatedInput: { command } };
    return { hookSpecificOutput: { hookEventName: "PreToolUse", ...decision } };
  }

  /** The PostToolUse hook's answer. The model goes on only after the gate's repairs, and hears of them. */
  async after(id: string): Promise<object> {
    const additionalContext = await this.#release(id);
    return additionalContext ? { hookSpecificOutput: { hookEventName: "PostToolUse", additionalContext } } : {};
  }

  /** Gives the command as the model wrote it, if the item is one. */
  started({ id, changes }: Item): string | undefined {
    const files = changes?.flatMap(({ path, kind }) => (kind.move_path ? [path, kind.move_path] : [path]));
    if (files) this.#patches.set(id, files);
    const call = this.#admitted.get(id);
    if (call) call.started = true;
    return call?.action.kind === "command" ? call.action.command : undefined;
  }

  completed({ id }: Item): void {
    this.#patches.delete(id);
    // After an abort the command's detached children may still run, and `finish` ends them first.
    if (!this.#over.signal.aborted) void this.#release(id);
  }

  approves({ itemId, command }: Question): boolean {
    if (this.#over.signal.aborted) return false;
    const open = [...this.#admitted.values()].filter(({ note }) => !note);
    const files = this.#patches.get(itemId ?? "");
    const admitted = files
      ? open.some(({ action }) => action.kind === "write" && new Set(action.paths).isSupersetOf(new Set(files)))
      : open.some(({ tag }) => command?.includes(tag));
    if (!admitted) this.#opening.gate.refuse(NOT_ADMITTED);
    return admitted;
  }

  /** Codex reports nothing for a call that it drops after the hook, such as one with a bad argument. */
  releaseUnstarted(): void {
    for (const [id, { started }] of this.#admitted) if (!started) void this.#release(id);
  }

  /** From now on nothing more starts. */
  shut(): void {
    this.#over.abort();
  }

  /** A command that the model left running, such as a dev server, outlives a turn that was not cut short. */
  async finish(cutShort: boolean): Promise<void> {
    this.shut();
    const ending = [...this.#admitted].map(async ([id, { action, tag, note }]) => {
      if (cutShort && action.kind === "command" && !note) await endTagged(tag);
      await this.#release(id);
    });
    await Promise.allSettled(ending);
  }

  #release(id: string): Promise<string | undefined> | undefined {
    const call = this.#admitted.get(id);
    if (call) call.note ??= call.done();
    return call?.note;
  }

  /** Codex reports no item for a call that a hook has denied. */
  #deny({ tool_use_id: id, tool_name: name, tool_input: input }: ToolUse, reason: string): object {
    if (!this.#over.signal.aborted) {
      this.#opening.emit({ type: "tool_call", id, name, input });
      this.#opening.emit({ type: "tool_result", id, output: reason, failed: true });
    }
    return denial(reason);
  }
}
