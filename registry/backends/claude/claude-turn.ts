import { inBackground } from "../../background.ts";
import type { Opening, Prompt, TurnEnd } from "../contract.ts";
import { CUT_SHORT, type Failure, failure, TOKEN_LIMIT } from "../failures.ts";
import type { Peer } from "../peer.ts";
import type { Meter } from "./meter.ts";
import type { ClaudePermissions } from "./permissions.ts";
import type { ClaudeReport, ClaudeResult, Limit } from "./protocol.ts";
import { Replies, textOf } from "./replies.ts";

/** Claude Code retries a refusal for minutes. Past these, deleg8 waits in its place, or `fallback_model` takes over. */
const MOST_RETRIES = 2;
const LONGEST_RETRY_MS = 10_000;
const ONE_MODEL = /opus|sonnet|haiku|fable/;
const TOO_OLD = "This Claude Code does not say when it is done with a message. Run `claude update`.";

/** One prompt, the messages steered into it, and all that comes back until Claude Code is done with each of them. */
export class ClaudeTurn {
  readonly #replies: Replies;
  readonly #unanswered = new Set<string>();
  readonly #end = Promise.withResolvers<TurnEnd>();
  readonly ended: Promise<TurnEnd> = this.#end.promise;
  #result: ClaudeResult | undefined;
  /** How the turn ends, once deleg8 has told it to. */
  #stopped: TurnEnd | undefined;
  #finished = false;

  constructor(
    private readonly peer: Peer,
    private readonly meter: Meter,
    readonly permissions: ClaudePermissions,
    private readonly emit: Opening["emit"],
    private readonly limit: () => Limit | undefined,
  ) {
    this.#replies = new Replies(emit, (tokens) => meter.replied(tokens));
  }

  /** False if it is too late. A message that misses the model's last step is answered next, as part of this turn. */
  send({ text, images }: Prompt): boolean {
    if (this.#finished || this.#stopped) return false;
    const pictures = images.map(({ mimeType, base64 }) => ({
      type: "image",
      source: { type: "base64", media_type: mimeType, data: base64 },
    }));
    const content = [...pictures, ...(text ? [{ type: "text", text }] : [])];
    const uuid = crypto.randomUUID();
    this.#unanswered.add(uuid);
    // `client_composed` keeps a leading `/` from running a command, and `@path` from effect a file past the gate.
    this.peer.notify("user", { uuid, message: { role: "user", content }, client_composed: true });
    return true;
  }

  stop(end: TurnEnd): void {
    if (this.#finished || this.#stopped) return;
    this.#stopped = end;
    this.permissions.refuseMore();
    this.peer.ask("interrupt", { cancel_queued: true }).catch(() => {});
  }

  /** The first end counts. */
  end(end: TurnEnd): void {
    if (this.#finished) return;
    this.#finished = true;
    inBackground(
      Promise.allSettled([this.permissions.finish({ endCommands: true }), this.meter.reported]).then(() =>
        this.#end.resolve(end),
      ),
    );
  }

  receive(report: ClaudeReport): void {
    if (this.#finished) return;
    switch (report.type) {
      case "stream_event":
        if (report.parent_tool_use_id) this.emit({ type: "alive" });
        else this.#replies.streamEvent(report.event);
        break;
      case "assistant":
        if (report.parent_tool_use_id) this.#replies.toolCalls(report.message.content);
        else this.#replies.wholeMessage(report.message);
        break;
      case "user":
        for (const { tool_use_id: id, content, is_error } of report.message.content) {
          if (!id) continue;
          // A call that Claude Code drops after its admission reaches no hook.
          inBackground(this.permissions.end(id));
          this.emit({ type: "tool_result", id, output: textOf(content), failed: is_error });
        }
        break;
      case "system":
        this.#system(report);
        break;
      case "result":
        this.#result = report;
        this.meter.settle(report.modelUsage);
        break;
      case "command_lifecycle":
        if (!["queued", "started"].includes(report.state)) this.#unanswered.delete(report.command_uuid);
        if (this.#unanswered.size === 0) this.end(this.#stopped ?? this.#outcome());
    }
  }

  #system({
    subtype,
    capabilities,
    attempt,
    retry_delay_ms,
    error,
    error_status,
  }: ClaudeReport & { type: "system" }): void {
    if (subtype === "init" && !capabilities.includes("msg_lifecycle_v1")) {
      this.stop({ outcome: "aborted" });
      this.end({ outcome: "failed", error: TOO_OLD });
    }
    if (subtype !== "api_retry" || !error_status) return;
    if (attempt <= MOST_RETRIES && retry_delay_ms <= LONGEST_RETRY_MS) return;
    const end = this.#failure(`API Error: ${error_status} ${error}`, error_status, Date.now() + retry_delay_ms);
    if (end.cause) this.stop(end);
  }

  #outcome(): TurnEnd {
    const { is_error, result, errors = [], stop_reason, terminal_reason, api_error_status } = this.#result ?? {};
    // A signal makes Claude Code end the turn before it exits.
    if (!this.#result || terminal_reason?.startsWith("aborted"))
      return { outcome: "interrupted", error: "claude was stopped from outside." };
    if (this.#replies.atTokenLimit && !api_error_status) return failure(TOKEN_LIMIT);
    if (is_error) return this.#failure(result || errors.join("\n"), api_error_status ?? undefined);
    if (this.#replies.brokenOff) return failure(CUT_SHORT);
    if (terminal_reason === "completed" && ["end_turn", "stop_sequence"].includes(stop_reason ?? ""))
      return { outcome: "completed" };
    return { outcome: "failed", error: `The model did not end the turn (${terminal_reason}, ${stop_reason}).` };
  }

  #failure(words: string, status: number | undefined, retryAt?: number): Failure {
    const { status: state, resetsAt, rateLimitType = "" } = this.limit() ?? {};
    if (status !== 429 || state !== "rejected" || !resetsAt) return failure(words, status, retryAt);
    const modelOnly = ONE_MODEL.test(rateLimitType);
    return { outcome: "failed", error: words, cause: "quota", resetsAt: resetsAt * 1000, modelOnly };
  }
}
