import type { PromptResponse, SessionUpdate, ToolCallUpdate, Usage } from "@agentclientprotocol/sdk/unstable";
import { backendLogins, existing } from "../../gate/credentials.ts";
import { realPath } from "../../paths.ts";
import { Refusal } from "../../refusal.ts";
import type { CallEffect } from "../admissions.ts";
import { agentTools } from "../agent-tools.ts";
import type { Backend, BackendEvent, Conversation, Launch, Opening, TurnEnd } from "../contract.ts";
import { ProcessEnded } from "../peer.ts";
import type { AcpTurn } from "./acp-turn.ts";
import { AcpConversation } from "./conversation.ts";
import { AcpHost, startConfined } from "./host.ts";
import { AcpPermissions, readByKind } from "./permissions.ts";
import { AcpSession, listSessions, loginProblem } from "./session.ts";
import { serveTools, TOOL_SERVER } from "./tools.ts";

/** Each program has its own way to join a server's name to a tool's. */
const OWN_TOOL = new RegExp(`^(mcp)?[\\W_]*${TOOL_SERVER}[\\W_]+(${agentTools.map(({ name }) => name).join("|")})\\b`);

const PROVIDER_KEY = /_API_KEY$|^(ANTHROPIC|CLAUDE|OPENAI|CODEX|GEMINI)_/;

/** The protocol has no kind for an MCP server's tool, so any tool of no known kind is taken for one. */
function read(call: ToolCallUpdate): CallEffect {
  if ((call.kind ?? "other") !== "other") return call.kind === "think" ? "harmless" : readByKind(call);
  const tool = call.name ?? call.title;
  if (!tool) return undefined;
  return OWN_TOOL.test(tool) ? "harmless" : { kind: "foreign", tool };
}

function usageOf(usage: Usage, usd: number | undefined): BackendEvent {
  // The program is unknown, and a count that is not a number would spoil every sum that it enters.
  const sum = (...counts: unknown[]): number => counts.reduce<number>((all, count) => all + (Number(count) || 0), 0);
  return {
    type: "usage",
    input_tokens: sum(usage.inputTokens, usage.cachedWriteTokens),
    cached_tokens: sum(usage.cachedReadTokens),
    output_tokens: sum(usage.outputTokens, usage.thoughtTokens),
    usd,
  };
}

async function open(name: string, login: string, launch: Launch, opening: Opening): Promise<Conversation> {
  await using undo = new AsyncDisposableStack();
  const tools = serveTools(launch.home, opening);
  undo.defer(tools.close);
  const host = undo.use(
    await startConfined(name, launch, opening, {
      writable: [],
      readOnly: [realPath(tools.address)],
      // The program is unknown, and may be an adapter for any of the others.
      logins: backendLogins(launch.env),
      programs: existing([`~/.${name}`, `$XDG_CONFIG_HOME/${name}`, `$XDG_DATA_HOME/${name}`], launch.env),
      usesVariable: (variable) => PROVIDER_KEY.test(variable) || variable.toLowerCase().includes(name.toLowerCase()),
    }),
  );
  const resources = undo.move();

  const permissions = new AcpPermissions(name, opening.gate);
  // ACP gives the cost of the whole conversation. After a resume, the first figure is only the base for the next.
  let counted = opening.from ? undefined : 0;
  let total: number | undefined;
  // A request about one side of a call, such as the folder that it touches, may come without the call's own kind.
  const reported = new Map<string, ToolCallUpdate>();
  return await AcpConversation.open(host, opening, {
    login,
    streamsInput: true,
    mcpServers: [tools.server],
    async permit(call: ToolCallUpdate, turn: AcpTurn): Promise<boolean> {
      const earlier = (call.kind ?? "other") === "other" && reported.get(call.toolCallId);
      const isKnown = earlier && (earlier.kind ?? "other") !== "other";
      const refusal = await permissions.judge(call, (isKnown && read(earlier)) || read(call), turn);
      if (refusal === undefined) return true;
      // A refusal carries no reason, so the model is stopped and prompted with it.
      turn.addNote(`Your call "${call.title ?? call.name}" did not run. ${refusal} Go on with your task.`);
      turn.cancel();
      return false;
    },
    observe(update: SessionUpdate, turn: AcpTurn): SessionUpdate {
      permissions.observe(update, turn);
      if ("toolCallId" in update) reported.set(update.toolCallId, { ...reported.get(update.toolCallId), ...update });
      if (update.sessionUpdate === "usage_update" && update.cost?.currency === "USD")
        total = Number(update.cost.amount) || total;
      return update;
    },
    answered({ usage }: PromptResponse, turn: AcpTurn): void {
      if (!usage) return;
      turn.emit(usageOf(usage, total === undefined || counted === undefined ? undefined : total - counted));
      counted = total ?? counted;
    },
    async conclude(end: TurnEnd): Promise<TurnEnd> {
      reported.clear();
      await permissions.endTurn();
      return end;
    },
    release: () => resources.disposeAsync(),
  });
}

/** An ACP program named in the config. It gets a process for each agent, and must ask before it runs or writes. */
export function acpAgent(name: string): Backend {
  const login = `Log in to ${name} in its own way.`;

  async function withProcess<T>(launch: Launch, cwd: string, work: (host: AcpHost) => Promise<T>): Promise<T> {
    await using host = await AcpHost.start(name, launch.command, cwd, launch.env);
    return await work(host);
  }

  return {
    // Whether it forks, lists sessions and takes images shows only once it runs, and is refused by name then.
    lacks: ["steer"],
    confinement: "conversation",
    models: (launch, cwd) =>
      withProcess(launch, cwd, async (host) => (await AcpSession.open(host, { cwd }, { login })).models()),
    loginProblem: (launch, cwd) =>
      withProcess(launch, cwd, (host) => loginProblem(AcpSession.open(host, { cwd }, { login }))),
    sessions: (launch, cwd) => withProcess(launch, cwd, (host) => listSessions(host, cwd)),
    open: (launch, opening) =>
      open(name, login, launch, opening).catch((error) => {
        if (!(error instanceof ProcessEnded)) throw error;
        throw new Refusal(
          "backend_failed",
          `${error.message}\nIf it needs folders of its own, list them as readable or writable in the config.`,
        );
      }),
  };
}
