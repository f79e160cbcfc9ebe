import type { Command } from "commander";
import { Refusal } from "../../registry/refusal.ts";
import { limits, pastLimit } from "../../registry/schemas/limits.ts";
import { shellQuote } from "../../registry/text.ts";
import type { InputOf, ToolName } from "../catalog.ts";
import { catalog, toolNames } from "../catalog.ts";
import { argumentFor, optionsFor } from "./fields.ts";

const PROMPTS = ["initial_prompt", "message"];
const BYTES_PER_CHARACTER = 3;

export function withExample(command: Command, example: string): Command {
  return command.addHelpText("after", `\nExample:\n  deleg8 ${example}`);
}

async function readStdin(): Promise<string> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of Bun.stdin.stream()) {
    size += chunk.length;
    if (size > limits.prompt.most * BYTES_PER_CHARACTER)
      throw new Refusal("past_limit", `The input is ${pastLimit("prompt")}. Name a file instead.`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}

async function inputOf(command: Command): Promise<Record<string, unknown>> {
  const positional = command.registeredArguments.map((argument) => argument.name());
  const prompt = positional.find((name) => PROMPTS.includes(name));
  if (prompt && command.args.length > positional.length) {
    const [name, ...words] = command.args;
    const quoted = shellQuote(words.join(" "));
    throw new Refusal(
      "invalid_input",
      `${prompt} must be one argument, so quote it: deleg8 ${command.name()} ${name} ${quoted}`,
      prompt,
    );
  }
  const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  const input = Object.fromEntries([
    ...positional.map((name, index) => [name, command.processedArgs[index]]),
    ...Object.entries(command.opts()).map(([name, value]) => [snakeCase(name), value]),
  ]);
  const promptIsPiped = prompt && input[prompt] === "-";
  if (Bun.deepEquals(input.each, ["-"])) {
    if (promptIsPiped)
      throw new Refusal(
        "invalid_input",
        "Stdin can hold only one of the brief and the items. Give the other as arguments.",
        "each",
      );
    input.each = (await readStdin())
      .split(/\r\n?|\n/)
      .map((line) => line.trim())
      .filter(Boolean);
  }
  if (promptIsPiped) input[prompt] = await readStdin();
  return input;
}

async function run(name: ToolName, command: Command): Promise<void> {
  const { json, follow, ...input } = await inputOf(command);
  if (follow) await (await import("./follow.ts")).follow(input as InputOf<"output">, json === true);
  else await (await import("./call-tool.ts")).callTool(name, input, json === true);
}

/** Makes each tool a subcommand. */
export function addTools(program: Command): void {
  for (const name of toolNames) {
    const { tool, description, inputSchema } = catalog[name];
    const command = program.command(name).description(description).summary(tool.summary);
    for (const [field, schema] of Object.entries(inputSchema.properties)) {
      if (!tool.positional.includes(field)) {
        const hint =
          field === "each" ? { description: `${schema.description}. Give - to read one a line from stdin` } : {};
        for (const option of optionsFor(field, { ...schema, ...hint })) command.addOption(option);
        continue;
      }
      const isPrompt = PROMPTS.includes(field);
      const hint = isPrompt ? { description: `${schema.description}. Give - to read it from stdin` } : {};
      command.addArgument(argumentFor(field, { ...schema, ...hint }, inputSchema.required?.includes(field) ?? false));
      // An unquoted prompt gets a better error than commander's.
      if (isPrompt) command.allowExcessArguments();
    }
    if (name === "output") command.option("-f, --follow", "Stream the transcript until the agent has finished");
    command.option("--json", "Print the result as JSON").action(() => run(name, command));
    withExample(command, tool.example);
  }
}
