import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { SessionUpdate } from "@agentclientprotocol/sdk/unstable";
import { Memo } from "../../memo.ts";
import { Refusal } from "../../refusal.ts";
import { AcpHost } from "../acp/host.ts";
import { AcpSession } from "../acp/session.ts";
import type { Launch } from "../contract.ts";
import { makeHome } from "./own-home.ts";

const reply = (...parts: object[]): string =>
  JSON.stringify({
    method: "generateContentStream",
    response: [{ candidates: [{ content: { role: "model", parts }, finishReason: "STOP" }] }],
  });
/** Without the policy, Gemini CLI runs these unasked. There are two in case the user's own policy denies one. */
const CALLS = [
  { functionCall: { name: "run_shell_command", args: { command: "ls" } } },
  { functionCall: { name: "list_directory", args: { dir_path: "." } } },
];
const REPLIES = [reply(...CALLS), reply({ text: "." })];
const SETTINGS = { privacy: { usageStatisticsEnabled: false }, security: { auth: { selectedType: "gemini-api-key" } } };

const proofs = new Memo<void>();

/**
 * Gemini CLI goes on in silence if it ignores a policy. So once for each program and policy, a process with canned
 * replies in place of a model must be seen to ask before a command.
 */
export function proveGate(launch: Launch, policy: string): Promise<void> {
  const program = Bun.file(launch.command[0] ?? "");
  const key = JSON.stringify([launch.command, program.lastModified, policy]);
  return proofs.get(key, () => tryPolicy(launch, policy));
}

async function tryPolicy(launch: Launch, policy: string): Promise<void> {
  await using home = await makeHome(launch, { settings: SETTINGS, policy });
  const replies = join(home.folder, "replies.jsonl");
  await writeFile(replies, REPLIES.join("\n"));
  const argv = [...home.command, `--fake-responses=${replies}`, "--model=flash", "--extensions=none"];
  await using host = await AcpHost.start("gemini", argv, home.folder, { ...home.env, GEMINI_API_KEY: "unused" });
  const { id: sessionId } = await AcpSession.open(host, { cwd: home.folder }, { login: "" });
  const statuses = new Set<unknown>();
  host.listeners.set(sessionId, {
    update(update: SessionUpdate): void {
      if ("toolCallId" in update) statuses.add(update.status);
    },
    permission: async () => undefined,
    exited(): void {},
  });
  await host.call("session/prompt", { sessionId, prompt: [{ type: "text", text: "List the folder." }] });
  if (statuses.has("pending") && !statuses.has("in_progress")) return;
  throw new Refusal(
    "no_gate",
    `${launch.command[0]} did not ask before a command, as deleg8's policy demands, so no agent may run on it. ` +
      "Check the policies in ~/.gemini/policies, or use another version of Gemini CLI.",
  );
}
