import { z } from "zod";
import { inBackground } from "../background.ts";
import { log } from "../log.ts";
import type { Child } from "../processes/start.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { atMost } from "../waiting.ts";
import type { TurnEnd } from "./contract.ts";
import { failure } from "./failures.ts";
import { readMessages, writeMessage } from "./json-lines.ts";
import { Liveness } from "./liveness.ts";

const [METHOD_NOT_FOUND, INTERNAL_ERROR] = [-32601, -32603];
/** ACP's code for a program that has no login. */
export const AUTH_REQUIRED = -32000;
const LAST_FRAMES_MS = 300;

/** Codex leaves out the `jsonrpc` field, and ACP lets an absent field be null. */
const RpcMessage = z.object({
  id: z.union([z.number(), z.string()]).nullish(),
  method: z.string().nullish(),
  params: z.unknown().optional(),
  result: z.unknown().optional(),
  error: z.object({ code: z.number().catch(0), message: z.string().catch(""), data: z.unknown().optional() }).nullish(),
});
export type RpcMessage = z.infer<typeof RpcMessage>;

/** For a program whose messages are JSON-RPC's under other names. */
export interface Dialect {
  decode(sent: object): unknown;
  encode(message: RpcMessage): object;
}
const JSON_RPC: Dialect = { decode: (sent) => sent, encode: (message) => ({ jsonrpc: "2.0", ...message }) };

const Details = z.object({ details: z.string() });

/** The program answered a request with an error. */
export class ErrorResponse extends Refusal {
  constructor(
    message: string,
    readonly rpcCode: number,
  ) {
    super("backend_failed", message);
  }
}

/** The process ended before it answered. */
export class ProcessEnded extends Refusal {}

/** How a turn ends when the request that carries its prompt fails. */
export function endOfError(error: unknown): TurnEnd {
  if (error instanceof ProcessEnded) return { outcome: "interrupted", error: error.message };
  if (!(error instanceof ErrorResponse)) return failure(messageOf(error));
  if (error.rpcCode === AUTH_REQUIRED) return failure(error.message, 401);
  // Some programs give the provider's HTTP status as the code.
  return failure(error.message, error.rpcCode >= 400 && error.rpcCode < 600 ? error.rpcCode : undefined);
}

/** Answers a request with the message alone as its error, for a program that cannot read an error object. */
export class BareError extends Error {}

interface PeerHandlers {
  notified?(method: string, params: unknown): void;
  /** Gives the result, or nothing for a method that deleg8 does not offer. What it throws is sent as an error. */
  asked?(method: string, params: unknown): object | undefined | Promise<object | undefined>;
  /** Gets each line that is not a message. */
  printed?(line: string): void;
  /** Called once the last message has been handled. */
  lost?(reason: string): void;
}

/** JSON-RPC with a backend's process, a message to a line. Each message is handled before the next is read. */
export class Peer {
  readonly exited: Promise<string>;
  /** Watches the process during each request. */
  readonly liveness: Liveness;
  /** A request that the program answers at any time. Until this is set, the process is never taken for frozen. */
  ping?: [method: string, params: object];
  readonly #pending = new Map<unknown, { resolve(result: unknown): void; reject(error: unknown): void }>();
  #lastId = 0;
  #exitError?: ProcessEnded;

  /** `name` is the backend's, for messages. */
  constructor(
    readonly name: string,
    private readonly child: Child,
    private readonly handlers: PeerHandlers,
    private readonly dialect: Dialect = JSON_RPC,
  ) {
    this.liveness = new Liveness(name, child, async () => this.ping && this.#request(...this.ping, () => {}));
    const reading = this.#read().catch((error) => log(`${name} ${child.pid}: ${messageOf(error)}`));
    this.exited = this.liveness.exited.then(async (how) => {
      // A child of the process can hold its output open.
      await atMost(LAST_FRAMES_MS, reading);
      // The sentence starts with the name of the program that was started, which may be the sandbox.
      const reason = how.replace(/^\S+/, () => name);
      this.#exitError = new ProcessEnded("backend_failed", reason);
      handlers.lost?.(reason);
      for (const { reject } of this.#pending.values()) reject(this.#exitError);
      return reason;
    });
  }

  get pid(): number {
    return this.child.pid;
  }

  end(): Promise<void> {
    return this.child.end();
  }

  /** Waits for as long as the process lives. `read` gets the result before any later message is handled. */
  ask<T>(method: string, params: object, read = (result: unknown): T => result as T): Promise<T> {
    return this.liveness.during(this.#request(method, params, read));
  }

  #request<T>(method: string, params: object, read: (result: unknown) => T): Promise<T> {
    if (this.#exitError) return Promise.reject(this.#exitError);
    const id = ++this.#lastId;
    return new Promise<T>((resolve, reject) => {
      this.#pending.set(id, { resolve: (result) => resolve(Promise.try(read, result)), reject });
      this.#send({ id, method, params });
    }).finally(() => this.#pending.delete(id));
  }

  notify(method: string, params?: object): void {
    this.#send({ method, params });
  }

  #send(message: RpcMessage): void {
    writeMessage(this.child, this.dialect.encode(message));
  }

  async #read(): Promise<void> {
    for await (const sent of readMessages(this.child, this.handlers.printed)) {
      try {
        this.#receive(RpcMessage.parse(this.dialect.decode(sent)));
      } catch (error) {
        log(`${this.name} ${this.child.pid} sent a message that could not be used: ${messageOf(error)}`);
      }
    }
  }

  #receive({ id, method, params, result, error }: RpcMessage): void {
    if (!method) {
      const pending = this.#pending.get(id);
      if (error) pending?.reject(new ErrorResponse(wordsOf(error), error.code));
      else pending?.resolve(result ?? {});
    } else if (id === undefined || id === null) {
      this.handlers.notified?.(method, params);
    } else {
      inBackground(this.#answer(method, params).then((reply) => this.#send({ id, ...reply })));
    }
  }

  async #answer(method: string, params: unknown): Promise<object> {
    try {
      const result = await this.handlers.asked?.(method, params);
      return result ? { result } : { error: { code: METHOD_NOT_FOUND, message: `deleg8 does not offer ${method}` } };
    } catch (reason) {
      const message = messageOf(reason);
      return { error: reason instanceof BareError ? message : { code: INTERNAL_ERROR, message } };
    }
  }
}

/** A process that hosts many conversations, each of which listens to it under its id. */
export class SharedProcess<Listener extends { exited(reason: string): void }> extends Peer {
  readonly listeners = new Map<string | number, Listener>();

  constructor(name: string, child: Child, handlers: Omit<PeerHandlers, "lost">) {
    const lost = (reason: string): void => {
      for (const listener of this.listeners.values()) listener.exited(reason);
    };
    super(name, child, { ...handlers, lost });
  }
}

/** ACP's libraries turn an exception into a bare "Internal error", with its message in the data. */
function wordsOf({ message, data }: { message: string; data?: unknown }): string {
  if (message !== "Internal error" || !data) return message.replace(/^Internal error: /, "");
  return Details.safeParse(data).data?.details ?? JSON.stringify(data);
}
