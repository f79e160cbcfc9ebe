import { addAbortListener } from "node:events";
import { resolve } from "node:path";
import { CancellationTokenSource, ResponseError } from "vscode-jsonrpc/node";
import { Refusal } from "../../registry/refusal.ts";
import type { Caller } from "../../registry/schemas/caller.ts";
import type { Env, Home } from "../../registry/schemas/home.ts";
import { limits, pastLimit } from "../../registry/schemas/limits.ts";
import type { Expected, Plan } from "../../registry/schemas/plans.ts";
import type { Frame } from "../../registry/schemas/results.ts";
import type { HasDryRun, InputOf, OperationName, ResultOf } from "../catalog.ts";
import { findHome, projectFolder } from "../home.ts";
import * as protocol from "../protocol.ts";
import { release } from "../release.ts";
import { type Connection, connect, reach } from "./connect.ts";

/** A call that takes the daemon down each time must not do so for ever. */
const MOST_TRIES = 8;

interface ClientOptions {
  /** Results are cut to fit a model's context unless this is set. */
  whole?: boolean;
  folder?: string;
  /** Says where deleg8's home is, and is what the agents get. By default this process's. */
  env?: NodeJS.ProcessEnv;
  /** Never start the daemon: a call then rejects with `NoDaemon`. */
  passive?: boolean;
  /** Its user is told the `notices` of results, so those of windows that have closed can go to it. */
  showsNotices?: boolean;
  /** The daemon stores the result of each call that has an `id`. Otherwise it relies on the turns that they started. */
  keepsResults?: boolean;
}

export interface CallOptions {
  /** Makes the call safe to repeat: one with the same id joins it, or gets its result. */
  id?: string;
  /** The call is refused unless this still holds. */
  expect?: Expected;
  /** Cancels the call, which aborts the turn that it waits for. */
  signal?: AbortSignal;
  /** Stops waiting for the call, which then answers at once. Its turn goes on. */
  leave?: AbortSignal;
  onProgress?(text: string): void;
}

export type Answer<Name extends OperationName> = ResultOf<Name> & Pick<protocol.Result, "notices">;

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
  readonly home: Home;
  /** The calls under way. While there are none, the connection does not keep the process alive. */
  readonly #calls = new Set<CallOptions>();
  #release = release;
  #connection?: Promise<Connection>;
  readonly #stopped = new WeakSet<Connection>();

  constructor(private readonly options: ClientOptions = {}) {
    this.home = findHome(options.env);
  }

  call<Name extends OperationName>(name: Name, input: InputOf<Name>, options?: CallOptions): Promise<Answer<Name>> {
    return this.#request(name, input, options);
  }

  /** What the call would touch. Nothing is changed. */
  dryRun<Name extends HasDryRun>(name: Name, input: InputOf<Name>, options?: CallOptions): Promise<Plan> {
    return this.#request(name, { ...input, dry_run: true }, options);
  }

  /** An agent's frames in the portions in which they come, until it has nothing left to do. */
  async *follow(input: InputOf<"follow">, signal?: AbortSignal): AsyncGenerator<Frame[]> {
    for (let { since_seq } = input; ; ) {
      const { frames } = await this.call("follow", { ...input, since_seq }, { signal });
      if (frames.length === 0) return;
      yield frames;
      since_seq = frames.at(-1)?.seq;
    }
  }

  async #request<Result>(operation: string, input: object, options: CallOptions = {}): Promise<Result> {
    // Refused here, since even reading it would hold up the daemon.
    if (JSON.stringify(input).length > limits.request.most)
      throw new Refusal(
        "past_limit",
        `${operation}: that is ${pastLimit("request")}. Put the text in a file and name the file.`,
        operation,
      );
    const { id = crypto.randomUUID(), expect, signal } = options;
    if (!id || typeof id !== "string")
      throw new Refusal("invalid_input", "id: give a string that is not empty, or leave it out.", "id");
    const request = {
      operation,
      input: { expect, ...input },
      id,
      keep: this.options.keepsResults && id === options.id,
    };
    const source = new CancellationTokenSource();
    using _cancelling = signal && addAbortListener(signal, () => source.cancel());
    const call = { ...options, id };
    this.#calls.add(call);
    let connection: Connection | undefined;
    try {
      for (let tries = 1; tries <= MOST_TRIES; tries++) {
        connection = await this.connection();
        connection.socket.ref();
        if (tries === 1) signal?.throwIfAborted();
        const leave = (): void => {
          Promise.try(() => connection?.sendNotification(protocol.leave, { id })).catch(() => {});
        };
        try {
          const answer = connection.sendRequest(protocol.call, request, source.token);
          using _listener = options.leave && addAbortListener(options.leave, leave);
          return (await answer) as Result;
        } catch (error) {
          if (error instanceof ResponseError && error.code === protocol.REFUSED) throw protocol.refusalIn(error);
          await this.#lost(connection);
          if (this.#stopped.has(connection))
            throw new NoDaemon("The daemon was stopped. Nothing is lost: call status or send to go on.");
        }
      }
      throw new Refusal(
        "no_daemon",
        `The daemon ended during ${operation}. Look at the agent's status and files before trying again.`,
      );
    } finally {
      this.#calls.delete(call);
      if (this.#calls.size === 0) connection?.socket.unref();
    }
  }

  connection(): Promise<Connection> {
    this.#connection ??= this.#open().catch((error) => {
      this.#connection = undefined;
      // A successor that cannot start may have been uninstalled.
      this.#release = release;
      throw error;
    });
    return this.#connection;
  }

  /** A failed write can be noticed before the socket closes. */
  async #lost(connection: Connection): Promise<void> {
    if ((await this.#connection?.catch(() => undefined)) !== connection) return;
    await new Promise((done) => connection.onDispose(done));
  }

  async #open(): Promise<Connection> {
    const { whole = false, folder = projectFolder(), env = process.env, passive, showsNotices = false } = this.options;
    const connection = await (passive ? reach(this.home) : connect(this.home, this.#release, env));
    if (!connection) throw new NoDaemon("The daemon is not running. Any other command starts it.");
    let crashed = true;
    connection.onNotification(protocol.progress, ({ id, text }) => {
      for (const call of this.#calls) if (call.id === id) call.onProgress?.(text);
    });
    connection.onNotification(protocol.goodbye, ({ stopped, successor }) => {
      crashed = false;
      if (stopped) this.#stopped.add(connection);
      if (successor) this.#release = successor;
    });
    connection.onDispose(() => {
      this.#connection = undefined;
      // The turns that wait in the store need an environment, which any call brings.
      if (crashed && !passive && this.#calls.size === 0) this.call("attend", {}).catch(() => {});
    });
    const caller: Caller = {
      window: { pid: process.pid, host: process.ppid },
      folder: resolve(folder),
      env: env as Env,
      whole,
    };
    connection.sendNotification(protocol.hello, { ...caller, release, showsNotices }).catch(() => {});
    return connection;
  }
}
