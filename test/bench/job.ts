import { join } from "node:path";
import { shell, tool } from "../support/model/server.ts";
import { startWorld } from "../support/world.ts";
import { range } from "./measure.ts";

/** The job that the benchmark's agents do, in a repository of many small modules. */

const FOLDERS = 25;
export const pathOf = (index) => `packages/p${index % FOLDERS}/d${Math.floor(index / 2500)}/f${index}.js`;
const source = (index) =>
  ["let count = 0;", ...range(30).map((n) => `function step${index}_${n}() { return count + ${n}; }`), ""].join("\n");

export async function repository(size, options) {
  const world = await startWorld({
    files: Object.fromEntries(range(size).map((index) => [pathOf(index), source(index)])),
    ...options,
  });
  world.git("gc", "-q");
  world.model.recording = false;
  return world;
}

/** Each backend's own tools. Codex reads and searches with commands. `n` makes each edit a new one. */
const TOOLS = {
  omp: {
    search: (pattern, path) => tool("grep", { i: "Search", pattern, path }),
    read: (path) => tool("read", { i: "Read", path }),
    edit:
      (path, n) =>
      ({ results }) =>
        tool("edit", {
          i: "Edit",
          input: `[${path}${/#\w{4}/.exec(results.at(-1))}]\nPUT 1.=1:\n+let count = 0; // ${n}`,
        }),
  },
  codex: {
    search: (pattern, path) => shell(`grep -rn ${pattern} ${path}`),
    read: (path) => shell(`cat ${path}`),
    edit: (path, n) => tool("apply_patch", `*** Begin Patch\n*** Update File: ${path}\n@@\n+// ${n}\n*** End Patch`),
  },
  gemini: {
    search: (pattern, dir_path) => tool("grep_search", { pattern, dir_path }),
    read: (file_path) => tool("read_file", { file_path }),
    edit: (file_path, n) =>
      tool("replace", { file_path, instruction: "Edit", old_string: "= 0;", new_string: `= 0; // ${n}` }),
  },
  opencode: {
    search: (pattern, path) => tool("grep", { pattern, path }),
    read: (filePath) => tool("read", { filePath }),
    edit: (filePath, n) => tool("edit", { filePath, oldString: "= 0;", newString: `= 0; // ${n}` }),
  },
  claude: {
    search: (pattern, path) => tool("Grep", { pattern, path }),
    read: (file_path) => tool("Read", { file_path }),
    edit: (file_path, n) => tool("Edit", { file_path, old_string: "= 0;", new_string: `= 0; // ${n}` }),
  },
};

let edits = 0;

/** Thirty steps in one package: six times a search, two reads, an edit and a command. `check` throws unless it was done. */
export function job(world, backend, part = 0) {
  const { search, read, edit } = TOOLS[backend];
  const folder = `packages/p${part}`;
  const done = [];
  const steps = range(6).flatMap((round) => {
    const [file, other] = [round, round + 6].map((index) => pathOf(index * FOLDERS + part));
    const commands = [`node --check ${file}`, `sed -i '$a // ${++edits}' ${other}`, `git diff --stat -- ${folder}`];
    const at = (path) => (backend === "codex" ? path : join(world.project, path));
    done.push([file, `// ${edits}\n`], ...(round % 3 === 1 ? [[other, `// ${edits}\n`]] : []));
    return [
      search(`step${round * FOLDERS + part}_7`, at(folder)),
      read(at(other)),
      read(at(file)),
      edit(at(file), edits),
      shell(commands[round % 3]),
    ];
  });
  const check = () => {
    for (const [path, line] of done)
      if (!world.read(path).includes(line.trimEnd())) throw new Error(`${backend} did not edit ${path}.`);
  };
  return { prompt: `Do the job. ${world.model.script(...steps)}`, check };
}
