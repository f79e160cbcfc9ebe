import { z } from "zod";
import type { Reading } from "../acp/admissions.ts";
import type { Profile } from "../acp/conversation.ts";
import { BareError } from "../acp/host.ts";
import { Permissions, readByKind } from "../acp/permissions.ts";
import type { PromptResponse, ToolCall, Update } from "../acp/protocol.ts";
import { TOOL_SERVER } from "../acp/tools.ts";
import type { Turn } from "../acp/turn.ts";
import type { Opening, TurnEnd } from "../contract.ts";
import { failure } from "../failures.ts";
import { ATTEMPTS } from "./settings.ts";

export const LOGIN = "Run `gemini` once to log in, or set GEMINI_API_KEY.";
const QUOTA_RETRY = /^\[Retry (\d+)\/\d+\] QUOTA_EXCEEDED/;
const COMMAND_FOLDER = /^\[in (.*?)\](?: |$)/s;

const McpMeta = z.object({
  "gemini-cli": z.object({ mcp: z.object({ server_name: z.string(), tool_name: z.string() }) }),
});

/** A request has no tool name and no input: a command is in the title, and its folder in a line of explanation. */
function read(call: ToolCall): Reading {
  const mcp = McpMeta.safeParse(call._meta).data?.["gemini-cli"].mcp;
  if (mcp?.server_name === TOOL_SERVER) return "harmless";
  if (mcp) return { kind: "foreign", server: mcp.server_name, tool: mcp.tool_name };
  if (call.kind !== "execute") return readByKind(call);
  const cwd = COMMAND_FOLDER.exec(call.content?.[0]?.content?.text ?? "")?.[1];
  return { kind: "command", command: call.title ?? "", cwd };
}

export class GeminiProfile implements Profile {
  readonly login = LOGIN;
  readonly #permissions: Permissions;
  /** The tokens of the running prompt that were counted before Gemini CLI told input from output. */
  #counted = 0;
  #silent = true;

  constructor(
    opening: Opening,
    readonly release: () => Promise<void>,
  ) {
    this.#permissions = new Permissions("gemini", opening.gate);
  }

  async permit(call: ToolCall, turn: Turn): Promise<boolean> {
    const refusal = await this.#permissions.judge(call, read(call), turn);
    // A rejected call reads "canceled by the user", but the text of an error becomes the tool's result.
    if (refusal !== undefined) throw new BareError(refusal);
    return true;
  }

  observe(update: Update, turn: Turn): Update {
    this.#permissions.observe(update, turn);
    if (update.sessionUpdate === "usage_update") {
      // One model call's input and output together. A turn that is cut short reports nothing else.
      this.#counted += update.used;
      turn.emit({ type: "usage", input_tokens: update.used, output_tokens: 0 });
    } else if (update.sessionUpdate === "agent_thought_chunk") {
      // Some models have a number of attempts that the settings do not change.
      const notice = update.content.text ?? "";
      if (Number(QUOTA_RETRY.exec(notice)?.[1]) >= ATTEMPTS) turn.stop(failure("The model's quota is used up.", 429));
    } else if (update.sessionUpdate !== "other") {
      this.#silent = false;
    }
    const isCommand = update.sessionUpdate === "tool_call" && update.kind === "execute";
    return isCommand ? { ...update, name: "run_shell_command", rawInput: { command: update.title } } : update;
  }

  answered({ usage }: PromptResponse, turn: Turn): void {
    if (usage) {
      const output_tokens = usage.outputTokens + usage.thoughtTokens;
      turn.emit({ type: "usage", input_tokens: usage.inputTokens - this.#counted, output_tokens });
    }
    this.#counted = 0;
  }

  async conclude(end: TurnEnd): Promise<TurnEnd> {
    await this.#permissions.endTurn();
    const silent = this.#silent;
    this.#silent = true;
    this.#counted = 0;
    // Gemini CLI ends a turn as usual when the reply was blocked or malformed.
    return silent && end.outcome === "completed" ? failure("The model gave no reply, or its reply was blocked.") : end;
  }
}
