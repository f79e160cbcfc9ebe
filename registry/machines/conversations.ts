import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { userHome } from "../config/settings-files.ts";
import { isWithin } from "../paths.ts";
import type { Env } from "../schemas/home.ts";

// A pod does not last, so each turn's end takes the backend's conversation out of it, for the next pod to resume.

const MOST_BYTES = 32 * 2 ** 20;

/** The backends that keep each conversation in files named after its id: the variable that moves them, and the folder. */
const FOLDERS: Record<string, [variable: string, usual: string, below: string]> = {
  codex: ["CODEX_HOME", ".codex", "sessions"],
  claude: ["CLAUDE_CONFIG_DIR", ".claude", "projects"],
  omp: ["PI_CODING_AGENT_DIR", ".omp/agent", "sessions"],
};

function folderOf(backend: string, env: Env): string | undefined {
  if (!Object.hasOwn(FOLDERS, backend)) return undefined;
  const [variable = "", usual = "", below = ""] = FOLDERS[backend] ?? [];
  return join(env[variable] || join(userHome(env), usual), below);
}

/** In base64. Nothing if the backend has no such files, or they are too large. */
export function packConversation(backend: string, session: string | undefined, env: Env): string | undefined {
  const folder = folderOf(backend, env);
  if (!session || !folder || !existsSync(folder)) return undefined;
  const files = readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((file) => file.includes(session));
  if (files.length === 0 || files.reduce((sum, file) => sum + statSync(file).size, 0) > MOST_BYTES) return undefined;
  const entries = files.map((file) => [relative(folder, file), readFileSync(file, "latin1")]);
  return Bun.gzipSync(JSON.stringify(entries), { level: 1 }).toBase64();
}

/** Leaves the files that are there already, which are at least as new. */
export function unpackConversation(backend: string, packed: string, env: Env): void {
  const folder = folderOf(backend, env) ?? "";
  for (const [path, content] of JSON.parse(Buffer.from(Bun.gunzipSync(Buffer.from(packed, "base64"))).toString())) {
    const file = join(folder, path);
    if (!folder || !isWithin(file, folder) || existsSync(file)) continue;
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, content, "latin1");
  }
}

/** Who pins the content of an agent's conversation here. */
export const conversationPin = (key: string): string => `${key}/conversation`;
