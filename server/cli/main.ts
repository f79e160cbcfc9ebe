import { Command } from "commander";
import { messageOf } from "../../registry/refusal.ts";
import { release } from "../release.ts";
import { addDaemon } from "./daemon.ts";
import { print, remark } from "./terminal.ts";
import { addTools, withExample } from "./tools.ts";

export function newProgram(): Command {
  const program = new Command("deleg8")
    .description("Supervise named, persistent coding agents. Exits 1 if a call is refused or a turn does not complete.")
    .version(release.version)
    .showHelpAfterError("Add --help to see the options.");
  addTools(program);
  addDaemon(program);
  // With no more arguments, the entry point starts the server without loading the command line's code.
  withExample(program.command("mcp").description("Serve the tools over MCP, on stdin and stdout"), "mcp");
  return withExample(program, `spawn parser "Fix the failing date tests"`);
}

export async function runCli(): Promise<never> {
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => process.exit());
  try {
    await newProgram().parseAsync();
  } catch (error) {
    if (process.argv.includes("--json")) await print(JSON.stringify({ error: messageOf(error) }));
    await remark(messageOf(error));
    process.exitCode = 1;
  }
  process.exit();
}
