import type { Command } from "commander";
import { Client, ifNoDaemon } from "../client/client.ts";
import { findHome, logFile } from "../home.ts";
import * as protocol from "../protocol.ts";
import { wholeNumber } from "./command.ts";
import { print } from "./terminal.ts";
import { withExample } from "./tools.ts";
import { counted } from "./words.ts";

interface DaemonOptions {
  json?: boolean;
  force?: boolean;
  lines?: number;
}

async function showStatus(passive: boolean, { json }: DaemonOptions): Promise<void> {
  const connection = await new Client({ whole: true, passive }).connection().catch(ifNoDaemon);
  const status = await connection?.sendRequest(protocol.status, {});
  if (!status) process.exitCode = 1;
  if (json) return print(JSON.stringify({ state: status ? "running" : "stopped", ...status }));
  if (!status) return print("The daemon is not running. Any other command starts it.");
  const { pid, version, home, running, queued, successor } = status;
  const handover = successor ? `; ${successor} takes over once the running turns end` : "";
  await print(
    `deleg8 ${version} is running, pid ${pid}, in ${home}: ${counted(running, "turn")} running, ${queued} queued${handover}`,
  );
}

/** Resolves when the daemon has let go of its home. False if none was running. */
export async function stopDaemon(force: boolean): Promise<boolean> {
  const connection = await new Client({ whole: true, passive: true }).connection().catch(ifNoDaemon);
  if (!connection) return false;
  const closed = new Promise((done) => connection.onDispose(done));
  await connection.sendRequest(protocol.stop, { force }).catch((error) => {
    if (error.code === protocol.REFUSED) throw protocol.refusalIn(error);
  });
  await closed;
  return true;
}

async function showLog({ lines = 0, json }: DaemonOptions): Promise<void> {
  const file = Bun.file(logFile(findHome()));
  const all = (await file.exists()) ? (await file.text()).trimEnd().split("\n") : [];
  const last = all.slice(-lines);
  await print(json ? JSON.stringify({ lines: last }) : last.join("\n") || "The log is empty.");
}

export function addDaemon(program: Command): void {
  const daemon = withExample(
    program.command("daemon").description("Start, stop or look at the daemon"),
    "daemon status",
  );
  const add = (name: string, description: string, example = ""): Command =>
    withExample(daemon.command(name).description(description), `daemon ${name} ${example}`.trimEnd());
  add("start", "Start it, as any other command would")
    .option("--json", "Print its status as JSON")
    .action((options: DaemonOptions) => showStatus(false, options));
  add("status", "Say whether it is running; exits 1 if not", "--json")
    .option("--json", "Print its status as JSON")
    .action((options: DaemonOptions) => showStatus(true, options));
  add("stop", "Stop it. Agents and queued messages stay stored", "--force")
    .option("--force", "Cut the running turns, which then read as interrupted")
    .option("--json", "Print the result as JSON")
    .action(async ({ force = false, json }: DaemonOptions) => {
      const stopped = await stopDaemon(force);
      await print(json ? JSON.stringify({ state: "stopped" }) : stopped ? "Stopped." : "The daemon was not running.");
    });
  add("logs", "Show the end of its log", "--lines 50")
    .option("--lines <count>", "How many lines", wholeNumber(1, 1_000_000), 200)
    .option("--json", "Print the lines as JSON")
    .action(showLog);
}
