import { readdirSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../support/scratch.ts";
import { catalogText } from "./catalog.ts";
import { sections } from "./manual.ts";

const SECTION = /<!-- (?!end)([a-z ]+) -->\n.*?<!-- end -->/gs;

/** Each file that is made from the schemas, whole or in part, with the text that it should have. */
export async function generated() {
  const made = Object.fromEntries(
    await Promise.all(Object.entries(sections).map(async ([name, make]) => [name, await make()])),
  );
  const pages = readdirSync(join(packageRoot, "references")).filter((name) => name.endsWith(".md"));
  const filled = pages.map(async (page) => {
    const file = join(packageRoot, "references", page);
    const text = await Bun.file(file).text();
    return [file, text.replace(SECTION, (_, name) => `<!-- ${name} -->\n${made[name]}\n<!-- end -->`)];
  });
  return [[join(packageRoot, "server", "catalog.json"), catalogText()], ...(await Promise.all(filled))];
}

if (import.meta.main) {
  for (const [file, text] of await generated()) if (text !== (await Bun.file(file).text())) await Bun.write(file, text);
}
