import type { SessionUpdate } from "@agentclientprotocol/sdk/unstable";
import type { Env } from "../../schemas/home.ts";
import { atMost } from "../../waiting.ts";
import type { AcpTurn } from "../acp/acp-turn.ts";
import type { AcpConversation, Profile } from "../acp/conversation.ts";
import { Admissions, TURN_ENDED } from "../admissions.ts";
import type { Opening, Prompt, TurnEnd } from "../contract.ts";
import { CUT_SHORT, failure, TOKEN_LIMIT } from "../failures.ts";
import type { Lease } from "../pool.ts";
import { ensureFolder } from "./folder.ts";
import type { OpenCode } from "./process.ts";
import type { AgentMessage } from "./protocol.ts";
import { readCall } from "./tools.ts";

export const LOGIN = "Log in with `opencode auth login`.";
/** OpenCode waits out a quota error in silence, for as long as the provider asks. */
const QUOTA_ATTEMPTS = 3;
const LONGEST_RETRY_MS = 45_000;
/** After a stream that ends without a reason, OpenCode asks again at once, and for ever. */
const CUT_ATTEMPTS = 3;
const LAST_REPORTS_MS = 30_000;
const NO_REASON = new Set<unknown>(["unknown", "other"]);

/** One agent in a shared OpenCode process. Its gate, tools, usage and errors go through the shim. */
export class OpenCodeProfile implements Profile {
  readonly login = LOGIN;
  readonly streamsInput = true;
  readonly #admissions: Admissions;
  /** For each of the turn's calls, whether ACP has reported it yet. */
  readonly #reported = new Map<string, PromiseWithResolvers<void>>();
  #conversation?: AcpConversation;
  /** Pending from the shim's report that the model is at work until its last report of the turn. */
  #idle?: PromiseWithResolvers<void>;
  /** The provider's response behind the turn's error, which ACP leaves out. */
  #response?: { status?: number; body?: string };
  /** Why the model's last reply ended. ACP says `end_turn` whatever the reason was. */
  #reason?: string;
  /** The message that the text since the last tool call belongs to. */
  #message?: string | null;
  /** When OpenCode will ask for that message again. */
  #retryAt = Infinity;
  #steered = false;
  /** Unfinished replies since the last tool call. */
  #cuts = 0;

  constructor(
    private readonly lease: Lease<OpenCode>,
    private readonly opening: Opening,
    private readonly env: Env,
  ) {
    this.#admissions = new Admissions(opening.gate);
  }

  async opened(conversation: AcpConversation): Promise<void> {
    this.lease.host.assertGated(this.opening.cwd);
    await ensureFolder(this.lease.host, conversation.session, this.opening);
    this.#conversation = conversation;
    this.lease.host.agents.set(conversation.session, (message) => this.#answer(message));
  }

  /** The shim has put the call to the gate already. */
  async permit(): Promise<boolean> {
    return true;
  }

  observe(update: SessionUpdate, turn: AcpTurn): SessionUpdate {
    if (update.sessionUpdate === "agent_message_chunk") {
      // With no tool call or prompt in between, a second message is another try at the first.
      const replaced = !this.#steered && this.#message !== update.messageId;
      const retried = Date.now() >= this.#retryAt;
      if (this.#message && (retried || replaced)) turn.emit({ type: "restart" });
      if (retried) this.#retryAt = Infinity;
      this.#message = update.messageId;
    } else if ("toolCallId" in update) {
      this.#message = undefined;
      this.#reportOf(update.toolCallId).resolve();
    }
    // A call's first update has the tool's name as its title.
    return update.sessionUpdate === "tool_call" ? { ...update, name: update.title } : update;
  }

  /** OpenCode adds a second prompt to the running turn, or else runs it next, which the turn waits for. */
  async steer(prompt: Prompt, turn: AcpTurn): Promise<boolean> {
    this.#steered = true;
    turn.send(prompt);
    return true;
  }

  async conclude(end: TurnEnd): Promise<TurnEnd> {
    // The shim's reports come by another way than ACP's answer, and may all still be on their way.
    if (end.outcome === "completed" && !this.#reason) this.#idle ??= Promise.withResolvers();
    if (this.#idle) await atMost(LAST_REPORTS_MS, this.#idle.promise);
    this.#idle = undefined;
    await this.#admissions.endAll();
    for (const { resolve } of this.#reported.values()) resolve();
    this.#reported.clear();
    this.#cuts = 0;
    this.#steered = false;
    const [response, reason] = [this.#response, this.#reason];
    this.#response = this.#reason = this.#message = undefined;
    if (end.outcome === "failed" && response?.status) {
      return { ...failure(`${end.error}\n${response.body ?? ""}`, response.status, end.resetsAt), error: end.error };
    }
    if (end.outcome !== "completed" || reason === "stop") return end;
    return failure(
      reason === "length" ? TOKEN_LIMIT : `OpenCode ended the turn before the model did (${reason ?? "no reply"}).`,
    );
  }

  release(): void {
    this.#idle?.resolve();
    if (this.#conversation) this.lease.host.agents.delete(this.#conversation.session);
    this.lease.release();
  }

  #reportOf(toolCallId: string): PromiseWithResolvers<void> {
    return this.#reported.getOrInsertComputed(toolCallId, () => Promise.withResolvers());
  }

  async #answer(message: AgentMessage): Promise<unknown> {
    const turn = this.#conversation?.turn;
    switch (message.type) {
      case "admit": {
        if (!turn) throw new Error(TURN_ENDED);
        this.#cuts = 0;
        const { call, toolCallId, tool, input, directory, servers } = message;
        if (toolCallId !== undefined) {
          // The shim's message can arrive before ACP's, but the log must show a call before its lock or its refusal.
          await this.#reportOf(toolCallId).promise;
          turn.track({ toolCallId, name: tool, rawInput: input }, true);
        }
        const verdict = await this.#admissions.judge(
          call,
          tool,
          readCall(tool, input, directory, servers, this.env),
          turn.signal,
        );
        if (!verdict.allowed) throw new Error(verdict.reason);
        return verdict.wrapper;
      }
      case "done":
        return await this.#admissions.end(message.call);
      case "tool":
        return await this.opening.callTool(message.name, message.input);
      case "reply": {
        const { usage, reason } = message;
        // A model with no price reports a cost of zero.
        turn?.emit({ type: "usage", ...usage, usd: usage.usd || undefined });
        this.#reason = reason ?? this.#reason;
        if (NO_REASON.has(reason) && ++this.#cuts >= CUT_ATTEMPTS) turn?.stop(failure(CUT_SHORT));
        return;
      }
      case "retry": {
        const { error, attempt, next } = message;
        this.#retryAt = next;
        const longWait = next - Date.now() > LONGEST_RETRY_MS;
        const end = longWait ? failure(error, 429, next) : failure(error);
        if (longWait || end.cause === "refused" || (end.cause && attempt >= QUOTA_ATTEMPTS)) turn?.stop(end);
        return;
      }
      case "error":
        this.#response = message;
        return;
      case "busy":
        this.#response = undefined;
        if (turn) this.#idle ??= Promise.withResolvers();
        // OpenCode forgets a cancel that comes before its work has started.
        if (turn?.signal.aborted) turn.cancel();
        return;
      case "idle":
        this.#idle?.resolve();
        this.#idle = undefined;
        return;
    }
  }
}
