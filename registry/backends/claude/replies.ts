import type { BackendEvent } from "../contract.ts";
import { ReplyText } from "../reply-text.ts";
import type { Blocks, StreamEvent, Tokens } from "./protocol.ts";

/** The model's name on a message that Claude Code wrote itself, such as an error. */
const SYNTHETIC = "<synthetic>";

export function textOf(blocks: { text?: string }[]): string {
  return blocks.flatMap(({ text }) => text ?? []).join("\n");
}

/** One turn's messages from the model, as events. Each comes as a stream, and again whole, a block at a time. */
export class Replies {
  #id: string | undefined;
  #streamed = false;
  /** Why the latest message ended. Nothing while it has not, or if it broke off. */
  #stopReason: string | undefined;
  #tokens: Tokens = {};
  #text = new ReplyText((event) => this.emit(event));

  constructor(
    private readonly emit: (event: BackendEvent) => void,
    private readonly used: (tokens: Tokens) => void,
  ) {}

  get brokenOff(): boolean {
    return this.#id !== undefined && !this.#stopReason;
  }

  get atTokenLimit(): boolean {
    return this.#stopReason === "max_tokens";
  }

  streamEvent({ type, message, delta, usage }: StreamEvent): void {
    if (message) this.#begin(message.id, true, message.usage);
    if (delta?.text) this.#text.say(delta.text);
    else this.emit({ type: "alive" });
    if (type !== "message_delta") return;
    this.#stopReason = delta?.stop_reason ?? undefined;
    // The closing figures may leave out those that have not changed.
    const closing = Object.entries(usage ?? {}).filter(([, count]) => count);
    this.used({ ...this.#tokens, ...Object.fromEntries(closing) });
  }

  wholeMessage({ id, model, content, usage }: { id: string; model: string; content: Blocks; usage?: Tokens }): void {
    if (model === SYNTHETIC) return;
    // After a broken stream Claude Code asks again without streaming.
    if (id !== this.#id) {
      this.#begin(id, false, usage);
      this.#stopReason = "end_turn";
      this.used(this.#tokens);
    }
    for (const { text } of content) if (!this.#streamed) this.#text.say(text);
    this.toolCalls(content);
  }

  toolCalls(content: Blocks): void {
    for (const { id, name, input } of content.filter(({ type }) => type === "tool_use")) {
      this.emit({ type: "tool_call", id, name, input });
      this.#text = new ReplyText(this.emit);
    }
  }

  #begin(id: string, streamed: boolean, tokens: Tokens = {}): void {
    // A reply that reached its token limit goes on in the next message.
    this.#text.begin({ replaces: this.brokenOff, continues: this.atTokenLimit });
    this.#id = id;
    this.#streamed = streamed;
    this.#stopReason = undefined;
    this.#tokens = tokens;
  }
}
