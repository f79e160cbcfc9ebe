import { rmSync } from "node:fs";
import { z } from "zod";
import { readText } from "../../files.ts";
import type { Env } from "../../schemas/home.ts";
import { parseJson } from "../../text.ts";
import { loginType, type Settings } from "./settings.ts";

// Over ACP, a reply that the provider cut off ends like any other. Only `--record-responses` shows the provider's reason.

const Recorded = z.object({
  method: z.literal("generateContentStream"),
  response: z.array(z.object({ candidates: z.array(z.object({ finishReason: z.string().optional() })).default([]) })),
});

/** While it records, Gemini CLI loses sight of a Google account's plan and of its administrator's settings. */
export function mayRecord(settings: Settings, env: Env): boolean {
  return ["gemini-api-key", "gateway", "vertex-ai"].includes(loginType(settings, env));
}

/** Why the last recorded reply ended, such as `STOP` or `MAX_TOKENS`. The next turn starts a new file. */
export function takeFinishReason(file: string): string | undefined {
  const lines = readText(file).split("\n");
  // Not emptied: a command can put a link here, and the write would follow it out of the sandbox.
  rmSync(file, { force: true });
  const chunks = lines.flatMap((line) => Recorded.safeParse(parseJson(line)).data?.response ?? []);
  return chunks.flatMap(({ candidates }) => candidates[0]?.finishReason ?? []).at(-1);
}
