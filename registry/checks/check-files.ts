import { basename, join, normalize, relative } from "node:path";
import type { Tree } from "../changes/tree.ts";
import { ABSENT, isFile, partsOf } from "../changes/versions.ts";
import { readText } from "../files.ts";
import { readCommand } from "../gate/commands.ts";
import { ownedBy } from "../gate/globs.ts";
import { INTERPRETER, programName, SHELLS } from "../gate/known-programs.ts";
import { type Path, toText } from "../git/byte-paths.ts";
import type { Edit } from "../schemas/edits.ts";
import { parseJson } from "../text.ts";
import { onlyListsSources, withEarlierRustTests, withEarlierSettings } from "./mixed-files.ts";
import type { AgentCheck } from "./trial.ts";
import { textOf } from "./work.ts";

// Check files define the check. These lists decide only which changes get a trial, and the trial decides the doubt.

function matcher(globs: string): (path: Path) => boolean {
  const matches = ownedBy(globs.split(/\s+/), "/top");
  return (path) => matches(`/top/${toText(path)}`);
}

/** Tests, their data and their snapshots. */
export const isTest: (path: Path) => boolean = matcher(
  `{test,tests,Tests,spec,e2e,testdata,fixtures,snapshots}/ __{tests,snapshots,fixtures}__/ *.{test,spec,test-d}.*
   *_{test,spec}.* test_*.* {test,tests}.* *{Test,Tests}.* *.{snap,golden}`,
);

/** Manifests, the settings of tools, and the hooks that tools load by name. */
const isSetting = matcher(
  `{package,composer,deno}.json {Cargo,pyproject,bunfig}.toml pom.xml build.gradle* *.csproj pnpm-workspace.yaml go.work
   {Makefile,makefile,GNUmakefile,justfile,Rakefile,CMakeLists.txt} *.mk
   *.config.{js,cjs,mjs,ts,cts,mts,json} {jest,vitest}.{setup,workspace}.* setupTests.* __mocks__/ tsconfig*.json biome.json*
   .*rc .*rc.* .*lintignore .{prettier,}ignore /pytest/ {conftest,sitecustomize,usercustomize,noxfile,pytest,unittest}.py setup.cfg
   {pytest,.pytest,tox,mypy,.mypy}.{ini,toml} {ruff,.ruff,clippy,.clippy,rustfmt,.rustfmt}.toml .flake8 pyrightconfig.json
   .cargo/ nextest.toml .golangci.* .rspec .rubocop.yml phpunit.xml* .pre-commit-config.yaml`,
);

/** Scripts that a check may reach in ways that are not followed here, as through a Makefile. */
const isCheckScript = matcher("*{test,check,lint,verify}*.sh");

/** What makes a new test file a hook, which acts on the other tests: code that runs before them all. */
const HOOK = /^func (TestMain|init)\(|^\w+(\.\w+)+ = |^(setattr\(|sys\.modules\[)/m;

const PACKAGE_RUNNER = /^(npm|pnpm|yarn|bun)$/;

/** By `npm NAME` or `make TARGET`, the commands that it runs in a folder. */
function tasksIn(folder: string): Map<string, unknown> {
  const { scripts = {} } = Object(parseJson(readText(join(folder, "package.json"))));
  const rules = readText(join(folder, "Makefile")).matchAll(/^([\w-]+):(?!=)(.*)((?:\r?\n\t.*)*)/gm);
  return new Map([
    ...Object.entries(Object(scripts)).map(([name, script]) => [`npm ${name}`, script] as const),
    ...rules.map(([, target, needs, recipe = ""]) => {
      return [`make ${target}`, `make ${needs}${recipe.replace(/^\t[@+-]*/gm, "")}`] as const;
    }),
  ]);
}

/** The files that a command runs as scripts, itself or through `tasks`, each of which is followed once. */
function scriptsIn(command: string, tasks: Map<string, unknown>): string[] {
  return readCommand(command).flatMap(({ text }) => {
    const [program = "", ...words] = text.split(" ");
    const name = programName(program);
    const operands = words.filter((word) => !word.startsWith("-") && word !== "run");
    const follow = (task: string): string[] => {
      const script = tasks.get(task);
      return tasks.delete(task) && typeof script === "string" ? scriptsIn(script, tasks) : [];
    };
    if (name === "make") return operands.flatMap((target) => follow(`make ${target}`));
    if (PACKAGE_RUNNER.test(name) && tasks.has(`npm ${operands[0]}`)) return follow(`npm ${operands[0]}`);
    if (SHELLS.has(name) || INTERPRETER.test(name)) return operands.slice(0, 1);
    return program.includes("/") ? [program] : [];
  });
}

/** How an agent's work has changed its check. */
export interface CheckChanges {
  /** Each leads from the file that a trial gets to the present one. */
  changed: Edit[];
  newTests: Edit[];
  deletedTests: Edit[];
}

async function withText(tree: Tree, edit: Edit, text: string): Promise<Edit> {
  return { ...edit, before: `${partsOf(edit.before || edit.after).mode} ${await tree.kept.put(Buffer.from(text))}` };
}

/** A new file, or one that has only gained lines, among them the very test that `verify` names. */
function isNewTest({ before }: Edit, [earlier, present]: [string, string], verify: string): boolean {
  if (before === ABSENT) return !HOOK.test(present);
  const names = verify.match(/\b[tT]est_?[A-Za-z]\w+/g) ?? [];
  return names.some((name) => present.includes(`${name}(`) && !earlier.includes(name)) && holdsLines(present, earlier);
}

function holdsLines(text: string, other: string): boolean {
  const lines = new Set(text.split("\n").map((line) => line.trim()));
  return other.split("\n").every((line) => !line.trim() || lines.has(line.trim()));
}

export async function checkChanges(edits: Edit[], { spec, workspace }: AgentCheck): Promise<CheckChanges> {
  const { tree, root, cwd } = workspace;
  const { verify = "", check_files } = spec;
  const tasks = tasksIn(cwd);
  // The command may change its folder first, so a script is known by the end of its path.
  const scripts = scriptsIn(verify, new Map(tasks)).map(
    (script) => `/${normalize(script).replace(/^(\.\.?\/|\/)+/, "")}`,
  );
  const isChosen = check_files && ownedBy(check_files, cwd);
  const isCheckFile = ({ path, before }: Edit): boolean => {
    const file = join(root, toText(path));
    if (isChosen) return isChosen(file);
    const isScript = (): boolean => isCheckScript(path) || scripts.some((script) => file.endsWith(script));
    // make does nothing for a target if a file has its name.
    return (
      isTest(path) || isSetting(path) || (before === ABSENT ? tasks.has(`make ${relative(cwd, file)}`) : isScript())
    );
  };

  const sources = {
    added: edits.filter(({ before }) => before === ABSENT).map(({ path }) => toText(path)),
    removed: edits.filter((edit) => edit.after === ABSENT && !isCheckFile(edit)).map(({ path }) => toText(path)),
  };

  const found: CheckChanges = { changed: [], newTests: [], deletedTests: [] };
  for (const edit of edits) {
    const { path, before, after } = edit;
    const texts = (): [string, string] => [textOf(tree, before), textOf(tree, after)];
    if (!isCheckFile(edit)) {
      const mixed = !isChosen && isFile(after) && path.endsWith(".rs") && withEarlierRustTests(...texts());
      if (mixed) found.changed.push(await withText(tree, edit, mixed));
    } else if (isTest(path) && !isSetting(path) && isNewTest(edit, texts(), verify)) found.newTests.push(edit);
    else if (!onlyListsSources(path, texts(), sources)) {
      const mixed = isFile(after) && withEarlierSettings(path, ...texts());
      if (!mixed) found.changed.push(edit);
      else if (mixed !== textOf(tree, after)) found.changed.push(await withText(tree, edit, mixed));
    }
  }
  // A test that has only moved keeps its name, or its content is in the other tests.
  const tests = [...found.newTests, ...found.changed].filter(({ path }) => isTest(path));
  const hasMoved = (text: string): boolean =>
    !!text && tests.some(({ after }) => holdsLines(textOf(tree, after), text));
  const arrived = new Set(found.newTests.flatMap(({ path, after }) => [basename(path), after]));
  found.deletedTests = found.changed.filter(
    ({ path, before, after }) =>
      after === ABSENT &&
      isTest(path) &&
      !arrived.has(basename(path)) &&
      !arrived.has(before) &&
      !hasMoved(textOf(tree, before)),
  );
  return found;
}
