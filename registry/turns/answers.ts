import { join } from "node:path";
import { bunCommand } from "../processes/bun.ts";
import { tagged } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import { oneLine } from "../text.ts";

/** With `result_schema`, an agent ends its reply with JSON. That needs no tool, so it works on any backend. */

type ReadAnswer = { data: unknown; prose: string } | { problems: string[] };

async function problemsOf(schema: object, data: unknown, signal?: AbortSignal): Promise<string[]> {
  const child = Bun.spawn(bunCommand(join(import.meta.dir, "answer-process.ts")), {
    cwd: "/",
    env: tagged(),
    stdio: [Buffer.from(JSON.stringify({ schema, data })), "pipe", "pipe"],
    signal,
    timeout: limits.schemaTime.most,
    killSignal: "SIGKILL",
  });
  const [output, errors, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code === 0) return JSON.parse(output);
  const why = child.signalCode ? `it went ${pastLimit("schemaTime")}` : oneLine(errors, 400);
  throw new Refusal("invalid_input", `result_schema: ${why}. Correct or simplify the schema.`, "result_schema");
}

export async function checkResultSchema(schema: object): Promise<void> {
  if (JSON.stringify(schema).length > limits.schema.most)
    throw new Refusal("past_limit", `result_schema: that is ${pastLimit("schema")}. Simplify it.`, "result_schema");
  await problemsOf(schema, undefined);
}

/** The reply's last fenced block, or else all of it, and what is left around that. */
function split(reply: string): { json: string; prose: string } {
  const lines = reply.split("\n");
  const isFence = (line: string): boolean => line.trimStart().startsWith("```");
  const close = lines.findLastIndex(isFence);
  const open = lines.slice(0, Math.max(close, 0)).findLastIndex(isFence);
  if (open < 0) return { json: reply, prose: "" };
  const prose = lines.toSpliced(open, close - open + 1).join("\n");
  return { json: lines.slice(open + 1, close).join("\n"), prose: prose.trim() };
}

export async function readAnswer(reply: string, schema: object, signal: AbortSignal): Promise<ReadAnswer> {
  const { json, prose } = split(reply);
  if (json.length > limits.answer.most) return { problems: [`the answer is ${pastLimit("answer")}`] };
  let data: unknown;
  try {
    data = JSON.parse(json);
  } catch (error) {
    return { problems: [`the reply holds no valid JSON (${oneLine(messageOf(error), 200)})`] };
  }
  const problems = await problemsOf(schema, data, signal);
  return problems.length ? { problems: problems.map((problem) => oneLine(problem, 300)) } : { data, prose };
}
