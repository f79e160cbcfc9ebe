import { readFileSync } from "node:fs";
import { readText } from "../files.ts";
import type { Git } from "../git/git.ts";
import { succeeds } from "../waiting.ts";
import { programName } from "./known-programs.ts";

// What a package manager writes into installed dependencies is an install. What any other program writes is a patch.

/** These run the scripts of packages as they install them, and those of the project too. */
const NODE_MANAGER = /^(npm|pnpm|yarn|bun|deno)$/;
const OTHER_MANAGER = /^(uv|poetry|pdm|pipenv|hatch|rye|pixi|conda|mamba|micromamba|composer)$/;
const ONLY_INSTALLS = /^(pip|pip-sync|ensurepip|venv|virtualenv)$/;
const INSTALLING =
  /^(i|in|install|ci|clean-install|a|add|require|up|update|upgrade|rm|un|remove|uninstall|prune|dedupe|rebuild|approve-builds|link|unlink|audit|fetch|patch-commit|sync|pip|venv|create|env|dump-?autoload)$/;
const RUNNING = /^(run|run-script|exec|x|dlx|explore|node|test|start)$/;

/** Whether these words are a package manager's, and whether it is installing or doing something else. */
export function managerCommand(words: string[]): { name: string; installs: boolean } | undefined {
  const operands = words.filter((word) => word && !word.startsWith("-"));
  const isHosted = /^(node|python[\d.]*|php)$/.test(programName(operands[0] ?? ""));
  const [program = "", ...args] = operands.slice(isHosted ? 1 : 0);
  const name = programName(program).replace(/(-cli|-[\d.]+)?\.([cm]?js|phar)$|[\d.]+$/, "");
  if (ONLY_INSTALLS.test(name) || (name === "yarn" && args.length === 0)) return { name, installs: true };
  // These also run any script in their own process.
  if (name === "bun" || name === "deno") return INSTALLING.test(args[0] ?? "") ? { name, installs: true } : undefined;
  if (!NODE_MANAGER.test(name) && !OTHER_MANAGER.test(name)) return undefined;
  return { name, installs: INSTALLING.test(args.find((arg) => INSTALLING.test(arg) || RUNNING.test(arg)) ?? "") };
}

/** Whether a process that a manager started belongs to the install. The project's scripts do if committed. */
async function isPartOfInstall(pid: number, git: Git): Promise<boolean> {
  const environment = await Promise.try(() => readFileSync(`/proc/${pid}/environ`, "utf8")).catch(() => "");
  const variable = (name: string): string => new RegExp(`(?:^|\0)${name}=([^\0]*)`).exec(environment)?.[1] ?? "";
  const script = variable("npm_lifecycle_script");
  if (!script || variable("npm_package_json").includes("/node_modules/")) return true;
  const line = ["-e", JSON.stringify(variable("npm_lifecycle_event")), "--and", "-e", JSON.stringify(script)];
  return succeeds(git(["grep", "-qF", ...line, "HEAD", "--", "*package.json"]));
}

/** Whether a thread on Linux is a package manager's, or does a part of an install for one. */
export async function isInstaller(thread: number, git: Git): Promise<boolean> {
  let [pid, child] = [thread, 0];
  while (pid > 1 && pid !== process.pid) {
    // npm replaces its arguments with one line of text.
    const line = readText(`/proc/${pid}/cmdline`);
    const manager = managerCommand(line.split(line.startsWith("npm ") ? /[ \0]/ : "\0"));
    if (manager && !child) return true;
    if (manager?.installs) return !NODE_MANAGER.test(manager.name) || isPartOfInstall(child, git);
    [pid, child] = [Number(/^PPid:\s*(\d+)/m.exec(readText(`/proc/${pid}/status`))?.[1]), pid];
  }
  return false;
}
