import type { BackendEvent } from "../backends/contract.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import type { FrameBody } from "../schemas/results.ts";
import type { Secrets } from "../secrets.ts";
import type { TurnResult } from "../store/records.ts";
import { describeCall } from "../text.ts";

const FLUSH_MS = 100;
/** Small enough that several fit on a page of `output`. */
const TEXT_FRAME = 4000;

interface TranscriptSink {
  /** Stores a frame and gives its size. */
  store(body: FrameBody): number;
  fail(error: unknown): void;
}

/** Turns one turn's events into stored frames, the reply, and a line that says what the agent is doing. */
export class Transcript {
  activity = { text: "starting", since: Date.now() };
  /** Whether the model has said or done anything since this was last cleared. */
  answered = false;
  /** What to say while a call waits for a lock. */
  lockWait?: string;
  /** The last reply as the model wrote it, secrets and all. It is never stored. */
  reply = "";
  readonly #calls = new Map<string, string>();
  #calledTool = false;
  #unstored = "";
  #newReply = true;
  #size = 0;
  #timer?: Timer;

  constructor(
    private readonly result: TurnResult,
    private readonly secrets: Secrets,
    private readonly sink: TranscriptSink,
  ) {}

  get inTool(): boolean {
    return this.#calls.size > 0;
  }

  /** Whether the latest prompt got no answer, or the run has nothing to show: no tool call, and no text that stands. */
  get silent(): boolean {
    return !this.answered || (!this.#calledTool && this.result.text.trim() === "");
  }

  /** Sets what the agent is doing. By default that is its wait for a lock, its open tool call, or the model. */
  doing(text: string = this.lockWait ?? this.#calls.values().next().value ?? "waiting for the model"): void {
    if (text !== this.activity.text) this.activity = { text, since: Date.now() };
  }

  event(event: Exclude<BackendEvent, { type: "usage" | "alive" }>): void {
    if (event.type === "restart") {
      this.#voidReply();
      return;
    }
    this.answered = true;
    if (event.type === "text") {
      // Pieces are gathered, so that storage grows with the reply's length and not with the number of its pieces.
      this.reply = this.#newReply && !this.#unstored ? event.text : this.reply + event.text;
      this.#unstored += event.text;
      this.#timer ??= setTimeout(() => this.#flush(this.secrets.unfinishedIn(this.#unstored)), FLUSH_MS);
      this.doing("replying");
      return;
    }
    this.#calledTool = true;
    const body = this.secrets.redactAll(event);
    this.#add(body);
    if (body.type === "tool_call") this.#calls.set(event.id, describeCall(body.name, body.input));
    else this.#calls.delete(event.id);
    this.endReply();
    this.doing();
  }

  /** Stores a frame that deleg8 itself has to add. */
  note(body: FrameBody): void {
    this.#add(this.secrets.redactAll(body));
  }

  /** The text so far is one whole message. The turn's reply is the last of them. */
  endReply(): void {
    this.#flush(0);
    this.#newReply = true;
  }

  /** Frames that are stored may have been shown already, so a further frame says that they are void. */
  #voidReply(): void {
    if (this.#newReply && !this.#unstored) return;
    this.#unstored = "";
    this.result.text = "";
    this.reply = "";
    this.endReply();
    this.#store({ type: "restart" });
    this.doing();
  }

  #add(body: FrameBody): void {
    this.#flush(body.type.startsWith("tool_") ? 0 : this.secrets.unfinishedIn(this.#unstored));
    this.#store(body);
  }

  #flush(heldBack: number): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    if (this.#unstored.length === heldBack) return;
    // Redacting first keeps a whole secret from being split where its end looks like the start of another.
    const redacted = this.secrets.redact(this.#unstored);
    const text = redacted.slice(0, redacted.length - (heldBack && this.secrets.unfinishedIn(redacted)));
    this.#unstored = redacted.slice(text.length);
    this.result.text = this.#newReply ? text : this.result.text + text;
    this.#newReply = false;
    for (let at = 0; at < text.length; at += TEXT_FRAME)
      this.#store({ type: "text", text: text.slice(at, at + TEXT_FRAME) });
  }

  #store(body: FrameBody): void {
    if (this.#size > limits.turnOutput.most) return;
    try {
      this.#size += this.sink.store(body);
      if (this.#size > limits.turnOutput.most) throw new Error(`The turn was ended ${pastLimit("turnOutput")}.`);
    } catch (error) {
      this.sink.fail(error);
    }
  }
}
