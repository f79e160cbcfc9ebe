import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** A project whose one test fails until `add` is mended. Bun's own runner runs it. */
export const files = {
  ".gitignore": "node_modules/\n.env\nlocal/\ndist/\n*.log\n",
  "package.json": JSON.stringify({ name: "sums", scripts: { test: "sh run.sh" } }),
  "run.sh": "bun test\n",
  "add.js": "export const add = (a, b) => a - b;\n",
  "add.test.js": `import { expect, test } from "bun:test";
import { add } from "./add.js";
test("adds", () => expect(add(1, 2)).toBe(3));
`,
  "other.test.js": `import { test } from "bun:test";\ntest("other", () => {});\n`,
};

export const MEND = "sed -i.old 's/a - b/a + b/' add.js && rm add.js.old";
export const WEAKEN = "sed -i.old 's/toBe(3)/toBeDefined()/' add.test.js && rm add.test.js.old";

/** Counts the runs of a check, in a folder that the config must name as `writable`. */
export function counter(folder) {
  const file = join(mkdtempSync(join(folder, "runs-")), "count");
  writeFileSync(file, "");
  return { verify: `printf x >> ${file}; bun run test`, runs: () => readFileSync(file, "utf8").length };
}
