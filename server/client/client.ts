import { addAbortListener } from "node:events";
import { resolve } from "node:path";
import { CancellationTokenSource, type MessageConnection, ResponseError } from "vscode-jsonrpc/node";
import { Refusal } from "../../registry/refusal.ts";
import type { Caller } from "../../registry/schemas/caller.ts";
import type { Env, Home } from "../../registry/schemas/home.ts";
import { limits, pastLimit } from "../../registry/schemas/limits.ts";
import { catalog } from "../catalog.ts";
import { findHome } from "../home.ts";
import * as protocol from "../protocol.ts";
import { release } from "../release.ts";
import { connect, reach } from "./connect.ts";

/** A call that takes the daemon down each time must not do so for ever. */
const MOST_TRIES = 8;

interface ClientOptions {
  /** See `Caller`. */
  whole: boolean;
  /** The project's folder, unless `DELEG8_CWD` names one. By default the current one. */
  folder?: string;
  /** Never start the daemon: a call then rejects with `NoDaemon`. */
  passive?: boolean;
}

export interface CallOptions {
  /** The id of an earlier call, which this one joins instead of doing its work again. */
  id?: string;
  /** Cancels the call, which aborts the turn that it waits for. */
  signal?: AbortSignal;
  /** Stops waiting for the call, which then answers at once. Its turn goes on. */
  leave?: AbortSignal;
  onProgress?(text: string): void;
}

export class NoDaemon extends Refusal {
  constructor(cause: string) {
    super("no_daemon", cause);
  }
}

/** For `catch`: a daemon that is not running gives nothing, and other errors go on. */
export function ifNoDaemon(error: unknown): undefined {
  if (!(error instanceof NoDaemon)) throw error;
}

/** The way to the daemon for every front end. It starts the daemon, and carries calls over a crash or an update. */
export class Client {
  readonly home: Home = findHome();
  /** The calls under way that would be tried again after a crash. */
  readonly #listeners = new Map<string, CallOptions>();
  #release = release;
  #connection?: Promise<MessageConnection>;
  readonly #stopped = new WeakSet<MessageConnection>();

  constructor(private readonly options: ClientOptions) {}

  async call<Result = protocol.Result>(operation: string, input: unknown, options: CallOptions = {}): Promise<Result> {
    // Refused here, since even reading it would hold up the daemon.
    if (JSON.stringify(input ?? {}).length > limits.request.most)
      throw new Refusal(
        "past_limit",
        `${operation}: that is ${pastLimit("request")}. Put the text in a file and name the file.`,
        operation,
      );
    const id = options.id ?? crypto.randomUUID();
    const source = new CancellationTokenSource();
    using _cancelling = options.signal && addAbortListener(options.signal, () => source.cancel());
    const repeatable = catalog[operation]?.effect !== "changes again";
    if (repeatable) this.#listeners.set(id, options);
    try {
      for (let tries = 1; ; tries++) {
        const connection = await this.connection();
        if (tries === 1) options.signal?.throwIfAborted();
        const leave = (): void =>
          void Promise.try(() => connection.sendNotification(protocol.leave, { id })).catch(() => {});
        try {
          const answer = connection.sendRequest(protocol.call, { operation, input, id }, source.token);
          using _listener = options.leave && addAbortListener(options.leave, leave);
          return (await answer) as Result;
        } catch (error) {
          if (error instanceof ResponseError && error.code === protocol.REFUSED)
            throw error.data ? Refusal.from(error.data) : new Refusal("refused", error.message);
          await this.#lost(connection);
          if (this.#stopped.has(connection))
            throw new NoDaemon("The daemon was stopped. Nothing is lost: call status or send to go on.");
          if (tries === MOST_TRIES || !repeatable) {
            throw new Refusal(
              "no_daemon",
              `The daemon ended during ${operation}. Look at the agent's status and files before trying again.`,
            );
          }
        }
      }
    } finally {
      if (this.#listeners.get(id) === options) this.#listeners.delete(id);
    }
  }

  connection(): Promise<MessageConnection> {
    this.#connection ??= this.#open().catch((error) => {
      this.#connection = undefined;
      // A successor that cannot start may have been uninstalled.
      this.#release = release;
      throw error;
    });
    return this.#connection;
  }

  /** A failed write can be noticed before the socket closes. */
  async #lost(connection: MessageConnection): Promise<void> {
    if ((await this.#connection?.catch(() => undefined)) !== connection) return;
    await new Promise((done) => connection.onDispose(done));
  }

  async #open(): Promise<MessageConnection> {
    const { whole, folder = ".", passive } = this.options;
    const connection = await (passive ? reach(this.home) : connect(this.home, this.#release));
    if (!connection) throw new NoDaemon("The daemon is not running. Any other command starts it.");
    let crashed = true;
    connection.onNotification(protocol.progress, ({ id, text }) => this.#listeners.get(id)?.onProgress?.(text));
    connection.onNotification(protocol.goodbye, ({ stopped, successor }) => {
      crashed = false;
      if (stopped) this.#stopped.add(connection);
      if (successor) this.#release = successor;
    });
    connection.onDispose(() => {
      this.#connection = undefined;
      // The turns that wait in the store need an environment, which any call brings.
      if (crashed && !passive && this.#listeners.size === 0) this.call("attend", {}).catch(() => {});
    });
    const caller: Caller = {
      window: { pid: process.pid, host: process.ppid },
      folder: resolve(process.env.DELEG8_CWD || folder),
      env: process.env as Env,
      whole,
    };
    connection.sendNotification(protocol.hello, { ...caller, release }).catch(() => {});
    return connection;
  }
}
