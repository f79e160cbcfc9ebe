import { join } from "node:path";
import { bunCommand } from "../processes/bun.ts";
import { tagged } from "../processes/tags.ts";
import { messageOf, Refusal } from "../refusal.ts";
import { limits, pastLimit } from "../schemas/limits.ts";
import { oneLine, parseJson } from "../text.ts";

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

interface Parts {
  json: string;
  prose: string;
}

/** The reply's last fenced block, and what is left around it. */
function lastFenced(reply: string): Parts | undefined {
  const lines = reply.split("\n");
  const isFence = (line: string): boolean => line.trimStart().startsWith("```");
  const close = lines.findLastIndex(isFence);
  const open = lines.slice(0, Math.max(close, 0)).findLastIndex(isFence);
  if (open < 0) return undefined;
  const prose = lines.toSpliced(open, close - open + 1).join("\n");
  return { json: lines.slice(open + 1, close).join("\n"), prose: prose.trim() };
}

/** The object or array that ends the reply, or else its last line, and the prose before that. */
function lastUnfenced(reply: string): Parts | undefined {
  const text = reply.trimEnd().replace(/(?<=[}\]])\.$/, "");
  const start = /[}\]]$/.test(text) ? openingBracket(text) : text.lastIndexOf("\n") + 1;
  const prose = text.slice(0, start);
  // Neither `items[0]` nor the last part of an answer that lacks a closing bracket is an answer.
  const isPart = /[^\s:]$/.test(prose) || prose.split(/[{[]/).length > prose.split(/[}\]]/).length;
  return isPart ? undefined : { json: text.slice(start), prose: prose.trim() };
}

/** Where the bracket that ends `text` was opened. It reads backwards, since quotes in prose need not come in pairs. */
function openingBracket(text: string): number {
  let depth = 0;
  let inString = false;
  for (let at = text.length - 1; at > 0; at--) {
    const character = text.charAt(at);
    // Within a string every quote is escaped, and the one that opens it never follows a backslash.
    if (character === '"') inString = !inString || text[at - 1] === "\\";
    else if (!inString && "}]".includes(character)) depth++;
    else if (!inString && "{[".includes(character) && --depth === 0) return at;
  }
  return 0;
}

/** Where no part of the reply is valid JSON, this gives the part whose fault the model should hear about. */
export function splitReply(reply: string): Parts {
  const fenced = lastFenced(reply);
  const valid = [fenced, lastUnfenced(reply)].find((parts) => parts && parseJson(parts.json) !== undefined);
  return valid ?? fenced ?? { json: reply, prose: "" };
}

export async function readAnswer(reply: string, schema: object, signal: AbortSignal): Promise<ReadAnswer> {
  const { json, prose } = splitReply(reply);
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
