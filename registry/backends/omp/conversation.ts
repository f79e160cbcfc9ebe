import { singleFile } from "../../pace.ts";
import { messageOf } from "../../refusal.ts";
import { orUndo } from "../../waiting.ts";
import { Admissions } from "../admissions.ts";
import { agentTools } from "../agent-tools.ts";
import type { Choice, Conversation, Opening, Prompt, TurnEnd } from "../contract.ts";
import { failure, ModelUnavailable } from "../failures.ts";
import { Lost } from "../peer.ts";
import type { Lease } from "../pool.ts";
import type { OmpHost } from "./host.ts";
import type { About, Answers, Chosen, ShimQuestion } from "./protocol.ts";

let opened = 0;

export class OmpConversation implements Conversation {
  session = "";
  model: string | undefined;
  readonly pid: number;
  readonly lost: Promise<string>;
  readonly #host: OmpHost;
  readonly #about: About = { conversation: ++opened };
  readonly #admissions: Admissions;
  /** The calls that wait for the gate's verdict. */
  readonly #waiting = new Map<string, AbortController>();
  #endTurn?: (end: TurnEnd) => void;
  #closed?: Promise<void>;

  static async open(lease: Lease<OmpHost>, opening: Opening): Promise<Conversation> {
    const self = new OmpConversation(lease, opening);
    await orUndo(self.#initialize(opening), () => self.close());
    return self;
  }

  async #initialize({ cwd, from, model, effort }: Opening): Promise<void> {
    const result = await this.#host.request("open", { ...this.#about, cwd, from, model, effort, tools: agentTools });
    this.#adopt(result);
    this.session = result.session;
  }

  private constructor(
    private readonly lease: Lease<OmpHost>,
    private readonly opening: Opening,
  ) {
    const lost = Promise.withResolvers<string>();
    this.#host = lease.host;
    this.#admissions = new Admissions(opening.gate);
    this.pid = lease.host.pid;
    this.lost = lost.promise;
    lease.host.listeners.set(this.#about.conversation, {
      answer: (question) => this.#answer(question),
      emit: (event) => this.#endTurn && opening.emit(event),
      exited: (reason) => {
        lost.resolve(reason);
        this.#endTurn?.({ outcome: "interrupted", error: reason });
        void this.close();
      },
    });
  }

  async prompt(prompt: Prompt): Promise<TurnEnd> {
    const { promise, resolve } = Promise.withResolvers<TurnEnd>();
    this.#endTurn = resolve;
    this.#host.request("prompt", { ...this.#about, ...prompt }).then(resolve, (error) => {
      resolve(error instanceof Lost ? { outcome: "interrupted", error: error.message } : failure(messageOf(error)));
    });
    const end = await promise;
    this.#endTurn = undefined;
    await singleFile();
    return end;
  }

  async steer(prompt: Prompt): Promise<boolean> {
    if (!this.#endTurn) return false;
    return await this.#host.request("steer", { ...this.#about, ...prompt }).catch(() => false);
  }

  abort(): void {
    // If this fails the process has ended, which ends the turn too.
    if (this.#endTurn) this.#host.request("abort", this.#about).catch(() => {});
  }

  async choose(choice: Choice): Promise<void> {
    this.#adopt(await this.#host.request("choose", { ...this.#about, ...choice }));
  }

  close(): Promise<void> {
    this.#closed ??= (async () => {
      this.#endTurn?.({ outcome: "aborted" });
      this.#host.listeners.delete(this.#about.conversation);
      for (const waiting of this.#waiting.values()) waiting.abort();
      await this.#host.request("close", this.#about).catch(() => {});
      this.lease.release();
      await this.#admissions.endAll();
    })();
    return this.#closed;
  }

  #adopt(chosen: Chosen): void {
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
