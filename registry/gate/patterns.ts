import { RE2JS } from "re2js";
import { messageOf, Refusal } from "../refusal.ts";
import type { Spelling } from "./commands.ts";

const LONGEST_PATTERN = 1000;
/** Matching takes time in proportion to this, and `(a{30}){30}` makes a large program of a short pattern. */
const LARGEST_PROGRAM = 2000;
const MOST_STEPS = 50_000_000;
const KEPT_PATTERNS = 2000;
const UNSUPPORTED: [string, RegExp][] = [
  ["lookahead", /\(\?[=!]/],
  ["lookbehind", /\(\?<[=!]/],
  ["a backreference", /\\[1-9k]|\(\?P=/],
];

const compiled = new Map<string, RE2JS>();

function compile(pattern: string): RE2JS {
  if (pattern.length > LONGEST_PATTERN) throw new Refusal("past_limit", `is longer than ${LONGEST_PATTERN} characters`);
  let regex: RE2JS;
  try {
    regex = RE2JS.compile(pattern, RE2JS.DOTALL);
  } catch (error) {
    const feature = UNSUPPORTED.find(([, sign]) => sign.test(pattern))?.[0];
    if (!feature) throw new Refusal("invalid_input", `is not a valid regular expression (${messageOf(error)})`);
    throw new Refusal(
      "invalid_input",
      `uses ${feature}, which cannot be matched in linear time. Spell out the forms to match`,
    );
  }
  if (regex.programSize() > LARGEST_PROGRAM)
    throw new Refusal("past_limit", "repeats too much. Use * or + for a large count");
  return regex;
}

/** Throws a `Refusal` that completes the sentence "The pattern …". */
export function regexOf(pattern: string): RE2JS {
  if (compiled.size > KEPT_PATTERNS) compiled.clear();
  return compiled.getOrInsertComputed(pattern, compile);
}

/** Whether the search is sure to be brief, whatever the patterns and the text. */
export function affordable(patterns: string[], spellings: Spelling[]): boolean {
  const program = patterns.reduce((sum, pattern) => sum + regexOf(pattern).programSize(), 0);
  return program * spellings.reduce((sum, { text }) => sum + text.length, 0) <= MOST_STEPS;
}

/** The first spelling of a command in which the pattern is found. What is too large to search counts as a match. */
export function search(pattern: string, spellings: Spelling[]): Spelling | undefined {
  if (!affordable([pattern], spellings)) return spellings[0];
  const regex = regexOf(pattern);
  return spellings.find(({ text, dataFrom }) => {
    if (!regex.test(text)) return false;
    if (dataFrom === undefined) return true;
    const match = regex.matcher(text);
    return match.find() && match.start() < dataFrom;
  });
}
