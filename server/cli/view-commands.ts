import { Argument, type Command, Option } from "commander";
import { wholeNumber } from "./command.ts";
import { print } from "./terminal.ts";
import { withExample } from "./tools.ts";

/** The commands that are for people, and are not MCP tools. Each loads its code only when it runs. */

export function addViews(program: Command): void {
  const add = (name: string, summary: string, details: string, example: string): Command =>
    withExample(program.command(name).summary(summary).description(`${summary}. ${details}`), `${name}${example}`);

  add(
    "report",
    "Say what was done, and what needs you",
    "It prints Markdown, and covers removed agents for keep_days.",
    " --since 12h",
  )
    .option("--since <time>", "As 12h, 3d, 22:00 or 2027-01-31. What needs you is shown however old it is")
    .addOption(new Option("--batch <name>", "Only this batch, with a row for each agent").conflicts("since"))
    .option("--json", "Print it as JSON")
    .action(async (options) => (await import("./report.ts")).report(options));
  add(
    "review",
    "Have one or more models review a change",
    "By default, the uncommitted changes. Exits 0 to approve, 1 if changes are requested, and 2 with no verdict.",
    " --branch fix-dates --model codex --model sonnet",
  )
    .option("--branch <name>", "Review this branch's commits")
    .option("--base <commit>", "Where the branch starts. By default where it left HEAD, or the main branch")
    .option("--agent <name>", "Review the work of this agent or batch")
    .option(
      "--model <name>",
      "A model, a backend or backend:model. May be repeated",
      (name, earlier: string[] = []) => [...earlier, name],
    )
    .option("--expert <name>", "By default code-reviewer")
    .option("--focus <text>", "What to look for")
    .option("--json", "Print the result as JSON")
    .action(async ({ json, agent, model, ...rest }) =>
      (await import("./review.ts")).review({ ...rest, agent_id: agent, models: model }, json === true),
    );
  add(
    "trust",
    "Accept the config and experts that git tracks",
    "It shows what they would run or loosen, and asks. Any change to them asks again.",
    "",
  )
    .option("--yes", "Accept them without asking")
    .action(async (options) => (await import("./trust.ts")).trust(options));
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
