import type { ServerNotification, ServerRequest } from "codex-protocol";
import type { ThreadTokenUsage, UserInput } from "codex-protocol/v2";
import { inBackground } from "../../background.ts";
import { endTagged } from "../../processes/tags.ts";
import { messageOf } from "../../refusal.ts";
import { TURN_ENDED } from "../admissions.ts";
import type { Choice, Conversation, Opening, Prompt, TurnEnd } from "../contract.ts";
import { HostedConversation } from "../hosted-conversation.ts";
import type { Lease } from "../pool.ts";
import type { AppServer, ThreadListener } from "./app-server.ts";
import { CodexTurn } from "./codex-turn.ts";
import { denial, GatedCalls } from "./gated-calls.ts";
import { AFTER, BEFORE } from "./settings.ts";
import { Thread } from "./thread.ts";
import { ToolUse, ToolUsed } from "./tools.ts";
import { providerKey } from "./user.ts";

/** The most characters that Codex takes as a turn's input. */
const LONGEST_INPUT = 2 ** 20;

function inputOf({ text, images }: Prompt): UserInput[] {
  const pictures = images.map(
    ({ mimeType, base64 }): UserInput => ({ type: "image", url: `data:${mimeType};base64,${base64}` }),
  );
  return text ? [{ type: "text", text, text_elements: [] }, ...pictures] : pictures;
}

/** The turns on one Codex thread. */
export class CodexConversation extends HostedConversation implements Conversation, ThreadListener {
  readonly #thread: Thread;
  readonly #opening: Opening;
  #providerKey: string | undefined;
  #turn: CodexTurn | undefined;
  /** All the tokens that the thread has used. After a resume it is unknown until Codex first reports it. */
  #tokens: number | undefined;
  #aborted = false;

  static async open(lease: Lease<AppServer>, opening: Opening): Promise<Conversation> {
    const conversation = new CodexConversation(lease, opening);
    return await conversation.openedBy(conversation.#initialize(lease.host));
  }

  async #initialize(host: AppServer): Promise<void> {
    this.#providerKey = await providerKey(host, this.#opening.cwd);
    await this.#thread.open();
  }

  private constructor(lease: Lease<AppServer>, opening: Opening) {
    super();
    this.#opening = opening;
    this.#thread = new Thread(lease, { ...opening, callTool: (name, input) => this.#callTool(name, input) }, this);
    this.#tokens = opening.from ? undefined : 0;
  }

  get session(): string {
    return this.#thread.id;
  }

  get pid(): number {
    return this.#thread.server.pid;
  }

  get model(): string | undefined {
    return this.#thread.model;
  }

  async prompt(prompt: Prompt): Promise<TurnEnd> {
    this.#aborted = false;
    const first = this.#run((turn) => this.#start(turn, prompt));
    const end = await first.ended;
    if (end.outcome !== "failed" || !first.summarising) return end;
    // After a change of model, Codex first asks the old model for a summary, which fails if that model is refusing.
    // So the new model writes the summary, and the thread is loaded again to make Codex forget the old one.
    const summary = await this.#run(() => this.#thread.request("thread/compact/start")).ended;
    if (summary.outcome !== "completed") return summary;
    return this.#run(async (turn) => {
      await this.#thread.reload();
      if (this.#aborted || this.#thread.unloadReason) turn.end({ outcome: "aborted" });
      else await this.#start(turn, prompt);
    }).ended;
  }

  async steer(prompt: Prompt): Promise<boolean> {
    const expectedTurnId = await this.#turn?.id;
    return (
      expectedTurnId !== undefined && this.#thread.tryRequest("turn/steer", { expectedTurnId, input: inputOf(prompt) })
    );
  }

  abort(): void {
    this.#aborted = true;
    this.#turn?.calls.refuseMore();
    inBackground(
      this.#turn?.id.then((turnId) => turnId !== undefined && this.#thread.tryRequest("turn/interrupt", { turnId })),
    );
  }

  choose(choice: Choice): Promise<void> {
    return this.#thread.choose(choice);
  }

  notified(notification: ServerNotification): void {
    if (notification.method === "thread/closed") this.#thread.closed();
    else if (notification.method === "thread/tokenUsage/updated") this.#count(notification.params.tokenUsage);
    else this.#turn?.receive(notification);
  }

  answer({ method, params }: ServerRequest): object | undefined {
    switch (method) {
      case "item/commandExecution/requestApproval":
      case "item/fileChange/requestApproval":
        return { decision: this.#turn?.calls.approves(params) ? "accept" : "decline" };
      case "mcpServer/elicitation/request": {
        // The gate has admitted the call by now. Any other kind is a server's question to a person.
        const admitted = this.#turn && Object(params._meta).codex_approval_kind === "mcp_tool_call";
        return admitted ? { action: "accept", content: {} } : { action: "decline" };
      }
      default:
        return undefined;
    }
  }

  exited(reason: string): void {
    this.#thread.markUnloaded(reason);
    this.#turn?.end({ outcome: "interrupted", error: reason });
    this.lose(reason);
  }

  #run(start: (turn: CodexTurn) => Promise<unknown>): CodexTurn {
    const turn = new CodexTurn(new GatedCalls(this.#opening, this.#providerKey, () => this.#thread.mcpTools()), {
      emit: (event) => this.#opening.emit(event),
      abort: () => this.abort(),
      aborted: () => this.#aborted,
      resetsAt: () => this.#thread.server.resetsAt,
    });
    this.#turn = turn;
    inBackground(this.#thread.server.liveness.during(turn.ended));
    inBackground(turn.ended.then(() => (this.#turn = undefined)));
    if (this.#thread.unloadReason) turn.end({ outcome: "interrupted", error: this.#thread.unloadReason });
    else if (this.#aborted) turn.end({ outcome: "aborted" });
    else start(turn).catch((error) => turn.end({ outcome: "failed", error: messageOf(error) }));
    return turn;
  }

  async #start(turn: CodexTurn, prompt: Prompt): Promise<void> {
    turn.injected = prompt.text.length > LONGEST_INPUT;
    if (turn.injected) await this.#thread.inject("user", prompt.text);
    const input = inputOf(turn.injected ? { ...prompt, text: "" } : prompt);
    await this.#thread.request("turn/start", { input });
  }

  async #callTool(name: string, input: unknown): Promise<string> {
    const calls = this.#turn?.calls;
    if (name === BEFORE) return JSON.stringify((await calls?.before(ToolUse.parse(input))) ?? denial(TURN_ENDED));
    if (name === AFTER) return JSON.stringify((await calls?.after(ToolUsed.parse(input).tool_use_id)) ?? {});
    return this.#opening.callTool(name, input);
  }

  /** Codex repeats its last figures after a resume, a compaction and a failed request. */
  #count({ total, last }: ThreadTokenUsage): void {
    const tokens = total.inputTokens + total.outputTokens;
    const fresh = this.#tokens === undefined ? this.#turn?.answered : tokens !== this.#tokens;
    if (fresh) this.#turn?.replied(last);
    this.#tokens = tokens;
    // The figures come once all the calls of a reply have returned.
    this.#turn?.calls.endUnstarted();
  }

  protected async release(): Promise<void> {
    this.abort();
    const ended = this.#turn?.ended;
    this.#thread.close(ended);
    await ended;
    await endTagged(this.#opening.tag);
  }
}
