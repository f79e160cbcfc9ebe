import type { AgentSession } from "@oh-my-pi/pi-coding-agent";
import type { Action } from "../../../gate/contract.ts";
import { question } from "./link.ts";

/** One tool call's dealings with the daemon. A refusal is thrown, and so is the lack of an answer. */
export class Call {
  readonly #tickets: string[] = [];

  constructor(
    readonly seat: string,
    readonly session: AgentSession,
    readonly signal: AbortSignal | undefined,
  ) {}

  get cwd(): string {
    return this.session.sessionManager.getCwd();
  }

  /** Gives the wrapper for a command. */
  async admit(action: Action): Promise<string[]> {
    const ticket = crypto.randomUUID();
    const admission = await question(this.seat, "admit", { ticket, action }, this.signal);
    if (!admission.allowed) throw new Error(admission.reason);
    this.#tickets.push(ticket);
    return admission.wrapper;
  }

  async refuse(reason: string): Promise<never> {
    throw new Error(await question(this.seat, "refuse", reason));
  }

  /** Gives the daemon's notes for the model. */
  async done(): Promise<string[]> {
    const notes = await Promise.all(this.#tickets.splice(0).map((ticket) => question(this.seat, "done", ticket)));
    return notes.flatMap((note) => note ?? []);
  }
}
