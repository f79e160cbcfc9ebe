import type { AgentSession, AssistantMessage, Content, SessionEvent } from "@oh-my-pi/pi-coding-agent";
import type { BackendEvent, Prompt } from "../../contract.ts";
import type { Ending } from "../protocol.ts";
import type { Limit } from "./limits.ts";
import { isPriced } from "./models.ts";

function imagesOf({ images }: Prompt): Content[] {
  return images.map(({ base64, mimeType }) => ({ type: "image", data: base64, mimeType }));
}

function textOf(content: Content[]): string {
  return content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
}

/** One prompt, with the messages that steer it, from omp's events to its ending. */
export class Turn {
  readonly #session: AgentSession;
  readonly #emit: (event: BackendEvent) => void;
  /** Steering messages on their way into omp's queue. */
  readonly #steering = new Set<Promise<void>>();
  readonly #begun = Promise.withResolvers<void>();
  #last?: AssistantMessage;
  #streamed = false;
  /** Whether an earlier message has put text in the reply, as one does before a steer or a retry. */
  #spoken = false;
  #limit?: Limit;
  #stopping?: Promise<void>;
  #aborted = false;
  #over = false;

  constructor(session: AgentSession, emit: (event: BackendEvent) => void) {
    this.#session = session;
    this.#emit = emit;
  }

  async run(prompt: Prompt): Promise<Ending> {
    const session = this.#session;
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
      this.#over = true;
      this.#begun.resolve();
      await this.#stopping;
      await session.sessionManager.flush();
    }
    return this.#ending();
  }

  async steer(prompt: Prompt): Promise<boolean> {
    // Until its run has begun, omp would take the message for a prompt and refuse the real one.
    await this.#begun.promise;
    if (this.#over || this.#stopping) return false;
    const content: Content[] = [{ type: "text", text: prompt.text }, ...imagesOf(prompt)];
    const queued = this.#session.sendUserMessage(content, { deliverAs: "steer" });
    this.#steering.add(queued);
    await queued.finally(() => this.#steering.delete(queued));
    return true;
  }

  abort(): void {
    this.#aborted = true;
    this.#stop();
  }

  limited(limit?: Limit): void {
    if (this.#stopping) return;
    this.#limit = limit;
    if (limit?.lasting) this.#stop();
  }

  hear(event: SessionEvent): void {
    switch (event.type) {
      case "agent_start":
        this.#begun.resolve();
        break;
      case "message_update": {
        const { type, delta } = event.assistantMessageEvent;
        if (type === "text_delta") this.#say(delta);
        else if (type.endsWith("_delta")) this.#emit({ type: "alive" });
        break;
      }
      case "message_end":
        if (event.message.role === "assistant") this.#answered(event.message);
        break;
      case "tool_execution_start":
        this.#spoken = false;
        this.#emit({ type: "tool_call", id: event.toolCallId, name: event.toolName, input: event.args });
        break;
      case "tool_execution_update":
        this.#emit({ type: "alive" });
        break;
      case "tool_execution_end": {
        const { toolCallId: id, result, isError: failed } = event;
        this.#emit({ type: "tool_result", id, output: textOf(result.content), failed });
      }
    }
  }

  #say(text: string): void {
    if (!text) return;
    this.#emit({ type: "text", text: this.#spoken && !this.#streamed ? `\n\n${text}` : text });
    this.#spoken = true;
    this.#streamed = true;
  }

  #answered(message: AssistantMessage): void {
    if (!this.#streamed) this.#say(textOf(message.content));
    this.#streamed = false;
    this.#last = message;
    const { input, output, cacheRead, cacheWrite, cost } = message.usage;
    const input_tokens = input + cacheRead + cacheWrite;
    const usd = cost.total > 0 || isPriced(this.#session.model) ? cost.total : undefined;
    if (input_tokens + output > 0) this.#emit({ type: "usage", input_tokens, output_tokens: output, usd });
  }

  #stop(): void {
    if (this.#over) return;
    // After an abort omp would start a run of its own for what is still queued, so that is kept for the next turn.
    this.#stopping ??= Promise.allSettled(this.#steering).then(async () => {
      const session = this.#session;
      const { steering } = session.clearQueue();
      await session.abort();
      for (const { text, images = [] } of steering) {
        const message = { role: "user", content: [{ type: "text", text }, ...images], timestamp: Date.now() };
        session.agent.appendMessage(message);
        session.sessionManager.appendMessage(message);
      }
    });
  }

  #ending(): Ending {
    const last = this.#last;
    const limit = this.#limit;
    if (this.#aborted) return { outcome: "aborted" };
    if (limit?.lasting) return { outcome: "failed", error: limit.words, status: 429, resetsAt: limit.resetsAt };
    if (!last) return { outcome: "failed", error: "omp ended the turn without calling the model." };
    if (last.stopReason === "length") return { outcome: "failed", error: "The reply hit the model's output limit." };
    if (last.stopReason !== "error" && last.stopReason !== "aborted") return { outcome: "completed" };
    const error = last.errorMessage ?? "The provider gave an error with no message.";
    return { outcome: "failed", error, status: last.errorStatus, resetsAt: limit?.resetsAt };
  }
}
