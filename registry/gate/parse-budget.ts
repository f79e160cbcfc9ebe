import { Refusal } from "../refusal.ts";

const LONGEST_COMMAND = 1_000_000;
const DEEPEST_NESTING = 16;
const MOST_SPENT = 4 * LONGEST_COMMAND;
/** Costs are in characters: what one level of substitution adds to each, and what a word or a node counts as. */
const SUBSTITUTION_COST = 0.15;
export const WORD_COST = 50;
export const NODE_COST = 100;

/** The parser's time grows with the length times the depth of substitutions, which is unknown until it is done. */
export function costOfParsing(source: string): number {
  const count = (text: string): number => text.match(/[$<>]\(/g)?.length ?? 0;
  // What looks like a quoted heredoc very likely is one, and the parser passes over those.
  const outside = source.replace(/<<-? ?["'](\w+)["'].*?(\n\1\b|$)/gs, "");
  const depth = count(outside) + count(source) / 50;
  return source.length * (1 + depth * SUBSTITUTION_COST) + (outside.match(/[;|&$`]/g)?.length ?? 0) * WORD_COST;
}

/** Bounds the work of reading one command, in characters, since nested scripts and variables multiply the text. */
export class ParseBudget {
  depth = 0;
  #spent = 0;

  constructor(command: string) {
    if (command.length <= LONGEST_COMMAND) return;
    throw new Refusal(
      "past_limit",
      `The command is longer than ${LONGEST_COMMAND} characters. Write large files with a file tool.`,
    );
  }

  spend(amount: number): void {
    this.#spent += amount;
    if (this.#spent > MOST_SPENT)
      throw new Refusal("past_limit", "The command is too involved to be checked. Split it up.");
  }

  nested(read: () => void): void {
    if (++this.depth > DEEPEST_NESTING)
      throw new Refusal("past_limit", "The command is nested too deeply to be checked.");
    read();
    this.depth--;
  }
}
