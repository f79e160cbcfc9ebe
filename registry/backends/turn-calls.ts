import type { Action, Gate } from "../gate/contract.ts";
import { endTagged, newTag, type Tag, tagging } from "../processes/tags.ts";
import { type Admission, Admissions, type CallEffect } from "./admissions.ts";

/** One turn's tool calls, for a backend that does not itself end all that a command started when the turn is cut. */
export class TurnCalls {
  /** The admitted calls that have not ended. A tag is on one command's processes alone, and no model sees it. */
  readonly open = new Map<string, { action: Action; tag: Tag; started?: boolean }>();
  readonly #admissions: Admissions;
  readonly #stopping = new AbortController();
  /** A backend may report a call's end before its hook asks for the note. */
  readonly #notes = new Map<string, Promise<string | undefined>>();

  constructor(gate: Gate) {
    this.#admissions = new Admissions(gate);
  }

  get stopping(): boolean {
    return this.#stopping.signal.aborted;
  }

  async judge(id: string, tool: string, effect: CallEffect): Promise<Admission> {
    const admission = await this.#admissions.judge(id, tool, effect, this.#stopping.signal);
    if (!admission.allowed || typeof effect !== "object") return admission;
    const tag = newTag();
    this.open.set(id, { action: effect, tag });
    return { allowed: true, wrapper: [...tagging(tag), ...admission.wrapper] };
  }

  /** Frees the call's locks, and gives the gate's note for the model, if there is one. */
  async end(id: string): Promise<string | undefined> {
    // After an abort the command's detached children may still run, and `finish` ends them first.
    if (!this.stopping && this.open.delete(id)) this.#notes.set(id, this.#admissions.end(id));
    return await this.#notes.get(id);
  }

  refuseMore(): void {
    this.#stopping.abort();
  }

  async finish({ endCommands }: { endCommands: boolean }): Promise<void> {
    this.refuseMore();
    const commands = this.open.values().filter(({ action }) => endCommands && action.kind === "command");
    await Promise.allSettled(commands.map(({ tag }) => endTagged(tag)));
    await this.#admissions.endAll();
  }
}

/** A hook's answer, in the form that Claude Code and Codex share. */
export function hookOutput(hookEventName: string, fields: object): object {
  return { hookSpecificOutput: { hookEventName, ...fields } };
}
