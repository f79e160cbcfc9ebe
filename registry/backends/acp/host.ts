import { type Child, startProcess } from "../../processes/start.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import { atMost } from "../../waiting.ts";
import { Peer, type Reply } from "../peer.ts";
import type { Host } from "../pool.ts";
import {
  type Capabilities,
  INTERNAL_ERROR,
  Initialized,
  Notification,
  PermissionRequest,
  PROTOCOL_VERSION,
  type Update,
} from "./protocol.ts";

/** For every request but a prompt. It ends a wait for something that will not come, such as a login in a browser. */
const PATIENCE_MS = 120_000;

/** Answers a request with the message alone as its error, for a program that cannot read an error object. */
export class BareError extends Error {}

/** One conversation's share of what a process sends. */
interface Listener {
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
  readonly #peer: Peer;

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
    this.#peer = new Peer(name, child, {
      notified: (method, params) => {
        if (method !== "session/update") return;
        const { sessionId, update } = Notification.parse(params);
        this.listeners.get(sessionId)?.update(update);
      },
      asked: (method, params) => (method === "session/request_permission" ? this.#permission(params) : undefined),
      lost: (reason) => {
        for (const listener of this.listeners.values()) listener.lost(reason);
      },
    });
    this.exited = this.#peer.exited;
  }

  /** Waits for as long as the process lives. */
  request(method: string, params: object): Promise<unknown> {
    return this.#peer.request(method, params, (result) => result);
  }

  /** A request that should be answered soon. */
  async call(method: string, params: object, patienceMs = PATIENCE_MS): Promise<unknown> {
    const answer = await atMost(patienceMs, this.request(method, params));
    if (answer !== undefined) return answer;
    throw new Refusal(`${this.name} did not answer ${method} in ${patienceMs / 1000} s. Run \`deleg8 doctor\`.`);
  }

  notify(method: string, params: object): void {
    this.#peer.notify(method, params);
  }

  end(): Promise<void> {
    return this.#child.end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.end();
  }

  async #permission(params: unknown): Promise<Reply> {
    try {
      const request = PermissionRequest.parse(params);
      const optionId = await this.listeners.get(request.sessionId)?.permission(request);
      return {
        result: { outcome: optionId === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId } },
      };
    } catch (reason) {
      const message = messageOf(reason);
      return { error: reason instanceof BareError ? message : { code: INTERNAL_ERROR, message } };
    }
  }
}
