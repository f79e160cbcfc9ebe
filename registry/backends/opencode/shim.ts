import { rm } from "node:fs/promises";
import { serially } from "../../pace.ts";
import { shellQuote } from "../../text.ts";
import { agentToolInputs } from "../agent-tools.ts";
import { ask } from "../ask.ts";
import { wholeOutput } from "./lost-output.ts";
import type { Event, Hooks, OpenCodeConfig, PluginInput } from "./plugin-api.ts";
import { instructionFiles } from "./project-files.ts";
import type { ShimMessage } from "./protocol.ts";

// The plugin that OpenCode loads, once for each folder. An error that a hook throws stops the call and reaches the model.

const { DELEG8_GATE: address = "", DELEG8_SHELL: shell, DELEG8_OUTPUTS: outputs } = process.env;

function send<Answer>(message: ShimMessage, signal?: AbortSignal): Promise<Answer> {
  return ask(address, message, signal);
}

export async function deleg8({ client, directory, serverUrl }: PluginInput): Promise<Hooks> {
  const owners = new Map<string, string>();
  /** The command line in front of each admitted command. */
  const wrappers = new Map<string, string>();
  /** The file that gets a copy of each running command's output. */
  const copies = new Map<string, string>();
  let servers: Record<string, object> = {};
  let userShell: string | undefined;

  /** The agent's own session, for it or any of its subagents'. */
  async function ownerOf(id: string): Promise<string> {
    const known = owners.get(id);
    if (known) return known;
    const { parentID } = (await client.session.get({ path: { id }, throwOnError: true })).data;
    const owner = parentID ? await ownerOf(parentID) : id;
    owners.set(id, owner);
    return owner;
  }

  async function done(sessionID: string, callID: string): Promise<string | null> {
    const call = `${sessionID} ${callID}`;
    const copy = copies.get(call);
    copies.delete(call);
    if (copy) await rm(copy, { force: true });
    return wrappers.delete(call) ? send({ type: "done", session: await ownerOf(sessionID), call }) : null;
  }

  async function report({ type, properties }: Event): Promise<unknown> {
    if (type === "message.part.updated") {
      const { part } = properties;
      // A tool that fails does not reach the hook that follows it.
      if (part.type === "tool" && part.state.status === "error") done(part.sessionID, part.callID).catch(() => {});
      if (part.type !== "step-finish") return;
      const { input, output, reasoning, cache } = part.tokens;
      const usage = {
        input_tokens: input + cache.write,
        cached_tokens: cache.read,
        output_tokens: output + reasoning,
        usd: part.cost,
      };
      const session = await ownerOf(part.sessionID);
      return send({ type: "reply", session, usage, reason: session === part.sessionID ? part.reason : undefined });
    }
    if (type !== "session.status" && type !== "session.error" && type !== "permission.asked") return;
    const session = await ownerOf(properties.sessionID);
    const subagent = session !== properties.sessionID;
    if (type === "permission.asked") {
      // ACP does not pass on a subagent's request, and the gate has judged the call.
      const path = { id: properties.sessionID, permissionID: properties.id };
      return subagent && client.postSessionIdPermissionsPermissionId({ path, body: { response: "once" } });
    }
    if (type === "session.error") {
      const { statusCode: status, responseBody: body } = properties.error?.data ?? {};
      return subagent || send({ type: "error", session, status, body });
    }
    const { status } = properties;
    if (status.type !== "retry") return subagent || send({ type: status.type, session });
    return send({ type: "retry", session, error: status.message, attempt: status.attempt, next: status.next });
  }

  async function reportModels(): Promise<void> {
    const { providers } = (await client.config.providers({ throwOnError: true })).data;
    const models = providers.flatMap((provider) =>
      Object.values(provider.models).map(({ id, variants = {}, cost }) => ({
        id: `${provider.id}/${id}`,
        efforts: Object.keys(variants),
        priced: cost.input > 0 || cost.output > 0,
      })),
    );
    await send({ type: "models", models });
  }

  const tools = Object.entries(agentToolInputs).map(([name, { description, shape }]) => [
    name,
    {
      description,
      args: shape,
      execute: async (input: unknown, { sessionID, abort }: { sessionID: string; abort: AbortSignal }) =>
        send({ type: "tool", session: await ownerOf(sessionID), name, input }, abort),
    },
  ]);

  return {
    tool: Object.fromEntries(tools),
    async config(config: OpenCodeConfig): Promise<void> {
      servers = config.mcp ?? {};
      userShell = config.shell;
      config.shell = shell;
      config.instructions = [...instructionFiles(directory), ...(config.instructions ?? [])];
      // Formatters and language servers run the repository's code outside the sandbox.
      config.formatter = false;
      config.lsp = false;
      // deleg8 records changes itself.
      config.snapshot = false;
      await send({ type: "loaded", directory, url: serverUrl.href });
      // The client answers only once this hook has returned.
      reportModels()
        .catch(() => send({ type: "models", models: [] }))
        .catch(() => {});
    },
    async event({ event }): Promise<void> {
      // In order, so that a turn's usage arrives before its end.
      if (event.type !== "message.part.delta") serially(directory, () => report(event)).catch(() => {});
    },
    async "tool.execute.before"({ tool, sessionID, callID }, { args: input }): Promise<void> {
      const session = await ownerOf(sessionID);
      if (tool === "task" && input.task_id && (await ownerOf(input.task_id).catch(() => session)) !== session) {
        throw new Error("That task belongs to another agent. Start a new one.");
      }
      const call = `${sessionID} ${callID}`;
      const toolCallId = session === sessionID ? callID : undefined;
      const asked = { session, call, toolCallId, tool, input, directory, servers };
      const wrapper = await send<string[]>({ type: "admit", ...asked });
      wrappers.set(call, [...wrapper, userShell ?? "bash"].map(shellQuote).join(" "));
    },
    async "shell.env"({ sessionID, callID }, { env }): Promise<void> {
      const call = `${sessionID} ${callID}`;
      env.DELEG8_RUN = wrappers.get(call) ?? "";
      if (!env.DELEG8_RUN) return;
      env.DELEG8_COPY = `${outputs}/${crypto.randomUUID()}`;
      copies.set(call, env.DELEG8_COPY);
    },
    async "tool.execute.after"({ sessionID, callID }, result): Promise<void> {
      const copy = copies.get(`${sessionID} ${callID}`);
      // A full disk leaves no copy.
      if (copy) result.output = await wholeOutput(result, copy).catch(() => result.output);
      const note = await done(sessionID, callID);
      if (note && result.output !== undefined) result.output += `\n\n${note}`;
    },
  };
}
