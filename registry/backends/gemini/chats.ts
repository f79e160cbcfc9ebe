import { randomUUID } from "node:crypto";
import { mkdir, readFile, rename, stat, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { z } from "zod";
import { lstat, namesIn, readText } from "../../files.ts";
import { Refusal } from "../../refusal.ts";
import { parseJson } from "../../text.ts";
import type { StoredSession } from "../contract.ts";
import { lines } from "../json-lines.ts";

// Gemini CLI cannot list or fork conversations over ACP, so this works on its files: one JSON record a line, in
// tmp/<project>/chats/session-<time>-<start of the id>.jsonl.

const OWNER_FILE = ".project_root";

const Line = z
  .object({
    sessionId: z.string(),
    type: z.string(),
    content: z.union([z.string().transform((text) => [{ text }]), z.array(z.object({ text: z.string().default("") }))]),
  })
  .partial()
  .catch({});

function digest(cwd: string): string {
  return Bun.SHA256.hash(cwd, "hex");
}

async function findProjectFolder(geminiFolder: string, cwd: string): Promise<string | undefined> {
  const folders = namesIn(join(geminiFolder, "tmp")).map((name) => join(geminiFolder, "tmp", name));
  const owners = await Promise.all(folders.map((folder) => readFile(join(folder, OWNER_FILE), "utf8").catch(() => "")));
  return folders.find((_, index) => owners[index]?.trim() === cwd);
}

/** Where Gemini CLI keeps a project's conversations. It knows the folder by the file that names its owner. */
export async function claimProjectFolder(geminiFolder: string, cwd: string): Promise<string> {
  const found = await findProjectFolder(geminiFolder, cwd);
  if (found) return found;
  const name = `${basename(cwd)}-${digest(cwd).slice(0, 8)}`.toLowerCase().replace(/[^a-z0-9]/g, "-");
  const folder = join(geminiFolder, "tmp", name);
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, OWNER_FILE), cwd);
  return folder;
}

/** With `session`, only the files whose names fit that conversation. */
export function chatFiles(projectFolder: string, session = ""): string[] {
  const chats = join(projectFolder, "chats");
  return namesIn(chats)
    .filter((name) => name.startsWith("session-") && name.endsWith(`${session.slice(0, 8)}.jsonl`))
    .map((name) => join(chats, name));
}

/** Brings a conversation over from a project's folder that is gone, as one that has been renamed is. */
export async function moveChatFromRenamed(geminiFolder: string, projectFolder: string, session: string): Promise<void> {
  if (chatFiles(projectFolder, session).length > 0) return;
  for (const project of namesIn(join(geminiFolder, "tmp")).map((name) => join(geminiFolder, "tmp", name))) {
    if (lstat(readText(join(project, OWNER_FILE)).trim())) continue;
    for (const file of chatFiles(project, session)) {
      await mkdir(join(projectFolder, "chats"), { recursive: true });
      await rename(file, join(projectFolder, "chats", basename(file)));
    }
  }
}

/** Stores a conversation, empty or with another's history, and gives its id. */
export async function createChat(projectFolder: string, cwd: string, history = ""): Promise<string> {
  const sessionId = randomUUID();
  const now = new Date().toISOString();
  const header = { sessionId, projectHash: digest(cwd), startTime: now, lastUpdated: now, kind: "main" };
  const name = `session-${now.slice(0, 16).replace(":", "-")}-${sessionId.slice(0, 8)}.jsonl`;
  const line = `${JSON.stringify(header)}\n`;
  await mkdir(join(projectFolder, "chats"), { recursive: true });
  // Gemini CLI takes the id from the last header, and the copied history has the old one.
  await writeFile(join(projectFolder, "chats", name), history ? `${line}${history}\n${line}` : line, { mode: 0o600 });
  return sessionId;
}

/** A conversation's records. It may have begun in any folder, as a fork into a worktree's did. */
export async function readChat(geminiFolder: string, session: string): Promise<string> {
  for (const project of namesIn(join(geminiFolder, "tmp"))) {
    for (const file of chatFiles(join(geminiFolder, "tmp", project), session)) {
      if ((await describeChat(file))?.session_id === session) return await readFile(file, "utf8");
    }
  }
  throw new Refusal("not_found", `gemini has no conversation ${session} with a message in it.`, session);
}

export async function listChats(geminiFolder: string, cwd: string): Promise<StoredSession[]> {
  const folder = await findProjectFolder(geminiFolder, cwd);
  const found: StoredSession[] = [];
  for (const file of folder ? chatFiles(folder) : []) {
    const session = await describeChat(file);
    if (session) found.push(session);
  }
  return found;
}

/** Nothing for a conversation in which nothing was said. */
async function describeChat(file: string): Promise<StoredSession | undefined> {
  let session_id: string | undefined;
  for await (const line of lines(Bun.file(file).stream())) {
    const { sessionId, type, content } = Line.parse(parseJson(line));
    session_id ??= sessionId;
    const title = content?.[0]?.text.trim();
    if (session_id === undefined || type !== "user" || !title || title.startsWith("<session_context>")) continue;
    return { session_id, title, updated: (await stat(file)).mtime.toISOString() };
  }
  return undefined;
}
