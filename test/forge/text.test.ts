import { expect, test } from "bun:test";
import * as fc from "fast-check";
import MarkdownIt from "markdown-it";
import { commitMessage, described } from "../../registry/forge/text.ts";

const story = (fields) => ({ agent: "w", task: "Fix it", reply: "", checks: [], ...fields });
const pieces = [
  "\n",
  "\r",
  "\r\n",
  "\u2028",
  " ",
  "```",
  "<img src=x>",
  "[a](b)",
  "# h",
  "> q",
  "- x",
  "$&",
  "<!-- end of k -->",
  "word ".repeat(30),
];
const outsideText = fc.array(fc.constantFrom(...pieces)).map((parts) => parts.join(""));

test("outside text stays text in a description, and a newer part replaces only the agent's own", () => {
  const property = fc.property(outsideText, outsideText, (earlier, text) => {
    const all = (each) =>
      story({
        task: each,
        reply: each,
        doubts: [each],
        review: [each],
        checks: [{ command: each, exit_code: 1, output: each }],
      });
    const body = described(`${described("Before", "k", all(earlier))}\n\nAfter`, "k", all(text));
    expect(body).toBe(`${described("Before", "k", all(text))}\n\nAfter`);
    const html = new MarkdownIt({ html: true }).render(body);
    for (const [, tag] of html.matchAll(/<(\w+)/g)) expect(["p", "h2", "h3", "pre", "code"]).toContain(tag);
  });
  fc.assert(property, { seed: 1 });
});

test("a description stays within GitHub's limit, and gives up the doubts last", () => {
  const long = story({ task: "t".repeat(2e6), reply: "r\n".repeat(1e6), doubts: ["A test was deleted"] });
  const body = ["a", "b", "c", "d"].reduce((text, key) => described(text, key, long), "");
  expect([body.length <= 65_536, body.match(/A test was deleted/g).length]).toEqual([true, 4]);
});

test.each([
  ["Fix src/a.ts, e.g. its parser. Then test.", "Fix src/a.ts, e.g. its parser"],
  ["\ufeff# Add a cache:\r\n\r\n- one", "Add a cache"],
  ["word ".repeat(40), `${"word ".repeat(14)}w…`],
  ["", "Work of w"],
])("the subject of %j is its first sentence", (task, subject) => {
  expect(commitMessage(story({ task }))).toBe(`${subject}\n\nAgent: w`);
});

test("a reply in a commit's message neither skips CI nor closes an issue", () => {
  const reply = "[CI skip] [no ci] Closes: #1, resolved me/x#2\0";
  expect(commitMessage(story({ reply }))).toBe(
    "Fix it\n\n(CI skip) (no ci) Closes: issue #1, resolved issue me/x#2\n\nAgent: w",
  );
});
