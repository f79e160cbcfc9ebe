import { inBackground } from "../../background.ts";
import { messageOf } from "../../refusal.ts";
import { succeeds } from "../../waiting.ts";
import type { Choice, Opening } from "../contract.ts";
import type { ListedTool } from "../mcp-tools.ts";
import type { Lease } from "../pool.ts";
import type { AppServer, ThreadListener } from "./app-server.ts";
import { type Endpoint, openEndpoint } from "./endpoint.ts";
import { openingRequest, proveGate } from "./open.ts";
import type { Method, ParamsOf } from "./protocol.ts";
import { SANDBOX, SERVER } from "./settings.ts";
import { completeChoice } from "./user.ts";

const CLOSE_MS = 5000;
const INTRODUCTION = `deleg8 supervises this conversation. Its tools are those of the MCP server ${SERVER}.`;

/**
 * Closed threads that Codex has not unloaded yet, which takes two seconds where the user has an MCP server. Until then
 * a resume would join the thread with its old config, or fail in another process.
 */
const unloading = new Map<string, Promise<void>>();

/** One Codex thread in a process: its loading behind the gate, its choice of model, and its unloading. */
export class Thread {
  id = "";
  model: string | undefined;
  /** Why Codex no longer has it loaded. */
  unloadReason: string | undefined;
  readonly server: AppServer;
  readonly #endpoint: Endpoint;
  readonly #unloaded = Promise.withResolvers<void>();
  #choice: Choice;
  /** Set while the thread is unloaded on purpose. */
  #reloading: (() => void) | undefined;

  constructor(
    private readonly lease: Lease<AppServer>,
    private readonly opening: Opening,
    private readonly listener: ThreadListener,
  ) {
    this.server = lease.host;
    this.#choice = { model: opening.model, effort: opening.effort };
    this.#endpoint = openEndpoint(opening.callTool);
  }

  async open(): Promise<void> {
    const { from } = this.opening;
    if (from && !from.fork) await unloading.get(from.session);
    await this.#load(from);
    // Codex stores a thread only once it has some history, and cannot resume or fork it until then.
    if (!from) await this.inject("developer", INTRODUCTION);
  }

  async choose(choice: Choice): Promise<void> {
    const complete = await completeChoice(this.server, this.opening.cwd, choice);
    await this.request("thread/settings/update", complete);
    this.#choice = complete;
    this.model = complete.model ?? this.model;
  }

  request<M extends Method>(method: M, params?: Omit<ParamsOf<M>, "threadId">): Promise<unknown> {
    return this.server.request(method, { threadId: this.id, ...params } as ParamsOf<M>);
  }

  /** The tools of the user's MCP servers and connectors. */
  async mcpTools(): Promise<ListedTool[]> {
    const { data } = await this.server.request("mcpServerStatus/list", {
      threadId: this.id,
      detail: "toolsAndAuthOnly",
    });
    return data.flatMap(({ name: server, tools }) =>
      Object.entries(tools).map(([name, tool]) => ({
        server,
        name,
        readOnly: Object(tool?.annotations).readOnlyHint === true,
      })),
    );
  }

  /** Whether Codex took the request. */
  tryRequest<M extends Method>(method: M, params?: Omit<ParamsOf<M>, "threadId">): Promise<boolean> {
    return succeeds(this.request(method, params));
  }

  inject(role: string, text: string): Promise<unknown> {
    const items = [{ type: "message", role, content: [{ type: "input_text", text }] }];
    return this.request("thread/inject_items", { items });
  }

  async reload(): Promise<void> {
    // Codex takes the last model from the last message of the user's.
    await this.inject("user", "Another model takes over here.");
    const { promise: unloaded, resolve } = Promise.withResolvers<void>();
    this.#reloading = resolve;
    await Promise.all([this.tryRequest("thread/unsubscribe"), unloaded]);
    this.#reloading = undefined;
    this.server.listeners.delete(this.id);
    await this.#load({ session: this.id, fork: false }).catch((error) => this.listener.exited(messageOf(error)));
  }

  /** Codex says that it has unloaded the thread. */
  closed(): void {
    if (this.#reloading) this.#reloading();
    else this.listener.exited("Codex closed the conversation");
  }

  markUnloaded(reason: string): void {
    this.unloadReason ??= reason;
    this.#unloaded.resolve();
  }

  /** Unloads the thread in the background, once its turn has `ended`. */
  close(ended: Promise<unknown> | undefined): void {
    const released = this.#release(ended).finally(() => unloading.delete(this.id));
    unloading.set(this.id, released);
  }

  async #load(from: Opening["from"]): Promise<void> {
    const { model, effort } = this.#choice;
    const request = openingRequest({ ...this.opening, model, from }, this.server.hooks, this.#endpoint);
    const opened = await this.server.attach(...request, this.listener);
    this.id = opened.thread.id;
    this.model = opened.model;
    await proveGate(this.server, opened, this.#endpoint, this.opening.cwd);
    await this.request("thread/settings/update", { sandboxPolicy: SANDBOX, effort });
  }

  async #release(ended: Promise<unknown> | undefined): Promise<void> {
    using _overdue = setTimeout(
      () => this.listener.exited("Codex did not let go of the conversation"),
      CLOSE_MS,
    ).unref();
    await ended;
    if (this.id && !this.unloadReason) {
      inBackground(this.tryRequest("thread/unsubscribe"));
      await this.#unloaded.promise;
    }
    this.server.listeners.delete(this.id);
    this.#endpoint.close();
    this.lease.release();
  }
}
