import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { McpServerStdio } from "@agentclientprotocol/sdk/unstable";
import { z } from "zod";
import { userHome } from "../../config/settings-files.ts";
import { messageOf, Refusal } from "../../refusal.ts";
import type { Env } from "../../schemas/home.ts";
import { LONGEST_TIMER_MS } from "../../schemas/limits.ts";

/** Gemini CLI's own ten attempts hide a quota error for four minutes. */
export const ATTEMPTS = 3;

const Settings = z
  .looseObject({
    general: z.looseObject({ maxAttempts: z.number().optional() }),
    security: z.looseObject({ auth: z.looseObject({ selectedType: z.string().optional() }).optional() }),
    context: z.looseObject({}),
    experimental: z.looseObject({}),
    tools: z.looseObject({ shell: z.looseObject({}).optional() }),
    mcp: z.looseObject({ allowed: z.array(z.string()).optional() }),
    mcpServers: z.record(z.string(), z.looseObject({})),
    policyPaths: z.array(z.string()),
  })
  .partial();
export type Settings = z.infer<typeof Settings>;

/** The folder that Gemini CLI takes for the user's home. */
export function geminiHome(env: Env): string {
  return env.GEMINI_CLI_HOME || userHome(env);
}

export function geminiFolder(env: Env): string {
  return join(geminiHome(env), ".gemini");
}

/** One of the user's files for Gemini CLI. A fault in it is refused with its name. */
export async function readUserFile<T>(
  file: string,
  format: (text: string) => unknown,
  schema: z.ZodType<T>,
): Promise<T> {
  try {
    return schema.parse(format(await readFile(file, "utf8")));
  } catch (error) {
    throw new Refusal(
      "bad_settings",
      `Fix ${file}: ${error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error)}`,
      file,
    );
  }
}

export async function readSettings(env: Env): Promise<Settings> {
  const file = join(geminiFolder(env), "settings.json");
  return (await Bun.file(file).exists()) ? readUserFile(file, Bun.JSONC.parse, Settings) : {};
}

/** The kind of login in use. Gemini CLI loads a conversation only if its settings name one. */
export function loginType({ security }: Settings, env: Env): string {
  if (security?.auth?.selectedType) return security.auth.selectedType;
  if (env.GOOGLE_GENAI_USE_GCA === "true") return "oauth-personal";
  if (env.GOOGLE_GENAI_USE_VERTEXAI === "true") return "vertex-ai";
  return env.GOOGLE_GEMINI_BASE_URL ? "gateway" : "gemini-api-key";
}

/** The user's settings as an agent runs with them. */
export function agentSettings(user: Settings, env: Env, tools: McpServerStdio[]): Settings {
  // A trusted server's tools would run unasked.
  const theirs = Object.entries(user.mcpServers ?? {}).map(([name, server]) => [name, { ...server, trust: false }]);
  // A call may wait for a lock.
  const ours = tools.map(({ name, command, args }) => [name, { command, args, timeout: LONGEST_TIMER_MS }]);
  const allowed = user.mcp?.allowed?.length ? [...user.mcp.allowed, ...tools.map(({ name }) => name)] : undefined;
  return {
    ...user,
    general: { maxAttempts: ATTEMPTS, ...user.general },
    // The repository's settings, which may name AGENTS.md, are not read.
    context: { fileName: ["GEMINI.md", "AGENTS.md"], ...user.context },
    security: { ...user.security, auth: { ...user.security?.auth, selectedType: loginType(user, env) } },
    // In a terminal, a pager or a question would wait for a person.
    tools: { ...user.tools, shell: { ...user.tools?.shell, enableInteractiveShell: false } },
    // Otherwise a permission request shows only the start of what would be fetched.
    experimental: { ...user.experimental, directWebFetch: true },
    ide: { enabled: false },
    mcp: { ...user.mcp, allowed },
    mcpServers: Object.fromEntries([...theirs, ...ours]),
  };
}
