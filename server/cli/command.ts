import { Command, InvalidArgumentError, type ParseOptionsResult } from "commander";

/** No option's name holds a space, so such a word is a prompt that starts with a dash. */
const PROSE = /^[^=]*\s/;
const WITH_UNDERSCORE = /^--[\w-]*_[\w-]*/;

/** A command that also takes a tool's own spelling of an option, as in `--timeout_ms`, and prose that looks like one. */
export class LenientCommand extends Command {
  override createCommand(name?: string): Command {
    return new LenientCommand(name);
  }

  /** Only what commander could not place is looked at, so no option's value is ever changed. */
  override parseOptions(words: string[]): ParseOptionsResult {
    const parsed = super.parseOptions(words);
    const [word = "", ...rest] = parsed.unknown;
    const isProse = PROSE.test(word);
    if (this.commands.length || !(isProse || WITH_UNDERSCORE.test(word))) return parsed;
    const respelled = word.replace(WITH_UNDERSCORE, (name) => name.replaceAll("_", "-"));
    const { operands, unknown } = this.parseOptions(isProse ? rest : [respelled, ...rest]);
    return { operands: [...parsed.operands, ...(isProse ? [word] : []), ...operands], unknown };
  }
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}
