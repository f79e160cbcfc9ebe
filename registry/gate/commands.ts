import { type Command, forEachChild, parse, type Redirection, type SyntaxNode } from "unbash";
import { expand } from "./expansion.ts";
import {
  EVALUATORS,
  gitCommandsIn,
  gitSubcommand,
  INTERPRETER,
  inputIsData,
  isInert,
  programName,
  recursiveRemovals,
  SHELLS,
  withoutData,
  wrappedAt,
} from "./known-programs.ts";
import { costOfParsing, NODE_COST, ParseBudget, WORD_COST } from "./parse-budget.ts";

/** One way to write one of the simple commands in a script: its words, unquoted, with single spaces between. */
export interface Spelling {
  text: string;
  /** The script's own command that it comes from, as that was written. */
  written?: string;
  /** A match that starts here or later lies in data, and does not count. */
  dataFrom?: number;
}

/** What becomes of a command's output: it is shown or stored, a program may act on it, or a shell runs it. */
type OutputUse = "data" | "input" | "script";

class Reader {
  readonly spellings = new Map<string, Spelling>();
  readonly #variables = new Map([["IFS", " "]]);

  #written: string | undefined;

  constructor(private readonly budget: ParseBudget) {}

  script(source: string): void {
    this.budget.spend(costOfParsing(source));
    this.budget.nested(() => this.#visit(parse(source), "data", source));
  }

  #add(words: string[], dataFrom?: number): void {
    const text = words.join(" ");
    this.budget.spend(text.length + words.length);
    if (dataFrom === undefined || !this.spellings.has(text))
      this.spellings.set(text, { text, dataFrom, written: this.#written });
  }

  #expand(node: SyntaxNode | undefined): string[] {
    if (node?.type === "Assignment") return [node.text];
    if (node?.type !== "Word") return [];
    return expand(node, (name) => {
      const value = this.#variables.get(name);
      this.budget.spend(value?.length ?? 0);
      return value;
    });
  }

  #words(command: Command): string[] {
    this.budget.spend(command.args.length * WORD_COST);
    return [command.name, ...command.args].flatMap((word) => this.#expand(word));
  }

  /** What a part of a pipeline does with its input. */
  #useIn(node: SyntaxNode): OutputUse {
    if (node.type !== "Command") return "script";
    const words = this.#words(node).map(programName);
    const [first = "", ...args] = words;
    if (inputIsData(first) || isInert(args[wrappedAt(first, args)] ?? "")) return "data";
    return words.some((word) => SHELLS.has(word) || EVALUATORS.has(word) || word === "$SHELL") ? "script" : "input";
  }

  #visit(node: SyntaxNode, use: OutputUse, source: string): void {
    // The parser reads a substitution again for each one that holds it.
    this.budget.spend(NODE_COST + (node.type === "Script" ? node.end - node.pos : 0));
    if (node.type === "Script" && node.errors?.length) this.#unparsed(node.source ?? source.slice(node.pos, node.end));
    if (node.type === "Pipeline") {
      this.#pipeline(node.commands, use, source);
      return;
    }
    if (node.type === "Assignment") {
      const values = node.value.type === "Word" ? [node.value] : node.value.elements;
      this.#variables.set(node.name, values.flatMap((word) => this.#expand(word)).join(" "));
    }
    if (node.type === "For") {
      for (const value of node.wordlist?.flatMap((word) => this.#expand(word)).slice(0, 20) ?? []) {
        this.#variables.set(node.name.value, value);
        if (this.budget.depth < 3) this.budget.nested(() => this.#visit(node.body, use, source));
      }
    }
    if (node.type === "Redirected") this.#input(node.redirects, "input");
    if (node.type === "Command" && this.budget.depth === 1) this.#written = source.slice(node.pos, node.end);
    const inner = node.type === "Command" ? this.#command(node, use) : use;
    forEachChild(node, (child) => this.#visit(child, inner, source));
  }

  /** Shells differ, so one may run what this parser could not read. Then nothing in it counts as data. */
  #unparsed(source: string): void {
    for (const piece of source.replace(/\\\n|["'\\]/g, "").split(/[\n;&|(){}`]+/)) {
      this.budget.spend(WORD_COST);
      const words = piece.split(/\s+/).filter(Boolean);
      this.#add(words);
      this.#inner("", words);
    }
  }

  #pipeline(commands: readonly SyntaxNode[], last: OutputUse, source: string): void {
    let use = last;
    for (const command of commands.toReversed()) {
      this.#visit(command, use, source);
      const own = this.#useIn(command);
      if (use !== "script" && own !== "data") use = own;
    }
    // `echo stash | xargs git` puts one command together from two.
    const [from = [], to = []] = commands.slice(-2).map((node) => (node.type === "Command" ? this.#words(node) : []));
    if (from[0] === "echo" && to[0] === "xargs") this.#program([...to, ...from.slice(1)]);
  }

  /** `reader` is the program that gets the text, if that is known. */
  #feed(text: string, use: OutputUse, reader = ""): void {
    if (use === "script") this.script(text);
    if (use !== "input") return;
    // A line of code is no command, so a pattern with `^` must not match it.
    const lead = INTERPRETER.test(reader) ? [reader] : [];
    for (const line of text.split("\n")) this.#add([...lead, line]);
    this.#mentions(reader, [text]);
  }

  #mentions(reader: string, texts: string[]): void {
    for (const words of gitCommandsIn(reader, texts)) {
      this.budget.spend(WORD_COST);
      this.#add(["git", ...gitSubcommand(words.slice(1)).rest]);
    }
  }

  #input(redirects: readonly Redirection[], use: OutputUse, reader?: string): void {
    for (const redirect of redirects) {
      if (redirect.type === "HereDoc") this.#feed(redirect.body.text, use, reader);
      if (redirect.type === "HereString") this.#feed(this.#expand(redirect.target).join(" "), use, reader);
    }
  }

  /** Gives what becomes of the output of the substitutions in the command. */
  #command(command: Command, use: OutputUse): OutputUse {
    const words = this.#words(command);
    const assignments = command.prefix.flatMap((node) => (node.type === "Assignment" ? [node.text] : []));
    const targets = command.redirects.flatMap((redirect) =>
      redirect.type === "Redirect" ? [redirect.operator, ...this.#expand(redirect.target)] : [],
    );
    this.#program(words, targets);
    if (assignments.length > 0 && words.length > 0) this.#add([...assignments, ...words], assignments.join().length);

    const name = programName(words[0] ?? "");
    if (name === "echo" || name === "printf") {
      const printed = words.slice(1).filter((word, at) => at > 0 || !/^-|%s/.test(word));
      for (const text of new Set([printed.join(" "), ...printed])) this.#feed(text.replaceAll("\\n", "\n"), use);
    }
    const own = words.length > 0 ? this.#useIn(command) : "data";
    const inner = own === "data" ? use : own;
    this.#input(command.redirects, inner, name);
    return inner;
  }

  #program([path, ...given]: string[], targets: string[] = []): void {
    if (path === undefined) return;
    const name = programName(path);
    if (/^git-[a-z]/.test(name)) this.#program(["git", name.slice(4), ...given]);
    const { rest: args, alias } = name === "git" ? gitSubcommand(given) : { rest: given };
    if (alias !== undefined)
      this.script(`${alias.replace(/^!|^/, (bang) => (bang ? "" : "git "))} ${args.slice(1).join(" ")}`);

    const code = this.#inner(name, this.#scripts(name, withoutData(name, args)));
    this.#add([name, ...code]);
    if (name !== "git") this.#mentions(name, code);
    if (name === "rm") for (const words of recursiveRemovals(code)) this.#add(words);
    if (targets.length > 0) this.#add([name, ...code, ...targets]);
    if (path !== name) this.#add([path, ...code]);
    if (code.length === given.length) return;
    // A match may run on into what was taken out, as `echo ready` and `find .* -exec rm` do.
    const firstOut = given.findIndex((arg, at) => arg !== code[at]);
    const dataFrom = [name, ...given.slice(0, firstOut)].join(" ").length;
    this.#add([name, ...given, ...targets], dataFrom);
  }

  /** Reads the arguments that a program gives to a shell, and gives back the others. */
  #scripts(name: string, args: string[]): string[] {
    if (SHELLS.has(name) && args.some((arg) => /^-[a-zA-Z]+$/.test(arg) && arg.includes("c"))) {
      const at = args.findIndex((arg, index) => !/^[-+]/.test(arg) && !/^[-+][a-z]*[oO]$/.test(args[index - 1] ?? ""));
      const parameters = args.slice(at + 1);
      for (const [index, value] of parameters.entries()) this.#variables.set(String(index), value);
      for (const all of "@*") this.#variables.set(all, parameters.slice(1).join(" "));
      this.script(args[at] ?? "");
      return args.filter((_, index) => index !== at);
    }
    if (name === "eval") {
      this.script(args.join(" "));
      return [];
    }
    if (EVALUATORS.has(name) || name === "git" || (name === "env" && /^(-S|--split-string)/.test(args[0] ?? ""))) {
      for (const arg of args) if (/\s/.test(arg)) this.script(arg.replace(/^(-S|[\w-]+=)/, ""));
    }
    return args;
  }

  /** Reads the commands that a program's arguments name, and gives back the other arguments. */
  #inner(name: string, args: string[]): string[] {
    const at = wrappedAt(name, args);
    if (at < 0) return args;
    const end = name === "find" ? args.findIndex((arg, index) => index > at && (arg === ";" || arg === "+")) : -1;
    let after: string[] = [];
    this.budget.nested(() => {
      const words = args.slice(at, end < 0 ? undefined : end);
      this.#program(words);
      // xargs adds arguments, which a pattern such as `^rm ` expects.
      if (name === "xargs") this.#program([...words, "…"]);
      if (end >= 0) after = this.#inner(name, args.slice(end));
    });
    return [...args.slice(0, at), ...after];
  }
}

export function readCommand(script: string): Spelling[] {
  const reader = new Reader(new ParseBudget(script));
  reader.script(script);
  return [...reader.spellings.values()];
}
