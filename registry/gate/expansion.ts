import type { ParsedScript, Word, WordPart } from "unbash";

/** The values that a command's own text gives its variables. */
type Variables = (name: string) => string | undefined;

const NAMES_ITS_ARGUMENT = new Set(["echo", "printf", "which", "command", "type"]);
const MOST_ALTERNATIVES = 64;

/** Spells out `{a,b}`, or gives nothing if that makes too many. */
export function expandBraces(text: string): string[] | undefined {
  const done: string[] = [];
  const pending = [text];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const whole = next;
    const group = /\{([^{},]*,[^{}]*)\}/.exec(whole);
    if (!group) done.push(whole);
    for (const choice of group?.[1]?.split(",").reverse() ?? []) {
      pending.push(whole.replace(group?.[0] ?? "", () => choice));
    }
    if (done.length + pending.length > MOST_ALTERNATIVES) return undefined;
  }
  return done;
}

/** What `$(which git)` or `$(echo git)` stands for. */
function printedBy(script: ParsedScript | undefined): string | undefined {
  const command = script?.commands[0]?.command;
  if (command?.type !== "Command" || !NAMES_ITS_ARGUMENT.has(command.name?.value ?? "")) return undefined;
  const words = command.args.flatMap((arg) => (arg.type === "Word" ? [arg.value] : []));
  return words.slice(words[0]?.startsWith("-") ? 1 : 0).join(" ");
}

function partValue(part: WordPart, variables: Variables): string {
  switch (part.type) {
    case "DoubleQuoted":
    case "LocaleString":
      return part.parts.map((child) => partValue(child, variables)).join("");
    case "SimpleExpansion":
      return variables(part.text.slice(1)) ?? part.text;
    case "ParameterExpansion": {
      const fallback = part.operation?.type === "Default" ? part.operation.operand.value : part.text;
      return variables(part.parameter) ?? fallback;
    }
    case "CommandExpansion":
      return printedBy(part.script) ?? "$(…)";
    default:
      return "value" in part ? part.value : part.text;
  }
}

/** The arguments that a word becomes, as far as the text alone can tell. */
export function expand(word: Word, variables: Variables): string[] {
  if (!word.parts) return [word.value];
  const fields = [""];
  for (const part of word.parts) {
    const value = partValue(part, variables);
    const [first, ...more] = /^(Simple|Parameter|Command)Expansion$/.test(part.type) ? value.split(/\s+/) : [value];
    fields.push(`${fields.pop()}${first}`);
    for (const field of more) fields.push(field);
  }
  const braced = word.text.length < 1000 && word.parts.some(({ type }) => type === "BraceExpansion");
  return fields.filter(Boolean).flatMap((field) => (braced && expandBraces(field)) || [field]);
}
