import { Argument, type Command } from "commander";
import { wholeNumber } from "./command.ts";
import { print } from "./terminal.ts";
import { withExample } from "./tools.ts";

/** The commands that are for people, and are not MCP tools. Each loads its code only when it runs. */

export function addViews(program: Command): void {
  const add = (name: string, summary: string, details: string, example: string): Command =>
    withExample(program.command(name).summary(summary).description(`${summary}. ${details}`), `${name}${example}`);

  add("ui", "Open a live page of the project's agents", "It is served on 127.0.0.1 until Ctrl-C.", " --port 8088")
    .option("--port <number>", "By default a free one", wholeNumber(0, 65_535))
    .option("--no-open", "Only print the link")
    .option("--json", "Print the link as JSON")
    .action(async (options) => (await import("./ui.ts")).ui(options));
  add(
    "watch",
    "Show a live table of the project's agents",
    "In a pipe: a line for each change, until none is busy.",
    "",
  )
    .option("--json", "Print a line of JSON for each change, until no agent is busy")
    .action(async (options) => (await import("./watch.ts")).watch(options));
  add(
    "statusline",
    "Print one line for Claude Code's status bar",
    `In its settings.json: "statusLine": {"type": "command", "command": "deleg8 statusline"}`,
    " < /dev/null",
  ).action(async () => (await import("./statusline.ts")).statusline());
  add(
    "completion",
    "Print a shell's completion script",
    `Load it in your shell's start-up file, with eval "$(deleg8 completion bash)" or deleg8 completion fish | source.`,
    " bash >> ~/.bashrc",
  )
    .addArgument(new Argument("<shell>").choices(["bash", "zsh", "fish"]))
    .action(async (shell: string) => print((await import("./completion.ts")).scripts[shell] ?? ""));
  program
    .command("complete [words...]", { hidden: true })
    .action(async (words: string[]) => print((await import("./completion.ts")).complete(program, words).join("\n")));
}
