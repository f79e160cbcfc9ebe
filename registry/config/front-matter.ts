import matter from "gray-matter";
import { messageOf, Refusal } from "../refusal.ts";

interface Document {
  /** With lower-case keys, and without keys that were left empty. */
  settings: Record<string, unknown>;
  body: string;
}

function split(text: string, file: string): { data: unknown; content: string } {
  // gray-matter would evaluate a `---js` header as code.
  if (/^---(?!-)(?!(ya?ml)?[ \t]*(\n|$))/i.test(text)) {
    throw new Refusal(
      "bad_settings",
      `${file}: the front matter must be YAML. Start it with a line that holds only ---.`,
      file,
    );
  }
  if (/^---(?!-)/.test(text) && !text.includes("\n---")) {
    throw new Refusal(
      "bad_settings",
      `${file}: the front matter never ends. Close it with a line that holds only ---.`,
      file,
    );
  }
  try {
    // The options turn off a cache that would remember bad YAML as empty.
    return matter(text, {});
  } catch (error) {
    const problem = messageOf(error).split("\n")[0]?.replace(/:$/, "");
    throw new Refusal(
      "bad_settings",
      `${file} is not valid YAML: ${problem}. Put globs and patterns, such as "**/*.ts", in quotes.`,
      file,
    );
  }
}

export function parseDocument(text: string, file: string): Document {
  const { data, content } = split(text, file);
  if (typeof data !== "object" || Array.isArray(data)) {
    throw new Refusal("bad_settings", `${file}: the front matter must be lines of the form \`key: value\`.`, file);
  }
  const settings = new Map<string, unknown>();
  for (const [key, value] of Object.entries(data ?? {})) {
    if (settings.has(key.toLowerCase()))
      throw new Refusal("bad_settings", `${file} sets ${key.toLowerCase()} twice. Remove one.`, file);
    if (value !== null) settings.set(key.toLowerCase(), value);
  }
  return { settings: Object.fromEntries(settings), body: content.trim() };
}
