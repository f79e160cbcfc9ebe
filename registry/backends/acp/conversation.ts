import type * as acp from "@agentclientprotocol/sdk/unstable";
import { messageOf } from "../../refusal.ts";
import { orUndo } from "../../waiting.ts";
import type { BackendEvent, Choice, Conversation, Opening, Prompt, TurnEnd } from "../contract.ts";
import { failure } from "../failures.ts";
import { HostedConversation } from "../hosted-conversation.ts";
import { AcpTurn, textOf } from "./acp-turn.ts";
import type { AcpHost } from "./host.ts";
import { AcpSession } from "./session.ts";

/** What differs from one ACP program to the next. Each conversation has its own. */
export interface Profile {
  /** A sentence that says how to log in. */
  login: string;
  mcpServers?: acp.McpServerStdio[];
  /** Whether a pending call's input may be incomplete. Such a call is reported once it starts or asks permission. */
  streamsInput?: boolean;
  /** Runs once the session has its id, before any prompt. Rejects if no agent may run on it. */
  opened?(conversation: AcpConversation): Promise<void>;
  /** Answers a permission request. A rejection's message is sent to the program as an error. */
  permit(call: acp.ToolCallUpdate, turn: AcpTurn): Promise<boolean>;
  /** Sees each update of a running turn first, and gives it back, changed or not, or drops it. */
  observe?(update: acp.SessionUpdate, turn: AcpTurn): acp.SessionUpdate | undefined;
  /** Sees the answer to each prompt. Programs fill in its usage in different ways, so each profile reads that itself. */
  answered?(response: acp.PromptResponse, turn: AcpTurn): void;
  /** May correct how a turn ended, from what the profile knows beyond ACP. */
  conclude?(end: TurnEnd): Promise<TurnEnd>;
  /** ACP has no way to add a message to a running turn, but some programs do. */
  steer?(prompt: Prompt, turn: AcpTurn): Promise<boolean>;
  /** Lets go of the process and all else. Called once: at `close`, at the process's end, or if opening fails. */
  release(): Promise<void> | void;
}

export class AcpConversation extends HostedConversation implements Conversation {
  /** The running turn. */
  turn?: AcpTurn;

  static async open(host: AcpHost, opening: Opening, profile: Profile): Promise<AcpConversation> {
    const session = await orUndo(AcpSession.open(host, opening, profile), () => profile.release());
    const conversation = new AcpConversation(session, opening, profile);
    const ready = Promise.resolve(profile.opened?.(conversation)).then(() => conversation.choose(opening));
    return await conversation.openedBy(ready);
  }

  private constructor(
    private readonly acpSession: AcpSession,
    private readonly opening: Opening,
    private readonly profile: Profile,
  ) {
    super();
    acpSession.host.listeners.set(acpSession.id, {
      update: (update) => this.#update(update),
      permission: (request) => this.#permission(request),
      exited: (reason) => {
        this.turn?.finish({ outcome: "interrupted", error: reason });
        this.lose(reason);
      },
    });
  }

  get session(): string {
    return this.acpSession.id;
  }

  get pid(): number {
    return this.acpSession.host.pid;
  }

  get model(): string | undefined {
    return this.acpSession.model;
  }

  async prompt(prompt: Prompt): Promise<TurnEnd> {
    const { name, capabilities } = this.acpSession.host;
    if (prompt.images.length > 0 && !capabilities.promptCapabilities?.image) {
      return { outcome: "failed", error: `${name} does not take images. Send the message without them.` };
    }
    const emit = (event: BackendEvent): void => {
      if (this.turn === turn) this.opening.emit(event);
    };
    const turn: AcpTurn = new AcpTurn(this.acpSession, emit, (response) => this.profile.answered?.(response, turn));
    this.turn = turn;
    turn.send(prompt);
    const end = await turn.ended;
    const concluded = (await this.profile.conclude?.(end).catch((error) => failure(messageOf(error)))) ?? end;
    this.turn = undefined;
    return concluded;
  }

  async steer(prompt: Prompt): Promise<boolean> {
    if (!this.turn || this.turn.signal.aborted) return false;
    return (await this.profile.steer?.(prompt, this.turn)) ?? false;
  }

  abort(): void {
    this.turn?.stop({ outcome: "aborted" });
  }

  choose(choice: Choice): Promise<void> {
    return this.acpSession.choose(choice);
  }

  protected async release(): Promise<void> {
    this.acpSession.host.listeners.delete(this.session);
    this.abort();
    this.turn?.finish({ outcome: "aborted" });
    await this.acpSession.close();
    await this.profile.release();
  }

  /** Updates outside a turn, such as replayed history, are dropped. */
  #update(received: acp.SessionUpdate): void {
    const { turn, profile } = this;
    if (!turn) return;
    const update = profile.observe ? profile.observe(received, turn) : received;
    if (!update) return;
    if ("toolCallId" in update) turn.track(update, !profile.streamsInput);
    else if (update.sessionUpdate === "agent_message_chunk") turn.say(textOf(update.content));
    else turn.emit({ type: "alive" });
  }

  async #permission({ toolCall, options }: acp.RequestPermissionRequest): Promise<string | undefined> {
    const { turn } = this;
    if (!turn || turn.signal.aborted) return undefined;
    const call = turn.track(toolCall, true);
    const allowed = await this.profile.permit(call, turn);
    if (turn.signal.aborted) return undefined;
    // An "always" option would let later calls pass unasked, and may be saved in the user's settings.
    return options.find(({ kind }) => kind === (allowed ? "allow_once" : "reject_once"))?.optionId;
  }
}
