import type { Check } from "../schemas/results.ts";
import { clip, oneLine } from "../text.ts";

const WIDTH = 72;
const LONGEST_PART = 8000;
/** GitHub refuses a longer description. */
const LONGEST_BODY = 65_536;

/** What is said of an agent's work in a commit and a pull request. Secrets have been redacted from it. */
export interface Story {
  agent: string;
  task: string;
  reply: string;
  checks: Check[];
  /** The verdict, and then each finding. */
  review?: string[];
  doubts?: string[];
}

function plain(text: string): string {
  const lines = Bun.stripANSI(text).replace(/\r\n?|[\u2028\u2029]/g, "\n");
  return clip(lines.replace(/(?![\n\t])\p{Cc}/gu, "").trim(), LONGEST_PART);
}

const wrapped = (text: string, width: number): string =>
  text.replace(new RegExp(`(?=.{${width + 1}})(.{1,${width}}) `, "g"), "$1\n");

/** In a commit's message a forge obeys words such as `[skip ci]` and `fixes #12`. */
const withoutOrders = (text: string): string =>
  text
    .replace(/\[((?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\]/gi, "($1)")
    .replace(
      /\b((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?):?\s+)(?=\S*(?:[#!]|GH-|\/issues\/)\d)/gi,
      "$1issue ",
    );

/** The task's first sentence. */
function subjectOf({ task, agent }: Story): string {
  const sentence = /\S.*?(?=(?<!\b[a-z])\.(?:\s|$)|:?$)/m.exec(plain(task).replace(/^#+ /, ""))?.[0];
  return oneLine(sentence ?? `Work of ${agent}`, WIDTH);
}

/**
 * The caller's message, or else one from the task and the reply, with any doubts. After an agent's words the last
 * paragraph is deleg8's own, so that none of their lines is read as a trailer, such as `Signed-off-by`.
 */
export function commitMessage(story: Story, given?: string): string {
  const paragraph = (text: string): string => wrapped(withoutOrders(plain(text)), WIDTH);
  const doubts = story.doubts?.length ? paragraph(`Doubts: ${story.doubts.join("\n")}`) : "";
  if (given && !doubts) return given;
  const own = given ? [given.trim()] : [subjectOf(story), paragraph(story.reply)];
  return [...own, doubts, `Agent: ${story.agent}`].filter(Boolean).join("\n\n");
}

/** In an indented block, a forge shows mentions, links, images and HTML as they are written, and acts on none. */
const section = (title: string, parts: string[] = []): string[] =>
  parts.some(Boolean) ? [`### ${title}`, wrapped(plain(parts.join("\n")), 100).replace(/^/gm, "    ")] : [];

export const startMarker = (key: string): string => `<!-- deleg8 ${key} -->`;

/** A description with this agent's part added or replaced. What people and other agents have written there stays. */
export function described(body: string, key: string, story: Story): string {
  const checks = story.checks.map(({ command, exit_code, output = "" }) =>
    exit_code === 0 ? `passed: ${command}` : `failed with exit code ${exit_code}: ${command}\n${output.slice(-1500)}`,
  );
  const [start, end] = [startMarker(key), `<!-- end of ${key} -->`];
  const earlier = new RegExp(`^${RegExp.escape(start)}.*?^${RegExp.escape(end)}`, "ms");
  const including = (...paragraphs: string[]): string => {
    const part = [start, ...paragraphs, end].join("\n\n");
    return earlier.test(body) ? body.replace(earlier, () => part) : [body.trimEnd(), part].filter(Boolean).join("\n\n");
  };
  const warnings = [`## Work of the agent \`${story.agent}\``, ...section("Doubts", story.doubts)];
  const whole = including(
    ...warnings,
    ...section("Task", [story.task]),
    ...section("Reply", [story.reply]),
    ...section("Checks", checks.length > 0 ? checks : ["None was run."]),
    ...section("Review", story.review),
  );
  return [whole, including(...warnings)].find(({ length }) => length <= LONGEST_BODY) ?? body;
}
