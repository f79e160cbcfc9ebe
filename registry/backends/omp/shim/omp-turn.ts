import type { AgentSession, AgentSessionEvent } from "@oh-my-pi/pi-coding-agent";
import type { BackendEvent, Prompt, TurnEnd } from "../../contract.ts";
import { CUT_SHORT, failure, NOT_A_REPLY, TOKEN_LIMIT } from "../../failures.ts";
import { ReplyText } from "../../reply-text.ts";
import { isPriced } from "./models.ts";
import type { ProviderRefusal } from "./requests.ts";

type ModelReply = Extract<AgentSession["messages"][number], { role: "assistant" }>;

function imagesOf({ images }: Prompt): { type: "image"; data: string; mimeType: string }[] {
  return images.map(({ base64, mimeType }) => ({ type: "image", data: base64, mimeType }));
}

function textOf(content: { type: string; text?: string }[]): string {
  return content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
}

/** One prompt, with the messages that steer it, from omp's events to its ending. */
export class OmpTurn {
  /** Steering messages on their way into omp's queue. */
  readonly #steering = new Set<Promise<void>>();
  readonly #begun = Promise.withResolvers<void>();
  #last?: ModelReply;
  /** A steering message makes it more than one message. */
  #text = new ReplyText((event) => this.emit(event));
  #refusal?: ProviderRefusal;
  #stopping?: Promise<void>;
  #aborted = false;
  #ended = false;

  constructor(
    private readonly session: AgentSession,
    private readonly emit: (event: BackendEvent) => void,
  ) {}

  async start(prompt: Prompt): Promise<TurnEnd> {
    const { session } = this;
    try {
      await session.prompt(prompt.text, { images: imagesOf(prompt), expandPromptTemplates: false });
      // omp runs a steering message that came too late by itself, which is still part of this turn.
      do {
        await Promise.allSettled([...this.#steering, this.#stopping]);
        await session.waitForIdle();
      } while (this.#steering.size > 0);
    } catch (error) {
      if (!this.#stopping) throw error;
    } finally {
      this.#ended = true;
      this.#begun.resolve();
      await this.#stopping;
      await session.sessionManager.flush();
    }
    return this.#ending();
  }

  async steer(prompt: Prompt): Promise<boolean> {
    // Until its run has begun, omp would take the message for a prompt and refuse the real one.
    await this.#begun.promise;
    if (this.#ended || this.#stopping !== undefined) return false;
    const content = [{ type: "text" as const, text: prompt.text }, ...imagesOf(prompt)];
    const queued = this.session.sendUserMessage(content, { deliverAs: "steer" });
    this.#steering.add(queued);
    await queued.finally(() => this.#steering.delete(queued));
    return true;
  }

  abort(): void {
    this.#aborted = true;
    this.#stop();
  }

  /** The provider answered a request: with a refusal, or else with a reply. */
  answered(refusal?: ProviderRefusal): void {
    if (this.#stopping !== undefined) return;
    this.#refusal = refusal;
    if (refusal?.lasting) this.#stop();
  }

  receive(event: AgentSessionEvent): void {
    switch (event.type) {
      case "agent_start":
        this.#begun.resolve();
        break;
      case "message_start":
        // After a reply that did not finish, omp asks for the same one again.
        if (event.message.role === "assistant") this.#text.begin({ replaces: this.#last?.stopReason !== "stop" });
        break;
      case "message_update": {
        const update = event.assistantMessageEvent;
        if (update.type === "text_delta") this.#text.say(update.delta);
        else if (update.type.endsWith("_delta")) this.emit({ type: "alive" });
        break;
      }
      case "message_end":
        if (event.message.role === "assistant") this.#endReply(event.message);
        break;
      case "tool_execution_start":
        this.#text = new ReplyText(this.emit);
        this.emit({ type: "tool_call", id: event.toolCallId, name: event.toolName, input: event.args });
        break;
      case "tool_execution_update":
        // These come for a silent command too, so commands report for themselves.
        if (event.toolName !== "bash") this.emit({ type: "alive" });
        break;
      case "tool_execution_end": {
        const { toolCallId: id, result, isError } = event;
        this.emit({ type: "tool_result", id, output: textOf(result.content), failed: isError === true });
      }
    }
  }

  #endReply(reply: ModelReply): void {
    if (!this.#text.latest) this.#text.say(textOf(reply.content));
    this.#last = reply;
    const { input, output, cacheRead, cacheWrite, cost } = reply.usage;
    if (input + output + cacheRead + cacheWrite === 0) return;
    const usd = cost.total > 0 || isPriced(this.session.model) ? cost.total : undefined;
    this.emit({
      type: "usage",
      input_tokens: input + cacheWrite,
      output_tokens: output,
      cached_tokens: cacheRead,
      usd,
    });
  }

  #stop(): void {
    if (this.#ended) return;
    // After an abort omp would start a run of its own for what is still queued, so that is kept for the next turn.
    this.#stopping ??= Promise.allSettled(this.#steering).then(async () => {
      const { session } = this;
      const { steering } = session.clearQueue();
      await session.abort();
      for (const { text, images = [] } of steering) {
        const content = [{ type: "text" as const, text }, ...images];
        const message = { role: "user" as const, content, timestamp: Date.now() };
        session.agent.appendMessage(message);
        session.sessionManager.appendMessage(message);
      }
    });
  }

  #ending(): TurnEnd {
    if (this.#aborted) return { outcome: "aborted" };
    if (this.#refusal?.lasting) return this.#refusal.failure;
    if (!this.#last) return failure("omp ended the turn without calling the model.");
    const { stopReason, errorMessage, errorStatus, content, usage } = this.#last;
    // omp takes any answer of 200 for a reply. A model's reply, even an empty one, says what it used.
    if (stopReason === "stop" && content.length === 0 && usage.totalTokens === 0) return failure(NOT_A_REPLY);
    if (stopReason === "stop") return { outcome: "completed" };
    if (stopReason === "length") return failure(TOKEN_LIMIT);
    if (this.#refusal && this.#refusal.status === errorStatus) return this.#refusal.failure;
    return failure(errorMessage ?? CUT_SHORT, errorStatus);
  }
}
