import { yieldToEventLoop } from "../../pace.ts";
import { Admissions } from "../admissions.ts";
import { agentTools } from "../agent-tools.ts";
import type { Choice, Conversation, Opening, Prompt, TurnEnd } from "../contract.ts";
import { ModelUnavailable } from "../failures.ts";
import { HostedConversation } from "../hosted-conversation.ts";
import { endOfError } from "../peer.ts";
import type { Lease } from "../pool.ts";
import type { OmpHost } from "./host.ts";
import type { Answers, Chosen, ConversationRef, ShimQuestion } from "./protocol.ts";

let opened = 0;

export class OmpConversation extends HostedConversation implements Conversation {
  session = "";
  model: string | undefined;
  readonly pid: number;
  readonly #host: OmpHost;
  readonly #ref: ConversationRef = { conversation: ++opened };
  readonly #admissions: Admissions;
  /** The calls that wait for the gate's verdict. */
  readonly #waiting = new Map<string, AbortController>();
  #endTurn?: (end: TurnEnd) => void;

  static async open(lease: Lease<OmpHost>, opening: Opening): Promise<Conversation> {
    const conversation = new OmpConversation(lease, opening);
    return await conversation.openedBy(conversation.#initialize(opening));
  }

  async #initialize({ cwd, from, model, effort }: Opening): Promise<void> {
    const result = await this.#host.request("open", { ...this.#ref, cwd, from, model, effort, tools: agentTools });
    this.#setModel(result);
    this.session = result.session;
  }

  private constructor(
    private readonly lease: Lease<OmpHost>,
    private readonly opening: Opening,
  ) {
    super();
    this.#host = lease.host;
    this.#admissions = new Admissions(opening.gate);
    this.pid = lease.host.pid;
    lease.host.listeners.set(this.#ref.conversation, {
      answer: (question) => this.#answer(question),
      emit: (event) => this.#endTurn && opening.emit(event),
      exited: (reason) => {
        this.#endTurn?.({ outcome: "interrupted", error: reason });
        this.lose(reason);
      },
    });
  }

  async prompt(prompt: Prompt): Promise<TurnEnd> {
    const { promise, resolve } = Promise.withResolvers<TurnEnd>();
    this.#endTurn = resolve;
    this.#host.request("prompt", { ...this.#ref, ...prompt }).then(resolve, (error) => resolve(endOfError(error)));
    const end = await promise;
    this.#endTurn = undefined;
    await yieldToEventLoop();
    return end;
  }

  async steer(prompt: Prompt): Promise<boolean> {
    if (!this.#endTurn) return false;
    return await this.#host.request("steer", { ...this.#ref, ...prompt }).catch(() => false);
  }

  abort(): void {
    // If this fails the process has ended, which ends the turn too.
    if (this.#endTurn) this.#host.request("abort", this.#ref).catch(() => {});
  }

  async choose(choice: Choice): Promise<void> {
    this.#setModel(await this.#host.request("choose", { ...this.#ref, ...choice }));
  }

  protected async release(): Promise<void> {
    this.#endTurn?.({ outcome: "aborted" });
    this.#host.listeners.delete(this.#ref.conversation);
    for (const waiting of this.#waiting.values()) waiting.abort();
    await this.#host.request("close", this.#ref).catch(() => {});
    this.lease.release();
    await this.#admissions.endAll();
  }

  #setModel(chosen: Chosen): void {
    if ("unavailable" in chosen) throw new ModelUnavailable(chosen.unavailable);
    this.model = chosen.model;
  }

  async #answer(question: ShimQuestion): Promise<Answers[keyof Answers]> {
    switch (question.method) {
      case "admit": {
        const { call, action } = question;
        const waiting = new AbortController();
        this.#waiting.set(call, waiting);
        return await this.#admissions.admit(call, action, waiting.signal).finally(() => this.#waiting.delete(call));
      }
      case "done":
        this.#waiting.get(question.call)?.abort();
        return { text: await this.#admissions.end(question.call) };
      case "refuse":
        return { text: this.opening.gate.refuse(question.reason) };
      case "tool":
        return { text: await this.opening.callTool(question.name, question.input) };
    }
  }
}
