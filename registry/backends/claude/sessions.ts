import { basename, join } from "node:path";
import { z } from "zod";
import { lstat, namesIn } from "../../files.ts";
import { parseJson } from "../../text.ts";
import type { Launch, StoredSession } from "../contract.ts";
import { configFolder } from "./command-line.ts";
import { Blocks } from "./protocol.ts";
import { textOf } from "./replies.ts";

const MOST_SESSIONS = 500;
const HEAD_BYTES = 64 * 1024;
/** A longer name of a project's folder is cut here, and gets a hash. */
const LONGEST_NAME = 200;

const UserMessage = z.object({
  type: z.literal("user"),
  isMeta: z.literal(false).optional(),
  cwd: z.string(),
  message: z.object({ content: Blocks }),
});

async function firstMessage(file: string): Promise<z.infer<typeof UserMessage> | undefined> {
  const head = await Bun.file(file)
    .slice(0, HEAD_BYTES)
    .text()
    .catch(() => "");
  return head
    .split("\n")
    .values()
    .map((line) => UserMessage.safeParse(parseJson(line)).data)
    .find(Boolean);
}

/** Claude Code has no request for this. It keeps a file for each conversation, in a folder named after the project's. */
export async function listSessions({ env }: Launch, cwd: string): Promise<StoredSession[]> {
  const projects = join(configFolder(env), "projects");
  const wanted = cwd.replace(/[^a-zA-Z0-9]/g, "-").slice(0, LONGEST_NAME);
  const files = namesIn(projects)
    .filter((name) => name.slice(0, LONGEST_NAME) === wanted)
    .flatMap((folder) => namesIn(join(projects, folder)).map((name) => join(projects, folder, name)))
    .filter((file) => file.endsWith(".jsonl"))
    .map((file) => ({ file, time: lstat(file)?.mtimeMs ?? 0 }))
    .sort((a, b) => b.time - a.time);
  const sessions: StoredSession[] = [];
  for (const { file, time } of files.slice(0, MOST_SESSIONS)) {
    const first = await firstMessage(file);
    // `a-b` and `a/b` share a folder.
    if (first && first.cwd !== cwd) continue;
    const title = first && textOf(first.message.content);
    sessions.push({ session_id: basename(file, ".jsonl"), title, updated: new Date(time).toISOString() });
  }
  return sessions;
}
