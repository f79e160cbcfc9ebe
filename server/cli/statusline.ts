import type { Overview } from "../../registry/schemas/page.ts";
import { oneLine } from "../../registry/text.ts";
import { atMost } from "../../registry/waiting.ts";
import { Client, ifNoDaemon } from "../client/client.ts";
import { projectFolder } from "../home.ts";
import { print } from "./terminal.ts";
import { dotted, fleetText, nowText } from "./words.ts";

/** A status bar must not wait on an open stdin or a daemon that hangs. */
const PATIENCE_MS = 2000;
const MOST_AGENTS = 50;
const ROOM = 60;

/** The folder that Claude Code was started in is the one that its deleg8 tools use. */
async function claudesFolder(): Promise<string | undefined> {
  if (process.stdin.isTTY) return undefined;
  const session = await atMost(PATIENCE_MS, Bun.stdin.json()).catch(() => undefined);
  const { workspace, cwd } = Object(session);
  return [workspace?.project_dir, workspace?.current_dir, cwd].find((folder) => typeof folder === "string");
}

function summary(view: Overview): string {
  const running = view.agents.filter(({ state }) => state === "running");
  const shown = running.find(({ stalled }) => stalled) ?? running[0];
  return dotted(fleetText(view), shown && oneLine(`${shown.agent_id}: ${nowText(shown)}`, ROOM));
}

export async function statusline(): Promise<void> {
  const client = new Client({ passive: true, folder: projectFolder(await claudesFolder()) });
  const line = client.call("overview", { most: MOST_AGENTS }).then(summary, ifNoDaemon);
  const late = Bun.sleep(PATIENCE_MS).then(() => "the daemon does not answer");
  await print(`deleg8: ${(await Promise.race([line, late])) ?? "nothing running"}`);
}
