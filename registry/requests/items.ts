import { Refusal } from "../refusal.ts";
import { oneLine, shellQuote } from "../text.ts";

/** Puts a batch's items where `{item}` stands, so that each stays text: never a wildcard, a command or a home folder. */

export const ITEM = "{item}";
const LONGEST_NAME = 64;
/** Means the same to a shell inside quotes and outside them. */
const PLAIN_WORD = /^[\w./@:+=,-]+$/;
/** Where a shell reads text again, or quotes nest, no quoting of ours is sure to hold. */
const READ_AGAIN = /`|\$[('{]|<<|\beval\b|sh\s+-\w*c\b/;
const SHELL_PART = /\\.|'[^']*'|"(?:\\.|[^"\\])*"|\{item\}/gs;

export function inText(template: string, item: string): string {
  return template.replaceAll(ITEM, () => item);
}

export function inPath(template: string, item: string): string {
  return inText(template.startsWith(ITEM) && item.startsWith("~") ? `./${template}` : template, item);
}

export function inGlob(template: string, item: string): string {
  const glob = inText(template, item.replace(/[\\*?[\]!]/g, "\\$&"));
  if (template.includes(ITEM) && item.includes(",") && glob.includes("{"))
    throw new Refusal(
      "invalid_input",
      "In own, its comma would be read as a choice between braces. Give it an agent of its own.",
      "own",
    );
  return glob;
}

export function inCommand(template: string, item: string): string {
  if (!template.includes(ITEM) || PLAIN_WORD.test(item)) return inText(template, item);
  if (READ_AGAIN.test(template.replaceAll(/\$\{\w+\}/g, ""))) {
    throw new Refusal(
      "invalid_input",
      "It cannot be quoted safely in a verify that has a substitution, a heredoc, eval or sh -c. " +
        `Move that into a script, and pass it ${ITEM} as an argument.`,
      "verify",
    );
  }
  return template.replace(SHELL_PART, (part) => {
    // Inside the caller's quotes, those are closed before ours and opened again behind them.
    const quote = /^["']/.exec(part)?.[0] ?? "";
    return inText(part, `${quote}${shellQuote(item)}${quote}`);
  });
}

/** Each item with its agent's name: the batch's, then as much of the item's end as fits, then a number if need be. */
export function named(batch: string, items: string[]): { name: string; item: string }[] {
  const taken = new Set<string>();
  const repeats = new Map<string, number>();
  const prefix = batch.slice(0, LONGEST_NAME - 16);
  return items.map((item, index) => {
    const room = LONGEST_NAME - `${prefix}--${items.length}`.length;
    const slug = item.replace(/[^\w.]+/g, "-").replace(/^[.-]+|[.-]+$/g, "");
    const stem = `${prefix}-${slug.slice(-room) || index + 1}`;
    let name = stem;
    while (taken.has(name) || name === batch) {
      repeats.set(stem, (repeats.get(stem) ?? 1) + 1);
      name = `${stem}-${repeats.get(stem)}`;
    }
    taken.add(name);
    return { name, item };
  });
}

export function aboutItem(item: string, why: string): string {
  return `each: nothing was started, because of the item ${JSON.stringify(oneLine(item, 100))}. ${why}`;
}
