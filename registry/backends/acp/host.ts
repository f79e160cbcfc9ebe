import type * as acp from "@agentclientprotocol/sdk/unstable";
import type { BackendNeeds } from "../../gate/contract.ts";
import { type Child, startProcess } from "../../processes/start.ts";
import { findable, tagged } from "../../processes/tags.ts";
import { Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import { atMost, orUndo } from "../../waiting.ts";
import type { Launch, Opening } from "../contract.ts";
import { withDirectLoopback } from "../loopback.ts";
import { SharedProcess } from "../peer.ts";

const HELLO = { protocolVersion: 1, clientCapabilities: {} };
/** For every request but a prompt. It ends a wait for an answer that will not come. */
const TIMEOUT_MS = 120_000;

/** Gets what the process sends about one conversation. */
interface SessionListener {
  update(update: acp.SessionUpdate): void;
  /** Gives the id of the chosen option, or nothing to cancel. A rejection is sent as an error. */
  permission(request: acp.RequestPermissionRequest): Promise<string | undefined>;
  exited(reason: string): void;
}

/** ACP has dropped this way to choose a model, but Gemini CLI knows no other. */
type AcpParams = acp.AgentRequestParamsByMethod & { "session/set_model": { sessionId: string; modelId: string } };
type AcpAnswers = acp.AgentRequestResponsesByMethod & { "session/set_model": object };

/** What deleg8 knows of a program beyond the protocol. */
export interface HostOptions {
  /** Whether it answers requests while a prompt runs, by which a frozen process can be told from a busy one. */
  answersWhileBusy?: boolean;
  /** Gets each line that is not ACP. While the program starts, an error thrown here fails the start. */
  checkPrinted?(line: string): void;
}

/** A process that speaks ACP, and may host many conversations. */
export class AcpHost extends SharedProcess<SessionListener> {
  capabilities: acp.AgentCapabilities = {};

  /** `name` is the backend's, for messages. */
  static async start(name: string, argv: string[], cwd: string, env: Env, options: HostOptions = {}): Promise<AcpHost> {
    const stuck = Promise.withResolvers<never>();
    const printed = (line: string): void => {
      Promise.try(() => options.checkPrinted?.(line)).catch(stuck.reject);
    };
    const host = new AcpHost(name, startProcess(argv, cwd, withDirectLoopback(env)), printed);
    const greeting = Promise.race([host.call("initialize", HELLO), stuck.promise]).then((answer) => {
      if (answer.protocolVersion === HELLO.protocolVersion) return answer;
      throw new Refusal(
        "backend_failed",
        `${name} does not speak version ${HELLO.protocolVersion} of ACP. Check its command line.`,
        name,
      );
    });
    host.capabilities = (await orUndo(greeting, () => host.end())).agentCapabilities ?? {};
    // ACP has no ping, and a method that a program does not know would fill the log with its complaints.
    if (options.answersWhileBusy) host.ping = ["initialize", HELLO];
    return host;
  }

  private constructor(name: string, child: Child, printed: (line: string) => void) {
    super(name, child, {
      printed,
      notified: (method, params) => {
        if (method !== "session/update") return;
        const { sessionId, update } = params as acp.SessionNotification;
        this.listeners.get(sessionId)?.update(update);
      },
      asked: async (method, params) => {
        if (method !== "session/request_permission") return undefined;
        const request = params as acp.RequestPermissionRequest;
        const optionId = await this.listeners.get(request.sessionId)?.permission(request);
        return { outcome: optionId === undefined ? { outcome: "cancelled" } : { outcome: "selected", optionId } };
      },
    });
  }

  /** Waits for as long as the process lives. */
  request<M extends keyof AcpParams>(method: M, params: AcpParams[M]): Promise<AcpAnswers[M]> {
    return this.ask(method, params as object);
  }

  /** A request that should be answered soon. */
  async call<M extends keyof AcpParams>(
    method: M,
    params: AcpParams[M],
    timeoutMs = TIMEOUT_MS,
  ): Promise<AcpAnswers[M]> {
    const answer = await atMost(timeoutMs, this.request(method, params));
    if (answer !== undefined) return answer;
    throw new Refusal(
      "backend_failed",
      `${this.name} did not answer ${method} in ${timeoutMs / 1000} s. Run \`deleg8 doctor\`.`,
      this.name,
    );
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.end();
  }
}

/**
 * Starts a process for one agent, inside that agent's sandbox, for a program whose commands cannot be wrapped.
 * `needs` is what the program itself must be able to write, and what it must not.
 */
export async function startConfined(
  name: string,
  { command, env }: Pick<Launch, "command" | "env">,
  { cwd, gate, tag }: Pick<Opening, "cwd" | "gate" | "tag">,
  needs: BackendNeeds,
  options?: HostOptions,
): Promise<AcpHost> {
  const programs = [...command, ...(needs.programs ?? [])].filter((word) => word.startsWith("/"));
  const argv = [...findable(tag), ...(await gate.confine({ ...needs, programs })), ...command];
  return await AcpHost.start(name, argv, cwd, { ...env, ...tagged(tag) }, options);
}
