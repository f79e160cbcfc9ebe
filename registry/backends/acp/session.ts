import type { McpServerStdio, NewSessionResponse, SessionConfigOption } from "@agentclientprotocol/sdk/unstable";
import { Refusal } from "../../refusal.ts";
import type { Choice, Model, Opening, StoredSession } from "../contract.ts";
import { ModelUnavailable } from "../failures.ts";
import { AUTH_REQUIRED, ErrorResponse } from "../peer.ts";
import type { AcpHost } from "./host.ts";

const CLOSING_MS = 3000;

type Selector = Extract<SessionConfigOption, { type: "select" }>;
/** `models` is how programs listed their models before ACP had config options. */
type SessionState = Partial<NewSessionResponse> & {
  models?: { currentModelId: string; availableModels: { modelId: string }[] };
};

/** An option's values come in a flat list or in groups. */
function valuesOf(option: Selector | undefined): string[] {
  return (
    option?.options.flatMap((entry) => ("options" in entry ? entry.options : entry)).map(({ value }) => value) ?? []
  );
}

/** The program has no login. */
export class LoggedOut extends ModelUnavailable {}

/** A session in a process, and its choice of model. */
export class AcpSession {
  /** `login` tells the user how to log in. */
  static async open(
    host: AcpHost,
    { cwd, from }: Pick<Opening, "cwd" | "from">,
    { login, mcpServers = [] }: { login: string; mcpServers?: McpServerStdio[] },
  ): Promise<AcpSession> {
    if (from?.fork === false && host.listeners.has(from.session)) {
      throw new Refusal(
        "in_use",
        `Another agent is using the conversation ${from.session}. Stop it, or use fork_from.`,
        from.session,
      );
    }
    const state: SessionState = await host
      .call(openingMethod(host, from), { cwd, mcpServers, sessionId: from?.session })
      .catch((error) => {
        if (!(error instanceof ErrorResponse)) throw error;
        if (error.rpcCode === AUTH_REQUIRED) throw new LoggedOut(`${host.name}: ${error.message} ${login}`);
        const wanted = from ? `open the conversation ${from.session}` : "start a conversation";
        throw new Refusal("backend_failed", `${host.name} could not ${wanted} in ${cwd}: ${error.message}`, host.name);
      });
    const id = from?.fork === false ? from.session : state.sessionId;
    if (!id) throw new Refusal("backend_failed", `${host.name} gave its conversation no id.`, host.name);
    return new AcpSession(host, id, state);
  }

  private constructor(
    readonly host: AcpHost,
    readonly id: string,
    private readonly state: SessionState,
  ) {}

  get model(): string | undefined {
    return this.#option("model")?.currentValue ?? this.state.models?.currentModelId;
  }

  /** ACP gives the effort levels of the current model alone, so this switches to each in turn. */
  async models(): Promise<Model[]> {
    const option = this.#option("model");
    if (!option) {
      return (this.state.models?.availableModels ?? []).map(({ modelId: id }) => ({ id, efforts: [], priced: false }));
    }
    const models: Model[] = [];
    for (const id of valuesOf(option)) {
      await this.#set(option, id);
      models.push({ id, efforts: valuesOf(this.#option("thought_level")), priced: false });
    }
    return models;
  }

  async choose({ model, effort }: Choice): Promise<void> {
    try {
      if (model !== undefined && model !== this.model) await this.#setModel(model);
      await this.#setEffort(effort);
    } catch (error) {
      if (!(error instanceof ErrorResponse)) throw error;
      const wanted = [model ?? this.model, effort].filter(Boolean).join("#");
      throw new ModelUnavailable(`${this.host.name} cannot use ${wanted}: ${error.message}. See \`deleg8 models\`.`);
    }
  }

  /** Frees what the process holds for the session, which stays stored. */
  async close(): Promise<void> {
    if (!this.host.capabilities.sessionCapabilities?.close) return;
    // If the process is gone or frozen, its end frees the session anyway.
    await this.host.call("session/close", { sessionId: this.id }, CLOSING_MS).catch(() => {});
  }

  #option(category: "model" | "thought_level"): Selector | undefined {
    return this.state.configOptions
      ?.filter((option) => option.type === "select")
      .find((option) => option.category === category);
  }

  async #setModel(modelId: string): Promise<void> {
    const option = this.#option("model");
    if (option) return await this.#set(option, modelId);
    await this.host.call("session/set_model", { sessionId: this.id, modelId });
    this.state.models = { availableModels: [], ...this.state.models, currentModelId: modelId };
  }

  async #setEffort(wanted: string | undefined): Promise<void> {
    const option = this.#option("thought_level");
    // OpenCode starts on a model's lowest level, although it offers a default.
    const effort = wanted ?? valuesOf(option).find((value) => value === "default");
    if (effort === undefined || effort === option?.currentValue) return;
    if (!option) throw new ModelUnavailable(`${this.model} has no effort levels on ${this.host.name}. Leave it out.`);
    await this.#set(option, effort);
  }

  async #set({ id: configId }: Selector, value: string): Promise<void> {
    const answer = await this.host.call("session/set_config_option", { sessionId: this.id, configId, value });
    this.state.configOptions = answer.configOptions ?? this.state.configOptions;
  }
}

function openingMethod(
  { name, capabilities }: AcpHost,
  from: Opening["from"],
): `session/${"new" | "fork" | "resume" | "load"}` {
  if (!from) return "session/new";
  const { fork, resume } = capabilities.sessionCapabilities ?? {};
  if (from.fork) {
    if (fork) return "session/fork";
    throw new Refusal("unsupported", `${name} cannot fork a conversation. Spawn without fork_from.`, name);
  }
  // Loading also replays the history, which nobody here needs.
  if (resume) return "session/resume";
  if (capabilities.loadSession) return "session/load";
  throw new Refusal("unsupported", `${name} cannot resume a conversation. Spawn a new agent.`, name);
}

export async function listSessions(host: AcpHost, cwd: string): Promise<StoredSession[]> {
  if (!host.capabilities.sessionCapabilities?.list)
    throw new Refusal("unsupported", `${host.name} cannot list its sessions.`, host.name);
  const found: StoredSession[] = [];
  const cursors = new Set<string | undefined>();
  for (let cursor: string | undefined; !cursors.has(cursor); ) {
    cursors.add(cursor);
    const { sessions, nextCursor } = await host.call("session/list", { cwd, cursor });
    for (const { sessionId, title, updatedAt } of sessions)
      found.push({ session_id: sessionId, title: title ?? undefined, updated: updatedAt ?? undefined });
    cursor = nextCursor ?? undefined;
  }
  return found;
}

/** The message, if `attempt` failed because the program is not logged in. */
export function loginProblem(attempt: Promise<unknown>): Promise<string | undefined> {
  return attempt.then(
    () => undefined,
    (error) => (error instanceof LoggedOut ? error.message : Promise.reject(error)),
  );
}
