import { closeSync, openSync, readSync, statSync } from "node:fs";
import type { Usage } from "@agentclientprotocol/sdk/unstable";
import { z } from "zod";
import { parseJson } from "../../text.ts";
import type { Opening } from "../contract.ts";

const count = z.number().nonnegative();
/** `input` includes `cached`. */
const StoredTokens = z.object({ input: count, cached: count, output: count, thoughts: count });
type StoredTokens = z.infer<typeof StoredTokens>;
const NO_TOKENS: StoredTokens = { input: 0, cached: 0, output: 0, thoughts: 0 };
const StoredReply = z.object({ id: z.string(), timestamp: z.coerce.date(), model: z.string(), tokens: StoredTokens });

/**
 * Counts a conversation's tokens. ACP tells input, cache reads and output apart only when a prompt ends, which is too
 * late for a budget. Gemini CLI also stores them with each reply, and with the model that `auto` chose.
 */
export class UsageMeter {
  /** The size of the last reply, in tokens. */
  lastOutput = 0;
  readonly #since = new Date();
  /** How far each of the conversation's files has been read. */
  readonly #offsets: Map<string, number>;
  /** A reply is stored again each time that it changes. */
  readonly #replies = new Set<string>();
  #counted = { ...NO_TOKENS };

  constructor(
    files: string[],
    private readonly emit: Opening["emit"],
  ) {
    this.#offsets = new Map(files.map((file) => [file, statSync(file).size]));
  }

  /** Reports the replies that were stored since the last call. */
  read(): void {
    for (const line of [...this.#offsets.keys()].flatMap((file) => this.#newLines(file))) {
      const reply = StoredReply.safeParse(parseJson(line)).data;
      if (!reply || reply.timestamp < this.#since || this.#replies.has(reply.id)) continue;
      this.#replies.add(reply.id);
      this.lastOutput = reply.tokens.output + reply.tokens.thoughts;
      this.#report(reply.tokens, reply.model);
    }
  }

  /** At a prompt's end, reports what its total holds beyond the stored replies, such as a reply that was blocked. */
  settle(total: Usage | null | undefined): void {
    this.read();
    const rest = (all: number | null | undefined, kind: keyof StoredTokens): number =>
      Math.max(0, (all ?? 0) - this.#counted[kind]);
    this.#report({
      input: rest(total?.inputTokens, "input"),
      cached: rest(total?.cachedReadTokens, "cached"),
      output: rest(total?.outputTokens, "output"),
      thoughts: rest(total?.thoughtTokens, "thoughts"),
    });
    this.#counted = { ...NO_TOKENS };
  }

  #report(tokens: StoredTokens, model?: string): void {
    for (const kind of StoredTokens.keyof().options) this.#counted[kind] += tokens[kind];
    const { input, cached, output, thoughts } = tokens;
    if (input + output + thoughts === 0) return;
    const input_tokens = Math.max(0, input - cached);
    this.emit({ type: "usage", model, input_tokens, cached_tokens: cached, output_tokens: output + thoughts });
  }

  #newLines(file: string): string[] {
    const offset = this.#offsets.get(file) ?? 0;
    const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
    if (size <= offset) return [];
    const bytes = Buffer.alloc(size - offset);
    const descriptor = openSync(file, "r");
    readSync(descriptor, bytes, { position: offset });
    closeSync(descriptor);
    const whole = bytes.lastIndexOf("\n") + 1;
    this.#offsets.set(file, offset + whole);
    return bytes.toString("utf8", 0, whole).split("\n");
  }
}
