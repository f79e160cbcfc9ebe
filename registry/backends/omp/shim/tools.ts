import { resolve } from "node:path";
import type { ToolInput } from "@oh-my-pi/pi-coding-agent";
import { expandDelimitedPathEntries, parseSearchPath, resolveToCwd } from "@oh-my-pi/pi-coding-agent/tools/path-utils";
import { unwrapHashlineHeaderPath } from "@oh-my-pi/pi-coding-agent/tools/plan-mode-guard";
import { parseJson, shellQuote } from "../../../text.ts";
import type { Call } from "./call.ts";

/** Asks the gate about one of omp's tools, and gives the input to run it with. */
type Rule = (input: ToolInput, call: Call) => Promise<ToolInput>;

const SCHEME = /^(?!file:)([a-z][\w+.-]*):\/\/|^(local):/i;
const WEB = /^(https?:\/|www\.)/i;
/** Other schemes reach other conversations, other machines or other programs. */
const READABLE_SCHEMES = new Set(["artifact", "skill", "rule", "omp", "issue", "pr"]);
/** Linux takes 128 KiB for one argument or variable, and a character may take four bytes. */
const PIECE = /[\s\S]{1,30000}/gu;

/** omp rewrites its own URLs in a command line without regard to quoting, so none is left in one piece. */
function quote(word: string): string {
  return shellQuote(word).replaceAll(":/", ":''/");
}

/** omp tells the model that a command can name a skill's files like this. */
function withSkillFolders(command: string, { session }: Call): string {
  const folderOf = (url: string, skill: string): string =>
    session.skills.find(({ name }) => name === skill)?.baseDir ?? url;
  return command.replace(/skill:\/\/([\w.:-]+)(?=\/)/g, folderOf);
}

/** A list of paths may come as JSON in a string. */
function pathsOf(given: unknown): string[] {
  return [parseJson(String(given)) ?? given].flat().map(String);
}

function schemeOf(path: string): string | undefined {
  const [, scheme, local] = SCHEME.exec(path) ?? [];
  return (scheme ?? local)?.toLowerCase();
}

const bash: Rule = async ({ command: typed, cwd: folder, env, timeout }, call) => {
  const cwd = resolveToCwd(String(folder || "."), call.cwd);
  // Set outside the wrapper, a variable such as LD_PRELOAD would act before the sandbox does.
  const exports = Object.entries(env ?? {}).map(([name, value]) => `export ${quote(`${name}=${value}`)}\n`);
  const command = exports.join("") + withSkillFolders(String(typed), call);
  const wrapper = await call.admit({ kind: "command", command, cwd });
  const pieces = (command.match(PIECE) ?? [""]).map((piece, index) => [`DELEG8_COMMAND_${index}`, piece] as const);
  const names = pieces.map(([name]) => name);
  const script = `eval "unset ${names.join(" ")}; $${names.join("$")}"`;
  const variables = pieces.map(([name, piece]) => `${name}=${quote(piece)}`);
  return { command: [...variables, ...[...wrapper, "bash", "-c", script].map(quote)].join(" "), cwd, timeout };
};

const write: Rule = async (input, call) => {
  const typed = unwrapHashlineHeaderPath(String(input.path));
  if (schemeOf(typed) || typed.includes("conflict://")) {
    return call.refuse(`Only files can be written here, and ${typed} is not one.`);
  }
  const path = resolve(resolveToCwd(typed, call.cwd));
  // `data.zip:member` and `app.db:table` change the file before the colon.
  const containers = [...path.matchAll(/\.\w+(?=[:?])/g)].map((match) => path.slice(0, match.index + match[0].length));
  await call.admit({ kind: "write", paths: [path, ...containers] });
  return { ...input, path };
};

const read: Rule = async (input, call) => {
  const entries = pathsOf(input.path || ".");
  const paths = new Set<string>();
  for (const entry of await expandDelimitedPathEntries(entries, call.cwd)) {
    if (WEB.test(entry)) continue;
    const scheme = schemeOf(entry);
    if (scheme && READABLE_SCHEMES.has(scheme)) continue;
    if (scheme) return call.refuse(`${scheme}:// cannot be read here.`);
    // What follows a colon is either a selector, such as a range of lines, or part of the name.
    for (const path of [entry, entry.replace(/:[^/]*$/, "")])
      paths.add(resolveToCwd(parseSearchPath(path).basePath, call.cwd));
  }
  if (paths.size > 0) await call.admit({ kind: "read", paths: [...paths] });
  return input;
};

export const rules = new Map<string, Rule>([
  ["bash", bash],
  ["write", write],
  // It is judged by what it is about to write.
  ["edit", async (input) => input],
  ...["read", "grep", "glob", "ast_grep"].map((name) => [name, read] as const),
]);
