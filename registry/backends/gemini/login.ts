import { realpath } from "node:fs/promises";
import { join } from "node:path";
import { parseEnv } from "node:util";
import { z } from "zod";
import { readText } from "../../files.ts";
import type { BackendNeeds } from "../../gate/contract.ts";
import { existing } from "../../gate/credentials.ts";
import { startProcess } from "../../processes/start.ts";
import type { Env } from "../../schemas/home.ts";
import { parseJson } from "../../text.ts";
import { atMost } from "../../waiting.ts";
import { LoggedOut } from "../acp/session.ts";
import type { Launch } from "../contract.ts";
import { geminiFolder, geminiHome, loginType, type Settings } from "./settings.ts";

export const LOGIN = "Run `gemini` once to log in, or set GEMINI_API_KEY.";
const KEYCHAIN_MS = 10_000;
/** Run by Node with Gemini CLI's own module, because macOS asks the user before any other program may read the entry. */
const READ_KEY = `require("node:module").createRequire(process.argv[1])("@github/keytar")
  .getPassword("gemini-cli-api-key", "default-api-key").then(console.log)`;
const StoredKey = z.object({ token: z.object({ accessToken: z.string() }) });

/** An MCP server's program and scripts. Its other arguments may name any of the user's folders. */
function programsOf({ command, args }: Record<string, unknown>): string[] {
  const scripts = [args].flat().filter((word) => /\.([cm]?[jt]s|py|sh|jar)$/.test(String(word)));
  return [command, ...scripts].map(String);
}

/** What Gemini CLI needs inside the sandbox to reach Google, and to start the user's MCP servers. */
export function loginNeeds(env: Env, settings: Settings): Omit<BackendNeeds, "writable" | "readOnly"> {
  const cloud = loginType(settings, env) === "vertex-ai" ? ["~/.config/gcloud", "$GOOGLE_APPLICATION_CREDENTIALS"] : [];
  const named = new Set(JSON.stringify(settings).match(/(?<=\$\{?)\w+/g));
  return {
    logins: [geminiFolder(env), join(geminiHome(env), ".env"), ...existing(cloud, env)],
    programs: [geminiFolder(env), ...Object.values(settings.mcpServers ?? {}).flatMap(programsOf)],
    hosts: ["oauth2.googleapis.com"],
    secrets: ["GEMINI_API_KEY"],
    usesVariable: (name) => /^(GEMINI|GOOGLE)_/.test(name) || named.has(name),
  };
}

/** With NO_BROWSER set, a Google login that is missing or cannot be renewed prints this and waits for a person. */
export function refuseLoginPrompt(line: string): void {
  if (line.includes("URL to authorize")) throw new LoggedOut(`gemini is not logged in to Google. ${LOGIN}`);
}

/**
 * The API key that the user typed into Gemini CLI, as a variable. Gemini CLI uses the system's keychain only after a
 * trial write, which the sandbox forbids: it is shared with the agent's commands, and they could erase the keychain.
 */
export async function keyFromKeychain({ command, env }: Launch, settings: Settings): Promise<Env> {
  const files = [geminiFolder(env), geminiHome(env)].map((folder) => parseEnv(readText(join(folder, ".env"))));
  const given = [env, ...files].some((variables) => variables.GEMINI_API_KEY);
  const node = Bun.which("node", { PATH: env.PATH });
  if (given || !node || loginType(settings, env) !== "gemini-api-key") return {};
  const reader = startProcess([node, "-e", READ_KEY, await realpath(command[0] ?? "")], "/", env);
  const entry = await atMost(KEYCHAIN_MS, new Response(reader.stdout).text()).finally(reader.end);
  const key = StoredKey.safeParse(parseJson(entry ?? "")).data?.token.accessToken;
  return key ? { GEMINI_API_KEY: key } : {};
}
