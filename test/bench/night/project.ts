import { join } from "node:path";
import { shell, tool, write } from "../../support/model/server.ts";
import { writeFiles } from "../../support/scratch.ts";
import { startWorld } from "../../support/world.ts";
import { range } from "../measure.ts";

/** The repository and the tasks that every rival gets. */

const FILES_EACH = 50;

/** Half of the suite's time is work for one core, and the other half is waiting. */
const suite = (ms) => `const { readdirSync } = require("node:fs");
for (const name of readdirSync("test")) require("./test/" + name);
while (process.cpuUsage().user < ${ms * 500}) for (let n = 0; n < 1e7; n++);
setTimeout(() => {}, ${ms / 2});
`;
const list = (...names) => `module.exports = ${JSON.stringify(names)};\n`;
const testOf = (index, value) => `require("node:assert").equal(require("../src/m${index}.js").run(), ${value});\n`;

export async function project({ tasks, dependencies = 0, suiteMs = 0 }) {
  const packages = range(dependencies / FILES_EACH);
  const module = (index) =>
    `${dependencies ? `require("p${index % packages.length}");` : ""}\nconst util = require("./util.js");\n// one\n// two\nexports.run = () => 0;\n`;
  const world = await startWorld({
    backends: ["claude"],
    files: {
      ".gitignore": "node_modules/\n.claude/\n.sandcastle/\n",
      "package.json": JSON.stringify({ scripts: { test: "node suite.js" } }),
      "suite.js": suite(suiteMs),
      "src/list.js": list(),
      "src/util.js": "exports.same = (n) => n;\n",
      "test/list.test.js": 'require("../src/list.js");\n',
      ...Object.fromEntries(range(Math.max(tasks, 500)).map((index) => [`src/m${index}.js`, module(index)])),
    },
  });
  for (const index of packages) {
    const source = () => `module.exports = "${crypto.randomUUID().repeat(100)}";\n`;
    writeFiles(join(world.project, "node_modules", `p${index}`), {
      ...Object.fromEntries(range(FILES_EACH - 1).map((file) => [`lib/d${file % 5}/f${file}.js`, source()])),
      "index.js": source(),
    });
  }
  world.env.npm_config_update_notifier = "false";
  world.model.recording = false;
  return world;
}

const read = (file_path) => tool("Read", { file_path });
const edit = (file_path, old_string, new_string) => tool("Edit", { file_path, old_string, new_string });

/** Twelve steps. With `clashes`, tasks 0 and 1 change one line, and task 2 renames what task 3 starts to call. */
export function stepsOf(index, clashes) {
  const file = `src/m${index}.js`;
  const special =
    clashes &&
    [
      edit("src/list.js", "[]", '["a"]'),
      edit("src/list.js", "[]", '["b"]'),
      edit("src/util.js", "same", "identity"),
      edit(file, "=> 4", "=> util.same(4)"),
    ][index];
  return [
    tool("Grep", { pattern: `m${index}\\b`, path: "test" }),
    read(file),
    read("src/util.js"),
    read("src/list.js"),
    tool("Grep", { pattern: "exports.same", path: "src" }),
    edit(file, "=> 0", `=> ${index + 1}`),
    edit(file, "// one", "// Changed"),
    special || edit(file, "// two", "// Changed too"),
    write(`test/m${index}.test.js`, testOf(index, index + 1)),
    shell(`node --check ${file}`),
    read("package.json"),
    shell("git status --short"),
  ];
}

export const SETTLE = `echo '${list("a", "b").trim()}' > src/list.js`;
export const MEND = "sed -i s/util.same/util.identity/ src/m3.js";

/** Throws unless the checkout has every task's work, and passes its tests. */
export function requireLanded(world, tasks) {
  const missing = range(tasks).filter((index) => !world.exists(`test/m${index}.test.js`));
  if (missing.length > 0) throw new Error(`These tasks did not land: ${missing}.`);
  if (world.read("src/list.js") !== list("a", "b")) throw new Error("The conflict was not settled.");
  if (!world.read("src/util.js").includes("identity")) throw new Error("The rename did not land.");
  const tests = 'for (const name of fs.readdirSync("test")) require("./test/" + name)';
  const { exitCode, stderr } = Bun.spawnSync(["node", "-e", tests], { cwd: world.project, env: world.env });
  if (exitCode !== 0) throw new Error(`The landed work fails: ${stderr}`);
}

/** A script whose every model call takes `ms`, the closing reply too. */
export const slowScript = ({ model }, ms, steps) =>
  model.script(
    ...[...steps, "done"].map((step) => async () => {
      await Bun.sleep(ms);
      return step;
    }),
  );
