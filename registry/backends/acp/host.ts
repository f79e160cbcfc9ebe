import { log } from "../../log.ts";
import { type Child, startProcess } from "../../processes/start.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import { readFrames, writeFrame } from "../frames.ts";
import type { Host } from "../pool.ts";
import {
  type Capabilities,
  Frame,
  INTERNAL_ERROR,
  Initialized,
  METHOD_NOT_FOUND,
  Notification,
  PermissionRequest,
  PROTOCOL_VERSION,
  type Update,
} from "./protocol.ts";

/** For every request but a prompt. It ends a wait for something that will not come, such as a login in a browser. */
const PATIENCE_MS = 120_000;

/** The program answered a request with an error. */
export class Rejected extends Refusal {
  constructor(
    message: string,
    readonly code: number,
  ) {
    super(message);
  }
}

/** The process ended before it answered. */
export class Lost extends Refusal {}

/** Answers a request with the message alone as its error, for a program that cannot read an error object. */
export class BareError extends Error {}

/** One conversation's share of what a process sends. */
export interface Listener {
  update(update: Update): void;
  /** Gives the id of the chosen option, or nothing to cancel. A rejection is sent as an error. */
  permission(request: PermissionRequest): Promise<string | undefined>;
  lost(reason: string): void;
}

/** A process that speaks ACP, and may host many conversations. */
export class AcpHost implements Host {
  readonly pid: number;
  readonly exited: Promise<string>;
  /** By session id. */
  readonly listeners = new Map<string, Listener>();
  capabilities: Capabilities = {};
  readonly #child: Child;
  readonly #pending = new Map<unknown, PromiseWithResolvers<unknown>>();
  #lastId = 0;
  #gone?: Lost;

  /** `name` is the backend's, for messages. */
  static async start(name: string, argv: string[], cwd: string, env: Env): Promise<AcpHost> {
    const host = new AcpHost(name, startProcess(argv, cwd, env));
    try {
      const hello = { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} };
      const { data } = Initialized.safeParse(await host.call("initialize", hello));
      if (data?.protocolVersion !== PROTOCOL_VERSION) {
        throw new Refusal(`${name} does not speak version ${PROTOCOL_VERSION} of ACP. Check its command line.`);
      }
      host.capabilities = data.agentCapabilities;
      return host;
    } catch (error) {
      await host.end();
      throw error;
    }
  }

  private constructor(
    readonly name: string,
    child: Child,
  ) {
    this.#child = child;
    this.pid = child.pid;
    // The sentence starts with the name of the program that was started, which may be the sandbox.
    this.exited = child.exited.then((reason) => reason.replace(/^\S+/, () => name));
    void this.#read();
    void this.exited.then((reason) => {
      this.#gone = new Lost(reason);
      for (const listener of this.listeners.values()) listener.lost(reason);
      for (const { reject } of this.#pending.values()) reject(this.#gone);
      this.#pending.clear();
    });
  }

  /** Waits for as long as the process lives. */
  request(method: string, params: object): Promise<unknown> {
    if (this.#gone) return Promise.reject(this.#gone);
    const answer = Promise.withResolvers<unknown>();
    this.#pending.set(++this.#lastId, answer);
    this.#send({ id: this.#lastId, method, params });
    return answer.promise;
  }

  /** A request that should be answered soon. */
  call(method: string, params: object, patienceMs = PATIENCE_MS): Promise<unknown> {
    const { promise, resolve, reject } = Promise.withResolvers<unknown>();
    const silence = `${this.name} did not answer ${method} in ${patienceMs / 1000} s. Run \`deleg8 doctor\`.`;
    const overdue = setTimeout(() => reject(new Refusal(silence)), patienceMs);
    this.request(method, params).then(resolve, reject);
    return promise.finally(() => clearTimeout(overdue));
  }

  notify(method: string, params: object): void {
    this.#send({ method, params });
  }

  end(): Promise<void> {
    return this.#child.end();
  }

  #send(message: object): void {
    writeFrame(this.#child, { jsonrpc: "2.0", ...message });
  }

  async #read(): Promise<void> {
    for await (const frame of readFrames(this.#child)) {
      try {
        this.#receive(Frame.parse(frame));
      } catch (error) {
        log(`${this.name} ${this.pid} sent a frame that could not be used: ${messageOf(error)}`);
      }
    }
  }

  #receive({ id, method, params, result, error }: Frame): void {
    if (method === undefined) {
      const answer = this.#pending.get(id);
      this.#pending.delete(id);
      if (error) answer?.reject(new Rejected(wordsOf(error), error.code));
      else answer?.resolve(result ?? {});
    } else if (method === "session/update") {
      const { sessionId, update } = Notification.parse(params);
      this.listeners.get(sessionId)?.update(update);
    } else if (method === "session/request_permission") {
      this.#permission(params).then(
        (outcome) => this.#send({ id, result: { outcome } }),
        (reason) => {
          const message = messageOf(reason);
          this.#send({ id, error: reason instanceof BareError ? message : { code: INTERNAL_ERROR, message } });
        },
      );
    } else if (id !== undefined) {
      this.#send({ id, error: { code: METHOD_NOT_FOUND, message: `deleg8 does not offer ${method}` } });
    }
  }

  async #permission(params: unknown): Promise<object> {
    const request = PermissionRequest.parse(params);
    const optionId = await this.listeners.get(request.sessionId)?.permission(request);
    return optionId === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId };
  }
}

/** The protocol's libraries turn an exception into a bare "Internal error", with its message in the data. */
function wordsOf({ message, data }: NonNullable<Frame["error"]>): string {
  if (message !== "Internal error" || !data) return message.replace(/^Internal error: /, "");
  return String((data as { details?: unknown }).details ?? JSON.stringify(data));
}
