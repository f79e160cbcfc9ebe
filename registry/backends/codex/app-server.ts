import { z } from "zod";
import { type Child, startProcess } from "../../processes/start.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import type { Launch } from "../contract.ts";
import { Peer } from "../peer.ts";
import { Addressed, type Hook, Hooks, Notice, Opened, Question, RateLimits } from "./protocol.ts";
import { isGateHook, processArguments, processEnv } from "./settings.ts";

const START_MS = 30_000;
const UNWANTED = ["turn/diff/updated", "hook/started", "hook/completed", "thread/status/changed", "thread/started"];

/** One thread's share of what the process sends. */
export interface Listener {
  notice(notice: Notice): void;
  alive(): void;
  /** Nothing for a question that it does not know. */
  answer(method: string, question: Question): object | undefined;
  exited(reason: string): void;
}

/** One `codex app-server` process, which hosts any number of threads. */
export class AppServer {
  readonly exited: Promise<string>;
  /** When the account's used-up quota resets. Codex reports it for the process, just before a turn fails on it. */
  resetsAt: number | undefined;
  /** The gate's hooks, with the hashes by which a thread trusts them. */
  hooks: Hook[] = [];
  readonly #child: Child;
  readonly #peer: Peer;
  readonly #listeners = new Map<string, Listener>();

  static async start(launch: Launch): Promise<AppServer> {
    const server = new AppServer(
      startProcess([...launch.command, ...processArguments], "/", processEnv(launch.env)),
      launch.env,
    );
    using _overdue = setTimeout(() => void server.end(), START_MS);
    try {
      await server.request("initialize", {
        clientInfo: { name: "deleg8", version: "1" },
        capabilities: { experimentalApi: true, optOutNotificationMethods: UNWANTED },
      });
      server.#peer.notify("initialized");
      server.hooks = (await server.listHooks({ cwds: ["/"] })).filter(isGateHook);
    } catch (error) {
      await server.end();
      throw new Refusal(`Codex's app-server did not start: ${messageOf(error)}. Run \`deleg8 doctor\`.`);
    }
    return server;
  }

  private constructor(
    child: Child,
    readonly env: Env,
  ) {
    this.#child = child;
    this.#peer = new Peer("codex", child, {
      notified: (method, params) => this.#notified(method, params),
      asked: (method, params) => {
        const result = this.#listenerFor(params)?.answer(method, Question.safeParse(params).data ?? {});
        return result && { result };
      },
      lost: (reason) => {
        for (const listener of this.#listeners.values()) listener.exited(reason);
      },
    });
    this.exited = this.#peer.exited;
  }

  get pid(): number {
    return this.#child.pid;
  }

  end(): Promise<void> {
    return this.#child.end();
  }

  /** `read` runs before any later frame is handled. Rejects with a `Refusal` in Codex's words. */
  request<T>(method: string, params: object, read?: (result: unknown) => T): Promise<T> {
    return this.#peer
      .request(method, params, (result) => read?.(result) as T)
      .catch((error) => {
        throw error instanceof Refusal ? error : new Refusal(`Codex: ${messageOf(error)}`);
      });
  }

  /** A paged list, to its end or until `enough` entries have come. */
  async list<T>(method: string, params: object, entry: z.ZodType<T>, enough = Infinity): Promise<T[]> {
    const Page = z.object({ data: z.array(entry), nextCursor: z.string().nullish() });
    const all: T[] = [];
    let cursor: string | null | undefined;
    do {
      const page: z.infer<typeof Page> = await this.request(method, { ...params, cursor, limit: 100 }, Page.parse);
      all.push(...page.data);
      cursor = page.nextCursor;
    } while (cursor && all.length < enough);
    return all;
  }

  async listHooks(scope: { cwds: string[] } | { threadId: string }): Promise<Hook[]> {
    const { data } = await this.request("hooks/list", scope, Hooks.parse);
    return data.flatMap(({ hooks }) => hooks);
  }

  /** Starts, resumes or forks a thread, whose frames then go to `listener`. */
  attach(method: string, params: object, listener: Listener): Promise<Opened> {
    return this.request(method, params, (result) => {
      const opened = Opened.parse(result);
      const { id } = opened.thread;
      if (this.#listeners.has(id)) throw new Refusal(`Another agent has the conversation ${id}. Use fork_from.`);
      this.#listeners.set(id, listener);
      return opened;
    });
  }

  detach(thread: string): void {
    this.#listeners.delete(thread);
  }

  #listenerFor(params: unknown): Listener | undefined {
    return this.#listeners.get(Addressed.safeParse(params).data?.threadId ?? "");
  }

  #notified(method: string, params: unknown): void {
    if (method === "account/rateLimits/updated") {
      const windows = Object.values(RateLimits.parse(params).rateLimits);
      const resets = windows.map((window) => (window && window.usedPercent >= 100 && window.resetsAt) || 0);
      this.resetsAt = Math.max(0, ...resets) * 1000 || undefined;
      return;
    }
    const listener = this.#listenerFor(params);
    const notice = Notice.safeParse({ method, params }).data;
    if (notice) listener?.notice(notice);
    else if (method.startsWith("item/")) listener?.alive();
  }
}
