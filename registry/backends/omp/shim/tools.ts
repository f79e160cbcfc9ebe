import { resolve } from "node:path";
import type { AgentSession, Tool } from "@oh-my-pi/pi-coding-agent";
import { expandDelimitedPathEntries, parseSearchPath, resolveToCwd } from "@oh-my-pi/pi-coding-agent/tools/path-utils";
import { unwrapHashlineHeaderPath } from "@oh-my-pi/pi-coding-agent/tools/plan-mode-guard";
import { parseJson, shellQuote } from "../../../text.ts";
import { atMost } from "../../../waiting.ts";
import { movesIn } from "../../patch-headers.ts";
import type { OmpAction } from "../questions.ts";
import type { Admitted } from "./terminals.ts";

/** One tool call's way to the gate. A refusal is thrown, with the reason for the model. */
export interface GatedCall {
  cwd: string;
  skills: AgentSession["skills"];
  /** A second admission ends the first. Gives the wrapper for a command. */
  admit(action: OmpAction): Promise<string[]>;
  refuse(reason: string): Promise<never>;
  /** What omp's bash tool must be given to run this. */
  lineFor(command: Admitted): string;
}

type ToolInput = Record<string, unknown>;

/** Asks the gate about a call of one of omp's tools, and gives the input to run it with. */
type ToolRule = (input: ToolInput, call: GatedCall, tool: Tool) => Promise<ToolInput>;

interface EditPreview {
  streaming: boolean;
  files: { path: string; rename?: string; error?: string }[];
}

const SCHEME = /^@?(?:(?!file:)([a-z][\w+.-]*):\/\/|(local):)/i;
const WEB = /^(https?:\/|www\.)/i;
/** Other schemes reach other conversations, other machines or other programs. */
const READABLE_SCHEMES = new Set(["artifact", "skill", "rule", "omp"]);
const WEB_SCHEMES = new Set(["issue", "pr"]);
/** Linux takes 128 KiB for one argument or variable, and a character may take four bytes. */
const PIECE = /[\s\S]{1,30000}/gu;
const PREVIEW_MS = 60_000;

/** omp tells the model that a command can name a skill's files like this. */
function withSkillFolders(command: string, { skills }: GatedCall): string {
  const folderOf = (url: string, skill: string): string => skills.find(({ name }) => name === skill)?.baseDir ?? url;
  return command.replace(/skill:\/\/([\w.:-]+)(?=\/)/g, folderOf);
}

function schemeOf(path: string): string | undefined {
  const [, scheme, local] = SCHEME.exec(path) ?? [];
  return (scheme ?? local)?.toLowerCase();
}

async function fileToWrite(given: string, call: GatedCall): Promise<string> {
  const typed = unwrapHashlineHeaderPath(given);
  if (schemeOf(typed) || typed.includes("conflict://")) {
    await call.refuse(`Only files can be written here, and ${typed} is not one.`);
  }
  return resolve(resolveToCwd(typed, call.cwd));
}

const web: ToolRule = async (input, call) => {
  await call.admit({ kind: "web", request: JSON.stringify(input) });
  return input;
};

const bash: ToolRule = async ({ command: typed, cwd: folder, env, timeout }, call) => {
  const cwd = resolveToCwd(String(folder || "."), call.cwd);
  // Set outside the wrapper, a variable such as LD_PRELOAD would act before the sandbox does.
  const exports = Object.entries(env ?? {}).map(([name, value]) => `export ${shellQuote(`${name}=${value}`)}\n`);
  const command = exports.join("") + withSkillFolders(String(typed), call);
  const wrapper = await call.admit({ kind: "command", command, cwd });
  const pieces = (command.match(PIECE) ?? [""]).map((piece, index) => [`DELEG8_COMMAND_${index}`, piece] as const);
  const names = pieces.map(([name]) => name);
  const script = `eval "unset ${names.join(" ")}; $${names.join("$")}"`;
  return {
    command: call.lineFor({ argv: [...wrapper, "bash", "-c", script], env: Object.fromEntries(pieces) }),
    cwd,
    timeout,
  };
};

const write: ToolRule = async (input, call) => {
  const path = await fileToWrite(String(input.path), call);
  // `data.zip:member` and `app.db:table` change the file before the colon.
  const containers = [...path.matchAll(/\.\w+(?=[:?])/g)].map((match) => path.slice(0, match.index + match[0].length));
  await call.admit({ kind: "write", paths: [path, ...containers] });
  return { ...input, path };
};

/** The edit tool takes five formats and corrects paths, so only its own preview can tell which files it would change. */
const edit: ToolRule = async (input, call, tool) => {
  const preview = Promise.withResolvers<EditPreview>();
  const emit = (update: unknown): unknown => Object(update).streaming || preview.resolve(update as EditPreview);
  const stream = tool.openArgStream?.({ toolCallId: crypto.randomUUID(), toolName: tool.name, emit });
  stream?.push(JSON.stringify(input));
  stream?.end(input);
  const { files = [] } = (stream && (await atMost(PREVIEW_MS, preview.promise).finally(() => stream.cancel()))) ?? {};
  // A file with an error has no more in its preview, not even where it would move.
  const errors = files.flatMap(({ error }) => error ?? []);
  if (errors.length > 0 || files.length === 0) throw new Error(errors.join("\n") || "This edit names no change.");
  // Where an edit changes one file twice, the preview shows only the first change, and a later one may move it.
  const moves = files.flatMap(({ rename }) => rename || []);
  const asked = [input.edits ?? []].flat().filter((part) => Object(part).rename).length + movesIn(String(input.input));
  if (asked > moves.length) throw new Error("Move a file in an edit of its own, or in its first change of that file.");
  const named = [...files.map(({ path }) => path), ...moves];
  await call.admit({ kind: "write", paths: await Promise.all(named.map((path) => fileToWrite(path, call))) });
  return input;
};

const read: ToolRule = async (input, call) => {
  const given = input.path || ".";
  // A list of paths may come as JSON in a string.
  const entries = [parseJson(String(given)) ?? given].flat().map(String);
  const paths = new Set<string>();
  for (const entry of await expandDelimitedPathEntries(entries, call.cwd)) {
    const scheme = schemeOf(entry);
    if (WEB.test(entry) || WEB_SCHEMES.has(scheme ?? "")) await call.admit({ kind: "web", request: entry });
    else if (!scheme) {
      // What follows a colon is either a selector, such as a range of lines, or part of the name.
      for (const path of [entry, entry.replace(/:[^/]*$/, "")]) {
        paths.add(resolveToCwd(parseSearchPath(path).basePath, call.cwd));
      }
    } else if (!READABLE_SCHEMES.has(scheme)) await call.refuse(`${scheme}:// cannot be read here.`);
  }
  if (paths.size > 0) await call.admit({ kind: "read", paths: [...paths] });
  return input;
};

export const RULES = new Map<string, ToolRule>([
  ...["read", "grep", "glob", "ast_grep"].map((name) => [name, read] as const),
  ["bash", bash],
  ["edit", edit],
  ["write", write],
  ["web_search", web],
]);

/** Tools that only touch the conversation's own notes. */
export const HARMLESS: string[] = ["todo", "think", "checkpoint", "rewind", "context_notes", "new_context"];
