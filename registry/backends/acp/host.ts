import type * as acp from "@agentclientprotocol/sdk/unstable";
import { type Child, startProcess } from "../../processes/start.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import { atMost } from "../../waiting.ts";
import { Peer, type Reply } from "../peer.ts";
import type { Host } from "../pool.ts";
import { withDirectLoopback } from "../proxy.ts";

export const AUTH_REQUIRED = -32000;
const INTERNAL_ERROR = -32603;
const HELLO = { protocolVersion: 1, clientCapabilities: {} };
/** For every request but a prompt. It ends a wait for an answer that will not come. */
const PATIENCE_MS = 120_000;

/** Answers a request with the message alone as its error, for a program that cannot read an error object. */
export class BareError extends Error {}

/** Gets what the process sends about one conversation. */
interface Listener {
  update(update: acp.SessionUpdate): void;
  /** Gives the id of the chosen option, or nothing to cancel. A rejection is sent as an error. */
  permission(request: acp.RequestPermissionRequest): Promise<string | undefined>;
  lost(reason: string): void;
}

/** ACP has dropped this way to choose a model, but Gemini CLI knows no other. */
type Params = acp.AgentRequestParamsByMethod & { "session/set_model": { sessionId: string; modelId: string } };
type Answers = acp.AgentRequestResponsesByMethod & { "session/set_model": object };

/** What deleg8 knows of a program beyond the protocol. */
export interface HostOptions {
  /** Whether it answers requests while a prompt runs, by which a frozen process can be told from a busy one. */
  answersWhileBusy?: boolean;
  /** Gets each line that is not ACP. While the program starts, an error thrown here fails the start. */
  checkPrinted?(line: string): void;
}

/** A process that speaks ACP, and may host many conversations. */
export class AcpHost implements Host {
  readonly pid: number;
  readonly exited: Promise<string>;
  /** By session id. */
  readonly listeners = new Map<string, Listener>();
  capabilities: acp.AgentCapabilities = {};
  readonly #child: Child;
  readonly #peer: Peer;

  /** `name` is the backend's, for messages. */
  static async start(name: string, argv: string[], cwd: string, env: Env, options: HostOptions = {}): Promise<AcpHost> {
    const stuck = Promise.withResolvers<never>();
    const printed = (line: string): void => void Promise.try(() => options.checkPrinted?.(line)).catch(stuck.reject);
    const host = new AcpHost(name, startProcess(argv, cwd, withDirectLoopback(env)), printed);
    try {
      const { protocolVersion, agentCapabilities } = await Promise.race([
        host.call("initialize", HELLO),
        stuck.promise,
      ]);
      if (protocolVersion !== HELLO.protocolVersion) {
        throw new Refusal(`${name} does not speak version ${HELLO.protocolVersion} of ACP. Check its command line.`);
      }
      host.capabilities = agentCapabilities ?? {};
      // ACP has no ping, and a method that a program does not know would fill the log with its complaints.
      if (options.answersWhileBusy) host.#peer.ping = ["initialize", HELLO];
      return host;
    } catch (error) {
      await host.end();
      throw error;
    }
  }

  private constructor(
    readonly name: string,
    child: Child,
    printed: (line: string) => void,
  ) {
    this.#child = child;
    this.pid = child.pid;
    this.#peer = new Peer(name, child, {
      printed,
      notified: (method, params) => {
        if (method !== "session/update") return;
        const { sessionId, update } = params as acp.SessionNotification;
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
  request<M extends keyof Params>(method: M, params: Params[M]): Promise<Answers[M]> {
    return this.#peer.request(method, params as object, (result) => result as Answers[M]);
  }

  /** A request that should be answered soon. */
  async call<M extends keyof Params>(method: M, params: Params[M], patienceMs = PATIENCE_MS): Promise<Answers[M]> {
    const answer = await atMost(patienceMs, this.request(method, params));
    if (answer !== undefined) return answer;
    throw new Refusal(`${this.name} did not answer ${method} in ${patienceMs / 1000} s. Run \`deleg8 doctor\`.`);
  }

  cancel(sessionId: string): void {
    this.#peer.notify("session/cancel", { sessionId });
  }

  answers(): Promise<boolean> {
    return this.#peer.liveness.answers();
  }

  end(): Promise<void> {
    return this.#child.end();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.end();
  }

  async #permission(params: unknown): Promise<Reply> {
    try {
      const request = params as acp.RequestPermissionRequest;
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
