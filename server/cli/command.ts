import { Command, InvalidArgumentError, type ParseOptionsResult } from "commander";

/** No option's name holds a space, so such a word is a prompt that starts with a dash. */
const PROSE = /^[^=]*\s/;
const WITH_UNDERSCORE = /^--[\w-]*_[\w-]*/;

/** A command that also takes the tools' own spellings, as `--timeout_ms` and `--remove false`, and prose with a dash. */
export class LenientCommand extends Command {
  override createCommand(name?: string): Command {
    return new LenientCommand(name);
  }

  override parseOptions(words: string[]): ParseOptionsResult {
    const parsed = super.parseOptions(this.#withSwitches(words));
    // Only what commander could not place is respelled, so that no value is.
    const [word = "", ...rest] = parsed.unknown;
    const isProse = PROSE.test(word);
    if (this.commands.length || !(isProse || WITH_UNDERSCORE.test(word))) return parsed;
    const respelled = word.replace(WITH_UNDERSCORE, (name) => name.replaceAll("_", "-"));
    const { operands, unknown } = this.parseOptions(isProse ? rest : [respelled, ...rest]);
    return { operands: [...parsed.operands, ...(isProse ? [word] : []), ...operands], unknown };
  }

  /** Otherwise the word after a switch would be taken for the prompt. */
  #withSwitches([word, ...rest]: string[]): string[] {
    if (word === undefined || word === "--") return word ? [word, ...rest] : [];
    const [flag, value = rest[0]] = word.split("=");
    const isSwitch = this.options.some(({ long, required }) => long === flag && !required);
    if (!isSwitch || (value !== "true" && value !== "false")) return [word, ...this.#withSwitches(rest)];
    const spelled = `--${value === "true" ? "" : "no-"}${flag?.slice(2)}`;
    return [spelled, ...this.#withSwitches(flag === word ? rest.slice(1) : rest)];
  }
}

export function wholeNumber(least: number, most: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}
