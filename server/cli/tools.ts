import type { Command } from "commander";
import { Refusal } from "../../registry/refusal.ts";
import { limits, pastLimit } from "../../registry/schemas/limits.ts";
import type { AgentView, Waited } from "../../registry/schemas/results.ts";
import { catalog, type Entry } from "../catalog.ts";
import { Client } from "../client/client.ts";
import type { Result } from "../protocol.ts";
import { argumentFor, optionsFor } from "./fields.ts";
import { renderers } from "./render.ts";
import { print, remark, showProgress } from "./terminal.ts";

const FROM_STDIN = ["initial_prompt", "message"];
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
      throw new Refusal(`The input is ${pastLimit("prompt")}. Name a file instead.`);
    chunks.push(chunk);
  }
  return new TextDecoder().decode(Buffer.concat(chunks));
}

async function inputOf(command: Command, positional: string[]): Promise<Record<string, unknown>> {
  const { json: _, ...options } = command.opts();
  const named = Object.entries(options).map(([name, value]) => [
    name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
    value,
  ]);
  const input = Object.fromEntries([
    ...positional.map((name, index) => [name, command.processedArgs[index]]),
    ...named,
  ]);
  for (const name of FROM_STDIN) if (input[name] === "-") input[name] = await readStdin();
  return input;
}

/** Whether a turn that the command waited for did not complete, or something could not be done. */
function fellShort(name: string, input: Record<string, unknown>, result: Result): boolean {
  const unfinished = ({ outcome }: AgentView): boolean => outcome !== undefined && outcome !== "completed";
  if (name === "wait") return (result as Waited).reason !== "finished" || (result as Waited).agents.some(unfinished);
  if (name === "stop" || name === "prune")
    return [(result.agents ?? result) as AgentView].flat().some(({ error }) => error);
  if (catalog[name]?.effect !== "starts" || !(input.initial_prompt ?? input.message)) return false;
  return unfinished(result as AgentView) || (!input.background && result.waiting !== undefined && !result.outcome);
}

async function run(name: string, command: Command, positional: string[]): Promise<void> {
  const input = await inputOf(command, positional);
  const interrupted = new AbortController();
  // The first Ctrl-C cancels the call, and a second one ends the command.
  process.once("SIGINT", () => interrupted.abort());
  const client = new Client({ whole: true });
  const result = await client
    .call(name, input, { signal: interrupted.signal, onProgress: showProgress })
    .finally(() => showProgress(""));
  if (command.opts().json) {
    await print(JSON.stringify(result));
  } else {
    const { out, about = "" } = renderers[name]?.(result as never) ?? { out: JSON.stringify(result, null, 2) };
    await print(out);
    await remark([about, ...(result.notices ?? []).map((notice) => `meanwhile: ${notice}`)].filter(Boolean).join("\n"));
  }
  if (fellShort(name, input, result)) process.exitCode = 1;
}

/** Makes each tool a subcommand. */
export function addTools(program: Command): void {
  for (const [name, { tool, description, inputSchema }] of Object.entries<Entry>(catalog)) {
    if (!tool) continue;
    const command = program
      .command(name)
      .description(description)
      .summary(description.split(/(?<=\.) |: |, /)[0] ?? "");
    for (const [field, schema] of Object.entries(inputSchema.properties)) {
      if (!tool.positional.includes(field)) {
        for (const option of optionsFor(field, schema)) command.addOption(option);
        continue;
      }
      const hint = FROM_STDIN.includes(field)
        ? { description: `${schema.description}. Give - to read it from stdin` }
        : {};
      command.addArgument(argumentFor(field, { ...schema, ...hint }, inputSchema.required?.includes(field) ?? false));
    }
    command.option("--json", "Print the result as JSON").action(() => run(name, command, tool.positional));
    withExample(command, tool.example);
  }
}
