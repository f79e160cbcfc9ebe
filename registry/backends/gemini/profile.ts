import type { PromptResponse, SessionUpdate, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { z } from "zod";
import { type AcpTurn, textOf } from "../acp/acp-turn.ts";
import type { AcpConversation, Profile } from "../acp/conversation.ts";
import { AcpPermissions, readByKind } from "../acp/permissions.ts";
import { TOOL_SERVER } from "../acp/tools.ts";
import type { CallEffect } from "../admissions.ts";
import type { Opening, TurnEnd } from "../contract.ts";
import { CUT_SHORT, failure, TOKEN_LIMIT } from "../failures.ts";
import { BareError } from "../peer.ts";
import { chatFiles } from "./chats.ts";
import { LOGIN } from "./login.ts";
import { takeFinishReason } from "./recording.ts";
import { ATTEMPTS } from "./settings.ts";
import { UsageMeter } from "./usage.ts";

const RETRY = /^\[Retry (\d+)\/\d+\] (\w+)/;
/** The most that Google's models put in one reply, thoughts included, less the few tokens by which they stop short. */
const FULL_REPLY = 65_500;
const TOO_LARGE = "Your last call ran, but its result is too large to show. Ask for less at a time, and go on.";
const TOOL_NAME = /^(.+?)__/;

const McpMeta = z.object({
  "gemini-cli": z.object({ mcp: z.object({ server_name: z.string(), tool_name: z.string() }) }),
});

function read(call: ToolCallUpdate): CallEffect {
  const mcp = McpMeta.safeParse(call._meta).data?.["gemini-cli"].mcp;
  if (mcp?.server_name === TOOL_SERVER) return "harmless";
  if (mcp) return { kind: "foreign", server: mcp.server_name, tool: mcp.tool_name };
  // The protocol has one kind for searching files and searching the web.
  return readByKind(TOOL_NAME.exec(call.toolCallId)?.[1] === "google_web_search" ? { ...call, kind: "fetch" } : call);
}

export class GeminiProfile implements Profile {
  readonly login = LOGIN;
  readonly #permissions: AcpPermissions;
  #meter?: UsageMeter;
  /** What came last. Only a reply that the provider finished is followed by its usage. */
  #last?: "text" | "tool" | "usage";

  constructor(
    private readonly opening: Opening,
    private readonly files: { projectFolder: string; recording: string },
    readonly release: () => Promise<void>,
  ) {
    this.#permissions = new AcpPermissions("gemini", opening.gate);
  }

  async opened({ session }: AcpConversation): Promise<void> {
    this.#meter = new UsageMeter(chatFiles(this.files.projectFolder, session), this.opening.emit);
  }

  async permit(call: ToolCallUpdate, turn: AcpTurn): Promise<boolean> {
    const refusal = await this.#permissions.judge(call, read(call), turn);
    // A rejected call reads "canceled by the user", but the text of an error becomes the tool's result.
    if (refusal !== undefined) throw new BareError(refusal);
    return true;
  }

  observe(update: SessionUpdate, turn: AcpTurn): SessionUpdate | undefined {
    this.#permissions.observe(update, turn);
    switch (update.sessionUpdate) {
      case "usage_update":
        this.#meter?.read();
        this.#last = "usage";
        return update;
      case "agent_thought_chunk": {
        const [retry, attempt, why] = RETRY.exec(textOf(update.content)) ?? [];
        // Some models have a number of attempts that the settings do not change.
        if (why === "QUOTA_EXCEEDED" && Number(attempt) >= ATTEMPTS)
          turn.stop(failure("The model's quota is used up.", 429));
        if (update._meta?.retry) turn.emit({ type: "restart" });
        // A notice of a retry is not progress, and must not put off the report of a stall.
        return retry || update._meta?.retry ? undefined : update;
      }
      case "agent_message_chunk":
        this.#last = "text";
        return update;
      case "tool_call": {
        this.#last = "tool";
        this.#meter?.read();
        // Gemini CLI sends neither the tool's name nor its input. The id starts with the name, and a title is the command.
        const { toolCallId, kind, title, locations } = update;
        const rawInput = kind === "execute" ? { command: title } : { title, paths: locations?.map(({ path }) => path) };
        return { ...update, name: TOOL_NAME.exec(toolCallId)?.[1], rawInput };
      }
      default:
        return update;
    }
  }

  answered({ usage, stopReason }: PromptResponse, turn: AcpTurn): void {
    // Over ACP, Gemini CLI does not shorten a result, and gives up on one that the context window cannot hold.
    if (stopReason === "max_tokens" && this.#last === "tool" && !turn.signal.aborted) {
      this.#last = undefined;
      turn.send({ text: TOO_LARGE, images: [] });
    }
    this.#meter?.settle(usage);
  }

  async conclude(end: TurnEnd): Promise<TurnEnd> {
    await this.#permissions.endTurn();
    this.#meter?.settle(undefined);
    const full = (this.#meter?.lastOutput ?? 0) >= FULL_REPLY;
    const reason = takeFinishReason(this.files.recording) ?? (full ? "MAX_TOKENS" : "STOP");
    const unfinished = this.#last === "text" || this.#last === "tool";
    this.#last = undefined;
    // Google counts each model's quota apart, whether or not its message says so.
    if (end.outcome === "failed" && end.cause === "quota") return { ...end, modelOnly: true };
    if (end.outcome !== "completed") return end;
    // Gemini CLI ends a turn as usual when the reply was blocked, malformed or cut short.
    if (reason === "MAX_TOKENS") return failure(TOKEN_LIMIT);
    if (reason !== "STOP") return failure(`The provider ended the reply with ${reason}.`);
    return unfinished ? failure(CUT_SHORT) : end;
  }
}
