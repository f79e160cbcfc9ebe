import type { ServerNotification, ServerRequest } from "codex-protocol";
import type { HookMetadata, HooksListParams, ThreadStartResponse } from "codex-protocol/v2";
import { inBackground } from "../../background.ts";
import { type Child, startProcess } from "../../processes/start.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import type { Launch } from "../contract.ts";
import { withDirectLoopback } from "../loopback.ts";
import { SharedProcess } from "../peer.ts";
import { loadMcp } from "../tool-server.ts";
import type { AnswerTo, Method, ParamsOf } from "./protocol.ts";
import { isGateHook, processArguments } from "./settings.ts";

const START_MS = 30_000;
const UNWANTED = ["turn/diff/updated", "hook/started", "hook/completed", "thread/status/changed", "thread/started"];

/** Gets what the process sends about one thread. A thread is Codex's word for a conversation. */
export interface ThreadListener {
  notified(notification: ServerNotification): void;
  /** Nothing for a question that it does not know. */
  answer(request: ServerRequest): object | undefined;
  exited(reason: string): void;
}

/** One `codex app-server` process, which hosts any number of threads. */
export class AppServer extends SharedProcess<ThreadListener> {
  /** When the account's used-up quota resets. Codex reports it for the process, just before a turn fails on it. */
  resetsAt: number | undefined;
  /** The gate's hooks, with the hashes by which a thread trusts them. */
  hooks: HookMetadata[] = [];

  static async start(launch: Launch): Promise<AppServer> {
    const server = new AppServer(
      startProcess([...launch.command, ...processArguments], "/", withDirectLoopback(launch.env)),
      launch.env,
    );
    using _overdue = setTimeout(() => inBackground(server.end()), START_MS);
    try {
      inBackground(loadMcp());
      await server.request("initialize", {
        clientInfo: { name: "deleg8", title: null, version: "1" },
        capabilities: { experimentalApi: true, requestAttestation: false, optOutNotificationMethods: UNWANTED },
      });
      server.notify("initialized");
      server.ping = ["thread/loaded/list", { limit: 1 }];
      server.hooks = (await server.listHooks({ cwds: ["/"] })).filter(isGateHook);
    } catch (error) {
      await server.end();
      throw new Refusal(
        "backend_failed",
        `Codex's app-server did not start: ${messageOf(error)}. Run \`deleg8 doctor\`.`,
      );
    }
    return server;
  }

  private constructor(
    child: Child,
    readonly env: Env,
  ) {
    super("codex", child, {
      notified: (method, params) => this.#notified({ method, params } as ServerNotification),
      asked: (method, params) => this.#listenerFor(params)?.answer({ method, params } as ServerRequest),
    });
  }

  /** Rejects with a `Refusal` in Codex's words. */
  request<M extends Method>(method: M, params: ParamsOf<M>): Promise<AnswerTo<M>> {
    return this.ask(method, params ?? {});
  }

  /** A paged list, to its end or until `enough` entries have come. */
  async list<M extends "model/list" | "thread/list">(
    method: M,
    params: ParamsOf<M>,
    enough = Infinity,
  ): Promise<AnswerTo<M>["data"][number][]> {
    const all: AnswerTo<M>["data"][number][] = [];
    let cursor: string | null = null;
    do {
      const page: AnswerTo<M> = await this.request(method, { ...params, cursor, limit: 100 } as ParamsOf<M>);
      all.push(...page.data);
      cursor = page.nextCursor;
    } while (cursor && all.length < enough);
    return all;
  }

  async listHooks(scope: HooksListParams): Promise<HookMetadata[]> {
    return (await this.request("hooks/list", scope)).data.flatMap(({ hooks }) => hooks);
  }

  /** Starts, resumes or forks a thread, whose messages then go to `listener`. */
  attach(method: Method, params: object, listener: ThreadListener): Promise<ThreadStartResponse> {
    return this.ask(method, params, (result) => {
      const opened = result as ThreadStartResponse;
      const { id } = opened.thread;
      if (this.listeners.has(id))
        throw new Refusal("in_use", `Another agent has the conversation ${id}. Use fork_from.`, id);
      this.listeners.set(id, listener);
      return opened;
    });
  }

  #listenerFor(params: unknown): ThreadListener | undefined {
    return this.listeners.get(Object(params).threadId);
  }

  #notified(notification: ServerNotification): void {
    if (notification.method === "account/rateLimits/updated") {
      const { primary, secondary } = notification.params.rateLimits;
      const resets = [primary, secondary].map(
        (window) => (window && window.usedPercent >= 100 && window.resetsAt) || 0,
      );
      this.resetsAt = Math.max(...resets) * 1000 || undefined;
    }
    this.#listenerFor(notification.params)?.notified(notification);
  }
}
