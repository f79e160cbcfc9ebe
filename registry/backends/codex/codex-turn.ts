import type { ServerNotification } from "codex-protocol";
import type { ThreadItem, TokenUsageBreakdown, TurnError, TurnStatus } from "codex-protocol/v2";
import { inBackground } from "../../background.ts";
import type { BackendEvent, TurnEnd } from "../contract.ts";
import { CANCELLED_ITSELF, failure, TOKEN_LIMIT } from "../failures.ts";
import type { GatedCalls } from "./gated-calls.ts";

/** The HTTP status that each of Codex's named errors stands for. */
const STATUS: Record<string, number> = {
  unauthorized: 401,
  apiKeySpendLimitExceeded: 402,
  projectSpendLimitExceeded: 402,
  organizationSpendLimitExceeded: 402,
  modelNotFound: 404,
  usageLimitExceeded: 429,
  rateLimitExceeded: 429,
  serverOverloaded: 529,
};
const TOO_LONG = "The prompt does not fit in the model's context window. Put it in a file and name that file.";

function failureOf({ message, additionalDetails, codexErrorInfo: info }: TurnError, resetsAt?: number): TurnEnd {
  const words = [message, additionalDetails].filter(Boolean).join(": ");
  if (words.includes("reason: max_output_tokens")) return failure(TOKEN_LIMIT);
  const status = typeof info === "string" ? STATUS[info] : Object(Object.values(info ?? {})[0]).httpStatusCode;
  return failure(words, status, resetsAt);
}

/** An item that is a tool call, under the name that Codex's hooks give it. */
function callOf(item: ThreadItem, command: string | undefined): { name: string; input: unknown } | undefined {
  switch (item.type) {
    case "commandExecution":
      return { name: "Bash", input: { command: command ?? item.command } };
    case "fileChange":
      return { name: "apply_patch", input: { paths: item.changes.map(({ path }) => path) } };
    case "mcpToolCall":
      return { name: item.tool, input: item.arguments };
    case "imageView":
      return { name: "view_image", input: { path: item.path } };
    case "webSearch":
      return { name: "web_search", input: { query: item.query } };
    default:
      return undefined;
  }
}

function outputOf(item: ThreadItem): string {
  if (item.type === "commandExecution") return item.aggregatedOutput ?? "";
  if (item.type === "fileChange") return item.changes.map(({ kind, path }) => `${kind.type} ${path}`).join("\n");
  if (item.type !== "mcpToolCall") return "";
  return item.error?.message ?? item.result?.content.map((part) => Object(part).text).join("\n") ?? "";
}

interface TurnOwner {
  emit(event: BackendEvent): void;
  abort(): void;
  aborted(): boolean;
  resetsAt(): number | undefined;
}

/** One turn: its items as events, and its end. */
export class CodexTurn {
  readonly #id = Promise.withResolvers<string | undefined>();
  readonly #end = Promise.withResolvers<TurnEnd>();
  readonly #running = new Set<string>();
  /** The message that the last text belonged to, unless a tool call has come since. */
  #message: string | undefined;
  readonly #streamed = new Set<string>();
  #finished = false;
  /** Why deleg8 stopped the turn. */
  #fault: string | undefined;
  /** Codex's id for the turn once it runs, or nothing if it never did. */
  readonly id = this.#id.promise;
  readonly ended = this.#end.promise;
  /** A very long prompt is added to the history directly. Until the model has read it, a compaction would lose it. */
  injected = false;
  /** Whether anything has come from the model. */
  answered = false;
  /** Whether Codex began the turn by summarising the conversation, and has not finished that. */
  summarising = false;

  constructor(
    readonly calls: GatedCalls,
    private readonly owner: TurnOwner,
  ) {}

  emit(event: BackendEvent): void {
    if (!this.#finished) this.owner.emit(event);
  }

  receive({ method, params }: ServerNotification): void {
    if (method === "turn/started") this.#id.resolve(params.turn.id);
    else if (method === "item/agentMessage/delta") this.#text(params.itemId, params.delta);
    else if (method === "item/started") this.#itemStarted(params.item);
    else if (method === "item/completed") this.#itemCompleted(params.item);
    else if (method === "turn/completed") this.end(this.#outcome(params.turn.status, params.turn.error));
    else if (method === "error" && params.willRetry) this.#retrying();
    else if (method.startsWith("item/")) this.emit({ type: "alive" });
  }

  replied({ inputTokens, cachedInputTokens: cached_tokens, outputTokens: output_tokens }: TokenUsageBreakdown): void {
    this.injected = false;
    this.emit({ type: "usage", input_tokens: inputTokens - cached_tokens, cached_tokens, output_tokens });
  }

  /** Later calls are ignored. */
  end(end: TurnEnd): void {
    if (this.#finished) return;
    this.#finished = true;
    this.#id.resolve(undefined);
    // A command that the model left running, such as a dev server, outlives a turn that was not cut short.
    inBackground(this.calls.finish({ endCommands: end.outcome !== "completed" }).finally(() => this.#end.resolve(end)));
  }

  #outcome(status: TurnStatus, error: TurnError | null): TurnEnd {
    if (this.#fault) return { outcome: "failed", error: this.#fault };
    if (status === "completed") return { outcome: "completed" };
    if (error && status === "failed") return failureOf(error, this.owner.resetsAt());
    return this.owner.aborted() ? { outcome: "aborted" } : { outcome: "interrupted", error: CANCELLED_ITSELF };
  }

  #retrying(): void {
    if (this.#message) this.emit({ type: "restart" });
    this.#message = undefined;
  }

  #stop(fault: string): void {
    this.#fault ??= fault;
    this.owner.abort();
  }

  #text(message: string, text: string): void {
    const gap = this.#message && this.#message !== message ? "\n\n" : "";
    this.#message = message;
    this.#streamed.add(message);
    this.emit({ type: "text", text: gap + text });
  }

  #itemStarted(item: ThreadItem): void {
    const compacts = item.type === "contextCompaction";
    this.summarising ||= compacts && !this.answered && !this.injected;
    this.answered ||= item.type !== "userMessage";
    if (compacts && this.injected) this.#stop(TOO_LONG);
    const call = callOf(item, this.calls.started(item));
    if (call) {
      this.#running.add(item.id);
      this.#message = undefined;
    }
    this.emit(call ? { type: "tool_call", id: item.id, ...call } : { type: "alive" });
  }

  #itemCompleted(item: ThreadItem): void {
    const { id } = item;
    if (item.type === "contextCompaction") this.summarising = false;
    this.calls.completed(id);
    if (item.type === "agentMessage" && item.text && !this.#streamed.has(id)) this.#text(id, item.text);
    const failed = "status" in item && (item.status === "failed" || item.status === "declined");
    if (this.#running.delete(id)) this.emit({ type: "tool_result", id, output: outputOf(item), failed });
  }
}
