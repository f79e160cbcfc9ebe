import type { AcpConversation, Profile } from "../acp/conversation.ts";
import type { Update } from "../acp/protocol.ts";
import type { Turn } from "../acp/turn.ts";
import { Admissions, TURN_ENDED } from "../admissions.ts";
import type { Opening, Prompt, TurnEnd } from "../contract.ts";
import { CUT_SHORT, failure } from "../failures.ts";
import type { Lease } from "../pool.ts";
import { readCall } from "./actions.ts";
import { ensureFolder } from "./folder.ts";
import type { AgentMessage } from "./messages.ts";
import type { OpenCode } from "./process.ts";

export const LOGIN = "Log in with `opencode auth login`.";
/** OpenCode waits out a quota error in silence, for as long as the provider asks. */
const QUOTA_ATTEMPTS = 3;
const LONGEST_RETRY_MS = 45_000;
/** After a stream that ends without a reason, OpenCode asks again at once, and for ever. */
const CUT_ATTEMPTS = 3;

/** One agent in a shared OpenCode process. Its gate, tools, usage and errors go through the shim. */
export class OpenCodeProfile implements Profile {
  readonly login = LOGIN;
  readonly streamsInput = true;
  readonly #admissions: Admissions;
  /** For each of the turn's calls, whether ACP has told of it. */
  readonly #told = new Map<string, PromiseWithResolvers<void>>();
  #conversation?: AcpConversation;
  /** Pending from the shim's report that the model is at work until its last report of the turn. */
  #idle?: PromiseWithResolvers<void>;
  /** The HTTP status of the turn's error, which ACP leaves out. */
  #status?: number;
  /** Unfinished replies since the last tool call. */
  #cuts = 0;

  constructor(
    private readonly lease: Lease<OpenCode>,
    private readonly opening: Opening,
  ) {
    this.#admissions = new Admissions(opening.gate);
  }

  async prove(conversation: AcpConversation): Promise<void> {
    this.lease.host.assertGated(this.opening.cwd);
    await ensureFolder(this.lease.host, conversation.session, this.opening);
    this.#conversation = conversation;
    this.lease.host.agents.set(conversation.session, (message) => this.#answer(message));
  }

  /** The shim has put the call to the gate already. */
  async permit(): Promise<boolean> {
    return true;
  }

  /** A call's first update has the tool's name as its title. */
  observe(update: Update): Update {
    if ("toolCallId" in update) this.#telling(update.toolCallId).resolve();
    return update.sessionUpdate === "tool_call" ? { ...update, name: update.title } : update;
  }

  /** OpenCode adds a second prompt to the running turn, or else runs it next, which the turn waits for. */
  async steer(prompt: Prompt, turn: Turn): Promise<boolean> {
    turn.send(prompt);
    return true;
  }

  async conclude(end: TurnEnd): Promise<TurnEnd> {
    await this.#idle?.promise;
    await this.#admissions.endAll();
    for (const { resolve } of this.#told.values()) resolve();
    this.#told.clear();
    this.#cuts = 0;
    const status = this.#status;
    this.#status = undefined;
    return end.outcome === "failed" && status ? failure(end.error, status, end.resetsAt) : end;
  }

  release(): void {
    this.#idle?.resolve();
    if (this.#conversation) this.lease.host.agents.delete(this.#conversation.session);
    this.lease.release();
  }

  #telling(toolCallId: string): PromiseWithResolvers<void> {
    return this.#told.getOrInsertComputed(toolCallId, () => Promise.withResolvers());
  }

  async #answer(message: AgentMessage): Promise<unknown> {
    const turn = this.#conversation?.turn;
    switch (message.type) {
      case "admit": {
        if (!turn) throw new Error(TURN_ENDED);
        this.#cuts = 0;
        const { call, toolCallId, tool, input, directory, servers } = message;
        if (toolCallId !== undefined) {
          // The shim can overtake ACP, and a call must be reported before its lock or its refusal.
          await this.#telling(toolCallId).promise;
          turn.track({ toolCallId, name: tool, rawInput: input }, true);
        }
        const verdict = await this.#admissions.judge(
          call,
          tool,
          readCall(tool, input, directory, servers),
          turn.signal,
        );
        if (!verdict.allowed) throw new Error(verdict.reason);
        return verdict.wrapper;
      }
      case "done":
        return await this.#admissions.end(message.call);
      case "tool":
        return await this.opening.callTool(message.name, message.input);
      case "usage": {
        // A model with no price reports a cost of zero.
        const { input: input_tokens, output: output_tokens, usd } = message;
        return turn?.emit({ type: "usage", input_tokens, output_tokens, usd: usd || undefined });
      }
      case "retry": {
        const { error, attempt, next } = message;
        const end = failure(error);
        if (next - Date.now() > LONGEST_RETRY_MS) return turn?.stop(failure(error, 429, next));
        return attempt >= QUOTA_ATTEMPTS && "cause" in end && end.cause === "quota" ? turn?.stop(end) : undefined;
      }
      case "cut":
        return ++this.#cuts < CUT_ATTEMPTS ? undefined : turn?.stop(failure(CUT_SHORT));
      case "error":
        this.#status = message.status;
        return;
      case "busy":
        this.#status = undefined;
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
