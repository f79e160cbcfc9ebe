import { inBackground } from "../../background.ts";
import { Memo } from "../../memo.ts";
import { messageOf } from "../../refusal.ts";
import type { Backend, Launch, Model } from "../contract.ts";
import { Peer } from "../peer.ts";
import { startClaude } from "./command-line.ts";
import { ClaudeConversation } from "./conversation.ts";
import { control, Initialized } from "./protocol.ts";
import { listSessions } from "./sessions.ts";

const ANSWER_MS = 60_000;
/** The list costs a start of Claude Code, and a batch of spawns asks for it many times. */
const LIST_KEPT_MS = 10 * 60_000;

const lists = new Memo<Model[]>(LIST_KEPT_MS);

/** What Claude Code says of itself and its user. */
function describeClaude(launch: Launch): Promise<Initialized> {
  // The flag saves starting the user's MCP servers, but Claude Code exits at it where a company manages those.
  return initializeOnce(launch, ["--strict-mcp-config"]).catch((error) =>
    messageOf(error).includes("--strict-mcp-config") ? initializeOnce(launch, []) : Promise.reject(error),
  );
}

async function initializeOnce(launch: Launch, flags: string[]): Promise<Initialized> {
  const child = startClaude(launch, "/", [...flags, "--no-session-persistence"]);
  using _overdue = setTimeout(child.end, ANSWER_MS);
  const peer = new Peer("claude", child, {}, control);
  return await peer.ask("initialize", {}, Initialized.parse).finally(() => inBackground(child.end()));
}

/** Under their full names, which loose ones such as `opus` and `sonnet 5.6` are matched against. */
async function listModels(launch: Launch): Promise<Model[]> {
  const models = (await describeClaude(launch)).models.map(({ value, resolvedModel, supportedEffortLevels }) => ({
    id: resolvedModel ?? value,
    efforts: supportedEffortLevels,
    priced: true,
  }));
  return [...new Map(models.map((model) => [model.id, model])).values()];
}

export const claude: Backend = {
  lacks: [],
  confinement: "command",
  models: (launch) => lists.get(launch.key, () => listModels(launch)),

  async loginProblem(launch: Launch): Promise<string | undefined> {
    const { tokenSource, apiKeySource = "none", apiProvider } = (await describeClaude(launch)).account;
    const missing = apiProvider === "firstParty" && tokenSource === "none" && apiKeySource === "none";
    return missing ? "Claude Code is not logged in. Run `claude auth login`." : undefined;
  },

  sessions: listSessions,
  open: ClaudeConversation.open,
};
