import { type Command, CommanderError } from "commander";
import { messageOf, problemOf, Refusal } from "../../registry/refusal.ts";
import { release } from "../release.ts";
import { LenientCommand } from "./command.ts";
import { addDaemon } from "./daemon.ts";
import { addDoctor } from "./doctor.ts";
import { print, remark } from "./terminal.ts";
import { addTools, withExample } from "./tools.ts";
import { addUninstall } from "./uninstall.ts";
import { addViews } from "./view-commands.ts";

export function newProgram(): Command {
  const program = new LenientCommand("deleg8")
    .description("Supervise named, persistent coding agents. Exits 1 if a call is refused or a turn does not complete.")
    .version(release.version)
    .enablePositionalOptions()
    // Its errors are shown as all others are.
    .configureOutput({ outputError: () => {} })
    .exitOverride();
  addTools(program);
  addViews(program);
  addDaemon(program);
  addDoctor(program);
  addUninstall(program);
  // With no more arguments, the entry point starts the server without loading the command line's code.
  withExample(program.command("mcp").description("Serve the tools over MCP, on stdin and stdout"), "mcp");
  return withExample(program, `spawn parser "Fix the failing date tests"`);
}

async function fail(error: unknown): Promise<void> {
  const isUsage = error instanceof CommanderError;
  process.exitCode ||= isUsage ? error.exitCode : 1;
  if (isUsage && /help|version/.test(error.code)) return;
  const message = isUsage ? `${error.message.replace(/^error: /, "")}\nAdd --help to see the usage.` : messageOf(error);
  const { cause: _, ...problem } = problemOf(isUsage ? new Refusal("invalid_input", message) : error);
  if (process.argv.includes("--json")) await print(JSON.stringify({ error: message, ...problem }));
  await remark(message);
}

export async function runCli(): Promise<never> {
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => process.exit());
  await newProgram().parseAsync().catch(fail);
  process.exit();
}
