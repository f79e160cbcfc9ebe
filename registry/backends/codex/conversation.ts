import { endMarked } from "../../processes/marks.ts";
import { messageOf } from "../../refusal.ts";
import type { Choice, Conversation, Opening, Prompt, TurnEnd } from "../contract.ts";
import type { Lease } from "../pool.ts";
import type { AppServer, Listener } from "./app-server.ts";
import { Calls, denial, NO_TURN } from "./calls.ts";
import { type Endpoint, openEndpoint } from "./endpoint.ts";
import { openingRequest, proveGate } from "./open.ts";
import type { Notice, Question, TokenUsage } from "./protocol.ts";
import { AFTER, BEFORE, SANDBOX, SERVER } from "./settings.ts";
import { ToolUse, ToolUsed } from "./tools.ts";
import { Turn } from "./turn.ts";
import { completeChoice, providerKey } from "./user.ts";

/** Codex refuses a turn's input of more characters. */
const LONGEST_INPUT = 2 ** 20;
const CLOSE_MS = 5000;
const INTRODUCTION = `deleg8 supervises this conversation. Its tools are those of the MCP server ${SERVER}.`;

/**
 * Closed threads that Codex has not unloaded yet, which takes two seconds where the user has an MCP server. Until then
 * a resume would join the thread with its old config, or fail in another process.
 */
const unloading = new Map<string, Promise<void>>();

function inputOf({ text, images }: Prompt): object[] {
  const pictures = images.map(({ mimeType, base64 }) => ({ type: "image", url: `data:${mimeType};base64,${base64}` }));
  return [...(text ? [{ type: "text", text }] : []), ...pictures];
}

/** One Codex thread. */
export class Thread implements Conversation, Listener {
  session = "";
  model: string | undefined;
  readonly #lease: Lease<AppServer>;
  readonly #server: AppServer;
  readonly #opening: Opening;
  readonly #endpoint: Endpoint;
  readonly #lost = Promise.withResolvers<string>();
  readonly lost = this.#lost.promise;
  readonly #unloaded = Promise.withResolvers<void>();
  #providerKey: string | undefined;
  #turn: Turn | undefined;
  /** Unknown at first in a fork, whose history has used some. */
  #tokens: number | undefined;
  #gone: string | undefined;
  #closing: Promise<void> | undefined;
  #choice: Choice;
  #aborted = false;
  /** Set while the thread is unloaded on purpose. */
  #reloading: (() => void) | undefined;

  constructor(lease: Lease<AppServer>, opening: Opening) {
    this.#lease = lease;
    this.#server = lease.host;
    this.#opening = opening;
    this.#choice = { model: opening.model, effort: opening.effort };
    this.#endpoint = openEndpoint((name, input) => this.#callTool(name, input));
  }

  get pid(): number {
    return this.#server.pid;
  }

  async open(): Promise<void> {
    const { cwd, from } = this.#opening;
    if (from && !from.fork) await unloading.get(from.session);
    this.#providerKey = await providerKey(this.#server, cwd);
    await this.#load(from);
    if (from) return;
    // Codex stores a thread only once it has some history, and cannot resume or fork it until then.
    await this.#inject("developer", INTRODUCTION);
    this.#tokens = 0;
  }

  async prompt(prompt: Prompt): Promise<TurnEnd> {
    this.#aborted = false;
    const first = this.#run((turn) => this.#start(turn, prompt));
    const end = await first.ended;
    if (end.outcome !== "failed" || !first.summingUp) return end;
    // Before a change of model Codex has the old one sum up, though it may be refusing. Once the new one has done that,
    // a thread that is loaded again no longer asks the old one.
    const summary = await this.#run(() => this.#server.request("thread/compact/start", { threadId: this.session }))
      .ended;
    if (summary.outcome !== "completed") return summary;
    return this.#run(async (turn) => {
      await this.#reload();
      if (this.#aborted || this.#gone) turn.end({ outcome: "aborted" });
      else await this.#start(turn, prompt);
    }).ended;
  }

  async steer(prompt: Prompt): Promise<boolean> {
    const expectedTurnId = await this.#turn?.id;
    return expectedTurnId !== undefined && this.#tell("turn/steer", { expectedTurnId, input: inputOf(prompt) });
  }

  abort(): void {
    this.#aborted = true;
    this.#turn?.calls.shut();
    void this.#turn?.id.then((turnId) => turnId !== undefined && this.#tell("turn/interrupt", { turnId }));
  }

  async choose(choice: Choice): Promise<void> {
    const complete = await completeChoice(this.#server, this.#opening.cwd, choice);
    await this.#server.request("thread/settings/update", { threadId: this.session, ...complete });
    this.#choice = complete;
    this.model = complete.model ?? this.model;
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  notice(notice: Notice): void {
    if (notice.method === "thread/closed" && this.#reloading) this.#reloading();
    else if (notice.method === "thread/closed") this.exited("Codex closed the conversation");
    else if (notice.method === "thread/tokenUsage/updated") this.#count(notice.params.tokenUsage);
    else this.#turn?.hear(notice);
  }

  alive(): void {
    this.#turn?.emit({ type: "alive" });
  }

  answer(method: string, question: Question): object | undefined {
    switch (method) {
      case "item/commandExecution/requestApproval":
      case "item/fileChange/requestApproval":
        return { decision: this.#turn?.calls.approves(question) ? "accept" : "decline" };
      case "mcpServer/elicitation/request": {
        // The gate has admitted the call by now. Any other kind is a server's question to a person.
        const admitted = this.#turn && question._meta?.codex_approval_kind === "mcp_tool_call";
        return admitted ? { action: "accept", content: {} } : { action: "decline" };
      }
      default:
        return undefined;
    }
  }

  exited(reason: string): void {
    this.#gone ??= reason;
    this.#unloaded.resolve();
    this.#turn?.end({ outcome: "interrupted", error: reason });
    if (!this.#closing) this.#lost.resolve(reason);
    void this.close();
  }

  async #load(from: Opening["from"]): Promise<void> {
    const { model, effort } = this.#choice;
    const request = openingRequest({ ...this.#opening, model, from }, this.#server.hooks, this.#endpoint);
    const opened = await this.#server.attach(...request, this);
    this.session = opened.thread.id;
    this.model = opened.model;
    await proveGate(this.#server, opened, this.#endpoint, this.#opening.cwd);
    await this.#server.request("thread/settings/update", { threadId: this.session, sandboxPolicy: SANDBOX, effort });
  }

  async #reload(): Promise<void> {
    // Codex takes the last model from the last message of the user's.
    await this.#inject("user", "Another model takes over here.");
    const { promise: unloaded, resolve } = Promise.withResolvers<void>();
    this.#reloading = resolve;
    await Promise.all([this.#tell("thread/unsubscribe"), unloaded]);
    this.#reloading = undefined;
    this.#server.detach(this.session);
    await this.#load({ session: this.session, fork: false }).catch((error) => this.exited(messageOf(error)));
  }

  #run(start: (turn: Turn) => Promise<unknown>): Turn {
    const turn = new Turn(new Calls(this.#opening, this.#providerKey), {
      emit: (event) => this.#opening.emit(event),
      abort: () => this.abort(),
      resetsAt: () => this.#server.resetsAt,
    });
    this.#turn = turn;
    void turn.ended.then(() => (this.#turn = undefined));
    if (this.#gone) turn.end({ outcome: "interrupted", error: this.#gone });
    else if (this.#aborted) turn.end({ outcome: "aborted" });
    else start(turn).catch((error) => turn.end({ outcome: "failed", error: messageOf(error) }));
    return turn;
  }

  async #start(turn: Turn, prompt: Prompt): Promise<void> {
    turn.injected = prompt.text.length > LONGEST_INPUT;
    if (turn.injected) await this.#inject("user", prompt.text);
    const input = inputOf(turn.injected ? { ...prompt, text: "" } : prompt);
    await this.#server.request("turn/start", { threadId: this.session, input });
  }

  #inject(role: string, text: string): Promise<unknown> {
    const items = [{ type: "message", role, content: [{ type: "input_text", text }] }];
    return this.#server.request("thread/inject_items", { threadId: this.session, items });
  }

  /** Whether Codex took the request. */
  #tell(method: string, params: object = {}): Promise<boolean> {
    return this.#server.request(method, { threadId: this.session, ...params }, () => true).catch(() => false);
  }

  async #callTool(name: string, input: unknown): Promise<string> {
    const calls = this.#turn?.calls;
    if (name === BEFORE) return JSON.stringify((await calls?.before(ToolUse.parse(input))) ?? denial(NO_TURN));
    if (name === AFTER) return JSON.stringify((await calls?.after(ToolUsed.parse(input).tool_use_id)) ?? {});
    return this.#opening.callTool(name, input);
  }

  /** Codex repeats its last figures after a resume, a compaction and a failed request. */
  #count({ total, last }: TokenUsage): void {
    const tokens = total.inputTokens + total.outputTokens;
    const fresh = this.#tokens === undefined ? this.#turn?.answered : tokens !== this.#tokens;
    if (fresh) this.#turn?.replied(last.inputTokens, last.outputTokens);
    this.#tokens = tokens;
    // The figures come once all the calls of a reply have returned.
    this.#turn?.calls.releaseUnstarted();
  }

  async #close(): Promise<void> {
    const overdue = setTimeout(() => this.exited("Codex did not let go of the conversation"), CLOSE_MS).unref();
    this.abort();
    const ended = this.#turn?.ended;
    const released = this.#release(ended).finally(() => {
      clearTimeout(overdue);
      unloading.delete(this.session);
    });
    unloading.set(this.session, released);
    await ended;
    await endMarked(this.#opening.mark);
  }

  async #release(ended: Promise<TurnEnd> | undefined): Promise<void> {
    await ended;
    if (this.session && !this.#gone) {
      void this.#tell("thread/unsubscribe");
      await this.#unloaded.promise;
    }
    this.#server.detach(this.session);
    this.#endpoint.close();
    this.#lease.release();
  }
}
