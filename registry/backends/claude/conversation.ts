import { z } from "zod";
import { Refusal } from "../../refusal.ts";
import { TURN_ENDED } from "../admissions.ts";
import type { Choice, Conversation, Launch, Opening, Prompt, TurnEnd } from "../contract.ts";
import { ModelUnavailable } from "../failures.ts";
import { HostedConversation } from "../hosted-conversation.ts";
import { ErrorResponse, Peer } from "../peer.ts";
import { answerMcp, McpRequest } from "../tool-server.ts";
import { ClaudeTurn } from "./claude-turn.ts";
import { startClaude } from "./command-line.ts";
import { NestedInstructions } from "./instructions.ts";
import { Meter } from "./meter.ts";
import { ClaudePermissions, denial, HOOKS } from "./permissions.ts";
import {
  ClaudeReport,
  control,
  HookCallback,
  Initialized,
  type Limit,
  McpTools,
  Permission,
  SettingsInUse,
} from "./protocol.ts";
import { SERVER } from "./tools.ts";

const McpMessage = z.object({ message: McpRequest });
const NO_GATE =
  "Claude Code has not loaded deleg8's hooks, so no rule would hold and the agent was not started. " +
  "Run `claude update`, check that its managed settings allow hooks, or use another backend.";
const FORCED_SANDBOX =
  "Claude Code's managed settings keep every command in its own sandbox, where deleg8's cannot start. " +
  "Use another backend, or sandbox full-access, which leaves only that one, or ask your administrator to set sandbox.allowUnsandboxedCommands.";

function argumentsFor({ model, effort, from }: Opening, session: string): string[] {
  return [
    from && `--resume=${from.session}`,
    from?.fork && "--fork-session",
    session !== from?.session && `--session-id=${session}`,
    model && `--model=${model}`,
    effort && `--effort=${effort}`,
  ].filter((argument) => typeof argument === "string");
}

/** One Claude Code process, which hosts one conversation. */
export class ClaudeConversation extends HostedConversation implements Conversation {
  readonly session: string;
  readonly pid: number;
  model: string | undefined;
  readonly #peer: Peer;
  readonly #meter: Meter;
  readonly #instructions: NestedInstructions;
  #turn: ClaudeTurn | undefined;
  /** Where a subscription stands. Claude Code reports that only when it changes. */
  #limit: Limit | undefined;
  #transcript: string | undefined;
  #exitReason: string | undefined;

  static async open(launch: Launch, opening: Opening): Promise<Conversation> {
    // `--resume` also takes a title, and the conversation's id would then be unknown.
    if (opening.from && !z.guid().safeParse(opening.from.session).success)
      throw new Refusal(
        "not_found",
        `Claude Code has no conversation ${opening.from.session}. Use list with adoptable.`,
        opening.from.session,
      );
    const conversation = new ClaudeConversation(launch, opening);
    return await conversation.openedBy(conversation.#initialize());
  }

  private constructor(
    launch: Launch,
    private readonly opening: Opening,
  ) {
    super();
    this.session = opening.from?.fork === false ? opening.from.session : crypto.randomUUID();
    this.#instructions = new NestedInstructions(opening.cwd);
    const child = startClaude(launch, opening.cwd, argumentsFor(opening, this.session));
    this.pid = child.pid;
    const handlers = {
      notified: (_: string, message: unknown): void => this.#receive(message),
      asked: (method: string, params: unknown) => this.#answer(method, params),
      lost: (reason: string): void => this.#exited(reason),
    };
    this.#peer = new Peer("claude", child, handlers, control);
    this.#meter = new Meter(this.#peer, opening.emit);
  }

  async prompt(prompt: Prompt): Promise<TurnEnd> {
    if (this.#exitReason) return { outcome: "interrupted", error: this.#exitReason };
    const permissions = new ClaudePermissions(this.opening, this.#instructions, () =>
      this.#peer.ask("mcp_status", {}, McpTools.parse),
    );
    const turn = new ClaudeTurn(this.#peer, this.#meter, permissions, this.opening.emit, () => this.#limit);
    this.#turn = turn;
    turn.send(prompt);
    const end = await this.#peer.liveness.during(turn.ended);
    this.#turn = undefined;
    if (end.outcome !== "interrupted") return end;
    // The process is on its way out, and the next prompt must not go to it.
    await this.#peer.end();
    return { outcome: "interrupted", error: await this.#peer.exited };
  }

  async steer(prompt: Prompt): Promise<boolean> {
    return this.#turn?.send(prompt) ?? false;
  }

  abort(): void {
    this.#turn?.stop({ outcome: "aborted" });
  }

  async choose({ model, effort }: Choice): Promise<void> {
    await this.#peer
      .ask("set_model", { model })
      .catch((error) => Promise.reject(error instanceof ErrorResponse ? new ModelUnavailable(error.message) : error));
    await this.#peer.ask("apply_flag_settings", { settings: { effortLevel: effort ?? null } });
    await this.#readSettings();
  }

  protected async release(): Promise<void> {
    const turn = this.#turn;
    turn?.end({ outcome: "aborted" });
    await this.#peer.end();
    await turn?.ended;
  }

  async #initialize(): Promise<void> {
    const hello = { hooks: HOOKS, sdkMcpServers: [SERVER] };
    const { hooks_applied } = await this.#peer.ask("initialize", hello, Initialized.parse);
    if (!hooks_applied) throw new Refusal("no_gate", NO_GATE);
    this.#peer.ping = ["get_session_cost", {}];
    await Promise.all([this.#readSettings(), this.opening.from && this.#meter.skipHistory()]);
  }

  async #readSettings(): Promise<void> {
    const { applied, effective } = await this.#peer.ask("get_settings", {}, SettingsInUse.parse);
    const { enabled, allowUnsandboxedCommands } = effective.sandbox ?? {};
    if (enabled && allowUnsandboxedCommands === false && !this.opening.gate.hasFullAccess())
      throw new Refusal("bad_settings", FORCED_SANDBOX);
    this.model = applied.model;
  }

  #receive(message: unknown): void {
    const report = ClaudeReport.safeParse(message).data;
    if (report?.type === "rate_limit_event") this.#limit = report.rate_limit_info;
    else if (report) this.#turn?.receive(report);
  }

  async #answer(method: string, params: unknown): Promise<object | undefined> {
    const permissions = this.#turn?.permissions;
    switch (method) {
      case "can_use_tool":
        return permissions?.decide(Permission.parse(params)) ?? denial(TURN_ENDED);
      case "hook_callback": {
        const { hook_event_name, tool_use_id, transcript_path } = HookCallback.parse(params).input;
        // Claude Code saves a long result there, and gives the model only its start and the file's name.
        if (transcript_path !== this.#transcript)
          this.opening.gate.letRead(transcript_path.replace(/\.jsonl$/, "/tool-results"));
        this.#transcript = transcript_path;
        return permissions?.hook(hook_event_name, tool_use_id) ?? { decision: "block", reason: TURN_ENDED };
      }
      case "mcp_message": {
        const { message } = McpMessage.parse(params);
        const reply =
          message.id === undefined ? { result: {} } : await answerMcp(SERVER, message, this.opening.callTool);
        return { mcp_response: { jsonrpc: "2.0", id: message.id ?? 0, ...reply } };
      }
      case "elicitation":
        return { action: "decline" };
      default:
        return undefined;
    }
  }

  #exited(reason: string): void {
    this.#exitReason = reason;
    this.#turn?.end({ outcome: "interrupted", error: reason });
    this.lose(reason);
  }
}
