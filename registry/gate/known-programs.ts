/** What the gate knows of particular programs. One that is not named here may run any of its arguments. */

const names = (list: string): Set<string> => new Set(list.split(" "));

export const SHELLS = names("sh bash zsh dash ash ksh mksh fish csh tcsh source .");
/** These join their arguments and give them to a shell. */
export const EVALUATORS = names("eval trap watch ssh su runuser script flock parallel alias nix-shell concurrently");
/** These run the program that their arguments name. */
const WRAPPERS = names(
  "env sudo doas command builtin exec nohup setsid nice ionice stdbuf time timeout xargs busybox chronic unbuffer",
);

/** Their arguments and input are code in another language. */
export const INTERPRETER = /^(python[\d.]*|node|bun|deno|tsx|perl|ruby|php)$/;
const STARTS_PROCESSES = /system|exec|spawn|popen|process\b(?!\.(env|argv|cwd|std|exit))|command\(|\$`|\bqx\W|%x\W/i;

const PRINTERS = names("echo printf : true false test [ which type whereis man help");
const SEARCHERS = names("grep egrep fgrep rg ag ack sed awk gawk jq yq pgrep");
const FILTERS = names("cat tee head tail wc sort uniq cut tr diff cmp patch apply_patch less column nl ls base64");
const TEXT_OPTIONS = new Map([
  ["git", /^(-[a-z]*m|--message|--grep|-[SGe]|--author|--format|--pretty)$/],
  ["gh", /^(-[bt]|--body|--title|--notes|--search)$/],
  ["find", /^-i?(name|path|regex)$/],
]);
const PATTERN_OPTION = /^(-[a-zA-Z]*e|--regexp|--expression)$/;
const VALUE_OPTION = /^(-[ABCmgtTd]|--(i?glob|type(-not)?|include|exclude(-dir)?|max-.*|.*context|colou?r|sort))$/;
/** awk's `system` and pipes, and sed's `e` command. */
const RUNS_COMMANDS = /\bsystem *\(|\| *(getline|")|^\d*e /;
const GIT_ANYWHERE = /(?<![\w.-])git["', [][^\n;&|)`]*/g;
const GIT_AS_COMMAND = /(?<=(^|[\n;&|(`="']) {0,8})git [^\n;&|)`]*/g;
const LONGEST_ALIAS_CHAIN = 4;
const GIT_VALUE_OPTIONS = names("-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source");

export function programName(word: string): string {
  return word.slice(word.lastIndexOf("/") + 1);
}

/** Whether a program never runs what it reads or is given. */
export function isInert(name: string): boolean {
  return PRINTERS.has(name) || SEARCHERS.has(name) || FILTERS.has(name);
}

export function inputIsData(name: string): boolean {
  return isInert(name) || TEXT_OPTIONS.has(name);
}

function withoutPattern(args: string[]): string[] {
  const follows = (option: RegExp, at: number): boolean => option.test(args[at - 1] ?? "");
  const named = args.some((arg) => PATTERN_OPTION.test(arg));
  const first = args.findIndex((arg, at) => !arg.startsWith("-") && !follows(VALUE_OPTION, at));
  return args.filter((arg, at) => {
    const isPattern = /^--regexp=/.test(arg) || (named ? follows(PATTERN_OPTION, at) : at === first);
    return !isPattern || RUNS_COMMANDS.test(arg);
  });
}

/** The arguments that are not plainly data. */
export function withoutData(name: string, args: string[]): string[] {
  if (PRINTERS.has(name)) return [];
  if (SEARCHERS.has(name)) return withoutPattern(args);
  if (name === "git" && args[0] === "grep") return ["grep", ...withoutPattern(args.slice(1))];
  const option = TEXT_OPTIONS.get(name);
  if (!option) return args;
  const holdsText = (arg: string): boolean => /[= ]/.test(arg) && option.test(/^(--[\w-]+|-\w)/.exec(arg)?.[0] ?? "");
  return args.filter((arg, at) => !option.test(args[at - 1] ?? "") && !holdsText(arg));
}

/** git's arguments from its subcommand on, and the text that an alias among its global options gives that word. */
export function gitSubcommand(args: string[]): { rest: string[]; alias?: string } {
  let at = 0;
  while (args[at]?.startsWith("-")) at += GIT_VALUE_OPTIONS.has(args[at] ?? "") ? 2 : 1;
  const options = args.slice(0, at);
  const meaning = (word: string | undefined): string | undefined => {
    const key = `alias.${word}=`.toLowerCase();
    return options.findLast((option) => option.toLowerCase().startsWith(key))?.slice(key.length);
  };
  let alias = meaning(args[at]);
  for (let step = 0; step < LONGEST_ALIAS_CHAIN; step++) alias = meaning(alias) ?? alias;
  return { rest: args.slice(at), alias };
}

/** Where among a program's arguments another command starts, or -1. Any program may run one, as `docker exec` does. */
export function wrappedAt(name: string, args: string[]): number {
  const follows = (option: RegExp, at: number): boolean => option.test(args[at - 1] ?? "");
  if (isInert(name) || (name === "command" && /^-[vV]$/.test(args[0] ?? ""))) return -1;
  if (name === "find") return args.findIndex((_, at) => follows(/^-(exec|ok)(dir)?$/, at));
  if (WRAPPERS.has(name)) {
    const takesValue = name === "sudo" || name === "doas" ? /^-[ugCDp]$/ : /^-[uCIsadknLP]$/;
    return args.findIndex((arg, at) => !/^(-|\d|\w+=)/.test(arg) && !follows(takesValue, at));
  }
  return args.findIndex((arg) => {
    const word = /(^|\/)bin\//.test(arg) ? programName(arg) : arg;
    return word === "git" || EVALUATORS.has(word) || (SHELLS.has(word) && word !== ".");
  });
}

/** The ways in which a pattern may be written for a recursive `rm`, whose options have many spellings. */
export function recursiveRemovals(args: string[]): string[][] {
  const has = (option: RegExp): boolean => args.some((arg) => option.test(arg));
  if (!has(/^(-[a-zA-Z]*[rR]|--recursive)/)) return [];
  const options = has(/^(-[a-zA-Z]*f|--force)/) ? ["-rf", "-fr", "-r"] : ["-r"];
  return options.map((option) => ["rm", option, ...args.filter((arg) => !arg.startsWith("-"))]);
}

/**
 * The git commands that a program may find in its arguments or input. In text that speaks of starting processes that
 * is any mention of one. Other code runs none, and other text only where a shell would see a command start.
 */
export function gitCommandsIn(name: string, args: string[]): string[][] {
  const text = (isInert(name) ? args.filter((arg) => RUNS_COMMANDS.test(arg)) : args).join("\n");
  const runs = isInert(name) || STARTS_PROCESSES.test(text) || (/^(perl|ruby|php)$/.test(name) && text.includes("`"));
  if (!runs && INTERPRETER.test(name)) return [];
  const found = text.match(runs ? GIT_ANYWHERE : GIT_AS_COMMAND) ?? [];
  return found.flatMap((line) => line.split(/["'](?=git["' ])/)).map((part) => part.match(/[^\s"',[\]]+/g) ?? []);
}
