import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import manifest from "../package.json";

// Prints the test files that need nothing from `test/setup.sh`. What a file imports decides, so there is no list to
// keep: a test reaches a backend through its fixture, a browser through its driver and the sandbox through the gate, and
// names other programs to `needs`.

const tests = join(import.meta.dir, "..");
const heavyFiles = [
  join(tests, "support", "backends"),
  join(tests, "support", "programs.ts"),
  join(tests, "..", "registry", "gate", "gate.ts"),
];
const heavyPackages = Object.keys(manifest.devDependencies);
const transpiler = new Bun.Transpiler({ loader: "ts" });

function isQuick(file) {
  // The loop also visits the files that it adds.
  const reached = new Set([file]);
  for (const source of reached) {
    for (const { path } of transpiler.scanImports(readFileSync(source))) {
      if (heavyPackages.some((name) => `${path}/`.startsWith(`${name}/`))) return false;
      const imported = join(dirname(source), path);
      if (heavyFiles.some((heavy) => imported.startsWith(heavy))) return false;
      if (path.endsWith(".ts") && imported.startsWith(tests)) reached.add(imported);
    }
  }
  return true;
}

const files = [...new Bun.Glob("*/**/*.test.ts").scanSync({ cwd: tests, absolute: true })];
for (const file of files.filter((file) => !file.includes("/node_modules/") && isQuick(file)).sort())
  console.log(`./${relative(process.cwd(), file)}`);
