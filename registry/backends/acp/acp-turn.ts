import type { ContentBlock, PromptResponse, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import type { BackendEvent, Prompt, TurnEnd } from "../contract.ts";
import { CANCELLED_ITSELF, TOKEN_LIMIT } from "../failures.ts";
import { endOfError } from "../peer.ts";
import type { AcpSession } from "./session.ts";

const STOP_REASONS: Record<string, string> = {
  max_tokens: TOKEN_LIMIT,
  max_turn_requests: "The backend reached its limit of model requests for a turn, or found the model in a loop.",
  refusal: "The model refused to go on.",
};

/** One turn. It may take several `session/prompt` requests, and ends when the last is answered. */
export class AcpTurn {
  readonly #ending = Promise.withResolvers<TurnEnd>();
  readonly #stopping = new AbortController();
  readonly #calls = new Map<string, ToolCallUpdate>();
  readonly #announced = new Set<string>();
  #unanswered = 0;
  #cancelled = false;
  /** Whether the model has said something since its last tool call. */
  #spoke = false;
  #gap = "";
  /** How the turn ends, whatever the program answers, once deleg8 has stopped it. */
  #forcedEnd?: TurnEnd;
  readonly #notes: string[] = [];
  #pendingNotes: Promise<unknown> = Promise.resolve();

  readonly ended: Promise<TurnEnd> = this.#ending.promise;
  /** Fires when the turn has ended or has been asked to. */
  readonly signal: AbortSignal = this.#stopping.signal;

  constructor(
    private readonly session: AcpSession,
    readonly emit: (event: BackendEvent) => void,
    private readonly answered: (response: PromptResponse) => void,
  ) {}

  /** Sends a prompt as part of this turn. What a second one does while the first runs is up to the program. */
  send({ text, images }: Prompt): void {
    // ACP has no way to say that a prompt is not one of the program's commands.
    const plain = /^\s*[/$?]/.test(text) ? `Message:\n${text}` : text;
    const pictures = images.map(({ mimeType, base64 }) => ({ type: "image" as const, mimeType, data: base64 }));
    this.#unanswered++;
    this.session.host
      .request("session/prompt", { sessionId: this.session.id, prompt: [{ type: "text", text: plain }, ...pictures] })
      .then((answer) => this.#read(answer))
      .catch(endOfError)
      .then((end) => this.#settle(end))
      .catch((error) => this.finish(endOfError(error)));
  }

  say(text: string): void {
    this.emit({ type: "text", text: this.#gap + text });
    this.#spoke = true;
    this.#gap = "";
  }

  /** Cancels the turn, which then ends as given. The first reason wins. */
  stop(end: TurnEnd): void {
    if (this.signal.aborted) return;
    this.#forcedEnd = end;
    this.#stopping.abort();
    this.cancel();
  }

  /** ACP cannot add to a tool's result, so a note for the model is sent as one more prompt before the turn ends. */
  addNote(note: Promise<string | undefined> | string): void {
    const noted = Promise.resolve(note).then((text) => text && this.#notes.push(text));
    this.#pendingNotes = Promise.allSettled([this.#pendingNotes, noted]);
  }

  cancel(): void {
    this.#cancelled = true;
    this.session.host.notify("session/cancel", { sessionId: this.session.id });
  }

  /** Ends the turn now, whatever the program does. */
  finish(end: TurnEnd): void {
    this.#stopping.abort();
    this.#ending.resolve(this.#forcedEnd ?? end);
  }

  /** Adds an update to what is known of a tool call, emits the events that follow from it, and gives the whole call. */
  track(update: ToolCallUpdate, inputIsWhole: boolean): ToolCallUpdate {
    const id = update.toolCallId;
    const changes = Object.entries(update).filter(([, value]) => value != null);
    const call: ToolCallUpdate = { toolCallId: id, ...this.#calls.get(id), ...Object.fromEntries(changes) };
    this.#calls.set(id, call);
    if (inputIsWhole || (call.status ?? "pending") !== "pending") this.#announce(call);
    if (isOver(call)) {
      this.#calls.delete(id);
      this.#announced.delete(id);
      this.emit({ type: "tool_result", id, output: outputOf(call), failed: call.status === "failed" });
    } else {
      this.emit({ type: "alive" });
    }
    return call;
  }

  #announce({ toolCallId: id, name, kind, title, rawInput }: ToolCallUpdate): void {
    if (this.#announced.has(id)) return;
    this.#announced.add(id);
    this.#spoke = false;
    this.#gap = "";
    const known = kind === "other" ? undefined : kind;
    this.emit({ type: "tool_call", id, name: name ?? known ?? title ?? "tool", input: rawInput ?? { title } });
  }

  #read(response: PromptResponse): TurnEnd {
    this.answered(response);
    const { stopReason } = response;
    if (stopReason === "end_turn") return { outcome: "completed" };
    if (stopReason === "cancelled") {
      return this.#cancelled ? { outcome: "aborted" } : { outcome: "interrupted", error: CANCELLED_ITSELF };
    }
    return { outcome: "failed", error: STOP_REASONS[stopReason] ?? `The turn stopped with "${stopReason}".` };
  }

  async #settle(end: TurnEnd): Promise<void> {
    await this.#pendingNotes;
    if (--this.#unanswered > 0) return;
    const notes = this.#notes.splice(0);
    // The answer to a note starts a new paragraph.
    if (this.#spoke) this.#gap = "\n\n";
    if (notes.length === 0 || this.signal.aborted || "error" in end) this.finish(end);
    else this.send({ text: notes.join("\n\n"), images: [] });
  }
}

export function isOver({ status }: ToolCallUpdate): boolean {
  return status === "completed" || status === "failed";
}

export function textOf(block: ContentBlock): string {
  return block.type === "text" ? block.text : "";
}

function outputOf({ content, rawOutput }: ToolCallUpdate): string {
  const parts = content?.flatMap((part) =>
    part.type === "diff" ? part.path : "content" in part ? textOf(part.content) : [],
  );
  const text = parts?.join("\n") ?? "";
  if (text || rawOutput === undefined) return text;
  return typeof rawOutput === "string" ? rawOutput : JSON.stringify(rawOutput);
}
