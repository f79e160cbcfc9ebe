import { z } from "zod";
import type { Profile } from "../acp/conversation.ts";
import { BareError } from "../acp/host.ts";
import { Permissions, readByKind } from "../acp/permissions.ts";
import type { PromptResponse, ToolCall, Update } from "../acp/protocol.ts";
import { TOOL_SERVER } from "../acp/tools.ts";
import type { Turn } from "../acp/turn.ts";
import type { Reading } from "../admissions.ts";
import type { Opening, TurnEnd } from "../contract.ts";
import { CUT_SHORT, failure } from "../failures.ts";
import { ATTEMPTS } from "./settings.ts";

export const LOGIN = "Run `gemini` once to log in, or set GEMINI_API_KEY.";
const RETRY = /^\[Retry \d|^_\[Stream interrupted/;
const QUOTA_RETRY = /^\[Retry (\d+)\/\d+\] QUOTA_EXCEEDED/;
const TOO_LARGE = "Your last call ran, but its result is too large to show. Ask for less at a time, and go on.";
const TOOL_NAME = /^(.+?)__/;

const McpMeta = z.object({
  "gemini-cli": z.object({ mcp: z.object({ server_name: z.string(), tool_name: z.string() }) }),
});

function read(call: ToolCall): Reading {
  const mcp = McpMeta.safeParse(call._meta).data?.["gemini-cli"].mcp;
  if (mcp?.server_name === TOOL_SERVER) return "harmless";
  if (mcp) return { kind: "foreign", server: mcp.server_name, tool: mcp.tool_name };
  return readByKind(call);
}

export class GeminiProfile implements Profile {
  readonly login = LOGIN;
  readonly #permissions: Permissions;
  /**
   * During a prompt Gemini CLI tells only each model call's input and output together, and at its end tells them apart,
   * unless it is cancelled. So a call that leads to a tool is counted as input, and the end sets that right.
   */
  #tokens = { counted: 0, held: 0 };
  #silent = true;
  /** What came last. Only a reply that the provider finished is followed by its usage. */
  #last?: "text" | "tool" | "usage";

  constructor(
    private readonly opening: Opening,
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

  observe(update: Update, turn: Turn): Update | undefined {
    this.#permissions.observe(update, turn);
    switch (update.sessionUpdate) {
      case "usage_update":
        this.#tokens.held += update.used;
        this.#last = "usage";
        return update;
      case "agent_thought_chunk": {
        // Some models have a number of attempts that the settings do not change.
        const attempt = Number(QUOTA_RETRY.exec(update.content.text ?? "")?.[1]);
        if (attempt >= ATTEMPTS) turn.stop(failure("The model's quota is used up.", 429));
        // A retry is no sign of life.
        return RETRY.test(update.content.text ?? "") ? undefined : update;
      }
      case "agent_message_chunk":
        this.#silent = false;
        this.#last = "text";
        return update;
      case "tool_call": {
        this.#silent = false;
        this.#last = "tool";
        this.#countHeld();
        // There is no name and no input, but a command is its own title.
        const { toolCallId, kind, title, locations } = update;
        const rawInput = kind === "execute" ? { command: title } : { title, paths: locations?.map(({ path }) => path) };
        return { ...update, name: TOOL_NAME.exec(toolCallId)?.[1], rawInput };
      }
      default:
        return update;
    }
  }

  answered({ usage, stopReason }: PromptResponse, turn: Turn): void {
    // Over ACP, Gemini CLI does not shorten a result, and gives up on one that the context window cannot hold.
    if (stopReason === "max_tokens" && this.#last === "tool" && !turn.signal.aborted) {
      this.#last = undefined;
      turn.send({ text: TOO_LARGE, images: [] });
    }
    if (!usage) return;
    const output_tokens = usage.outputTokens + usage.thoughtTokens;
    turn.emit({ type: "usage", input_tokens: usage.inputTokens - this.#tokens.counted, output_tokens });
    this.#tokens = { counted: 0, held: 0 };
  }

  async conclude(end: TurnEnd): Promise<TurnEnd> {
    await this.#permissions.endTurn();
    this.#countHeld();
    this.#tokens.counted = 0;
    const silent = this.#silent;
    const whole = this.#last === "usage";
    this.#silent = true;
    this.#last = undefined;
    if (end.outcome !== "completed") return end;
    // Gemini CLI ends a turn as usual when the reply was blocked, malformed or cut short.
    if (silent) return failure("The model gave no reply, or its reply was blocked.");
    return whole ? end : failure(CUT_SHORT);
  }

  #countHeld(): void {
    const { counted, held } = this.#tokens;
    if (held > 0) this.opening.emit({ type: "usage", input_tokens: held, output_tokens: 0 });
    this.#tokens = { counted: counted + held, held: 0 };
  }
}
