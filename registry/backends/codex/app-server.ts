import { z } from "zod";
import { log } from "../../log.ts";
import { type Child, startProcess } from "../../processes/start.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Launch } from "../contract.ts";
import { readFrames, writeFrame } from "../frames.ts";
import { Frame, type Hook, Hooks, METHOD_NOT_FOUND, Notice, Opened, Question, RateLimits } from "./protocol.ts";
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

interface Pending {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

/** One `codex app-server` process, which hosts any number of threads. */
export class AppServer {
  readonly exited: Promise<string>;
  /** When the account's used-up quota resets. Codex reports it for the process, just before a turn fails on it. */
  resetsAt: number | undefined;
  /** The gate's hooks, with the hashes by which a thread trusts them. */
  hooks: Hook[] = [];
  readonly #child: Child;
  readonly #pending = new Map<unknown, Pending>();
  readonly #listeners = new Map<string, Listener>();
  #lastId = 0;
  #gone: string | undefined;

  static async start(launch: Launch): Promise<AppServer> {
    const server = new AppServer(startProcess([...launch.command, ...processArguments], "/", processEnv(launch.env)));
    const overdue = setTimeout(() => void server.end(), START_MS);
    try {
      await server.request("initialize", {
        clientInfo: { name: "deleg8", version: "1" },
        capabilities: { experimentalApi: true, optOutNotificationMethods: UNWANTED },
      });
      writeFrame(server.#child, { method: "initialized" });
      server.hooks = await server.gateHooks({ cwds: ["/"] });
    } catch (error) {
      await server.end();
      throw new Refusal(`Codex's app-server did not start: ${messageOf(error)}. Run \`deleg8 doctor\`.`);
    } finally {
      clearTimeout(overdue);
    }
    return server;
  }

  private constructor(child: Child) {
    this.#child = child;
    const read = this.#read().catch((error) => log(`codex ${child.pid}: ${messageOf(error)}`));
    this.exited = Promise.all([child.exited, read]).then(([reason]) => {
      this.#gone = reason;
      for (const listener of this.#listeners.values()) listener.exited(reason);
      for (const { reject } of this.#pending.values()) reject(new Refusal(reason));
      return reason;
    });
  }

  get pid(): number {
    return this.#child.pid;
  }

  end(): Promise<void> {
    return this.#child.end();
  }

  /** `read` runs before any later frame is handled. Rejects with a `Refusal` in Codex's words. */
  request<T>(method: string, params: object, read?: (result: unknown) => T): Promise<T> {
    if (this.#gone) return Promise.reject(new Refusal(this.#gone));
    const id = ++this.#lastId;
    return new Promise<T>((resolve, reject) => {
      this.#pending.set(id, { resolve: (result) => resolve(read?.(result) as T), reject });
      writeFrame(this.#child, { id, method, params });
    }).finally(() => this.#pending.delete(id));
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

  async gateHooks(scope: { cwds: string[] } | { threadId: string }): Promise<Hook[]> {
    const { data } = await this.request("hooks/list", scope, Hooks.parse);
    return data.flatMap(({ hooks }) => hooks.filter(isGateHook));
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

  async #read(): Promise<void> {
    for await (const raw of readFrames(this.#child)) {
      try {
        this.#receive(Frame.parse(raw));
      } catch (error) {
        log(`codex ${this.pid} sent a frame that could not be handled: ${messageOf(error)}`);
      }
    }
  }

  #receive({ id, method, params, result, error }: z.infer<typeof Frame>): void {
    const listener = this.#listeners.get(params?.threadId ?? "");
    if (method === undefined) {
      this.#settle(id, result, error?.message);
    } else if (id !== undefined) {
      const answer = listener?.answer(method, Question.safeParse(params).data ?? {});
      const refusal = { code: METHOD_NOT_FOUND, message: "Nobody is here to answer." };
      writeFrame(this.#child, answer ? { id, result: answer } : { id, error: refusal });
    } else if (method === "account/rateLimits/updated") {
      const windows = Object.values(RateLimits.parse(params).rateLimits);
      const resets = windows.map((window) => (window && window.usedPercent >= 100 && window.resetsAt) || 0);
      this.resetsAt = Math.max(0, ...resets) * 1000 || undefined;
    } else {
      const notice = Notice.safeParse({ method, params }).data;
      if (notice) listener?.notice(notice);
      else if (method.startsWith("item/")) listener?.alive();
    }
  }

  #settle(id: unknown, result: unknown, error: string | undefined): void {
    const pending = this.#pending.get(id);
    try {
      if (error !== undefined) throw new Refusal(error);
      pending?.resolve(result);
    } catch (problem) {
      pending?.reject(new Refusal(`Codex: ${messageOf(problem)}`));
    }
  }
}
