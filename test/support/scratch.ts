import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { packageRoot } from "../../registry/processes/bun.ts";
import { findHome } from "../../server/home.ts";
import { foldingDisk } from "./folding-disk.ts";

export { packageRoot };
export const pinnedPrograms = join(packageRoot, "test", "node_modules", ".bin");

/** Not the temporary folder: agents may write there, and Codex will not keep its home there. */
const SCRATCH = join(homedir(), ".cache", "deleg8-tests");

export function writeFiles(folder, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}

/**
 * A throw-away user: a home, a deleg8 home, an environment with no real keys, and a project with `files` committed.
 * `ignoreCase`, or `IGNORE_CASE=1` for a whole run, puts it all on a disk like a Mac's.
 */
export function scratch({
  files = { "README.md": "# scratch\n" },
  git = true,
  ignoreCase = Boolean(process.env.IGNORE_CASE),
  under = ignoreCase ? foldingDisk(SCRATCH) : SCRATCH,
} = {}) {
  mkdirSync(under, { recursive: true });
  const root = realpathSync(mkdtempSync(join(under, "w")));
  const project = join(root, "project");
  const env = {
    HOME: join(root, "home"),
    DELEG8_HOME: join(root, "deleg8"),
    PATH: [pinnedPrograms, dirname(process.execPath), process.env.PATH].join(":"),
    LANG: "C.UTF-8",
    SHELL: "/bin/bash",
  };
  const home = findHome(env);
  for (const folder of [project, ...Object.values(home)]) mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFiles(env.HOME, { ".gitconfig": "[user]\nname = test\nemail = test@example.invalid\n[gc]\nauto = 0\n" });

  const self = {
    root,
    project,
    env,
    home,
    git: (...args) => execFileSync("git", args, { cwd: project, env, encoding: "utf8", maxBuffer: 2 ** 28 }).trimEnd(),
    write: (more) => writeFiles(project, more),
    read: (path) => readFileSync(join(project, path), "utf8"),
    exists: (path) => existsSync(join(project, path)),
    [Symbol.dispose]() {
      // Under a long path the sockets lie elsewhere.
      for (const folder of [root, home.sockets]) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  self.write(files);
  if (git) {
    self.git("init", "-q", "-b", "main");
    self.git("add", "-A");
    self.git("commit", "-q", "--allow-empty", "-m", "Start");
  }
  return self;
}

/** Waits for something that gives no event, such as a process going away. */
export async function eventually(check, limitMs = 90_000) {
  for (const deadline = Date.now() + limitMs; ; await Bun.sleep(20)) {
    const result = await check();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`Still not so after ${limitMs} ms: ${check}`);
  }
}

export function isAlive(pid) {
  const state = Bun.spawnSync(["ps", "-o", "stat=", "-p", String(pid)]).stdout.toString();
  return /^\s*[^Z\s]/.test(state);
}

/** The command lines of the running processes that hold `text`. */
export function runningWith(text) {
  const table = Bun.spawnSync(["ps", "-Aww", "-o", "args="]).stdout.toString();
  return table.split("\n").filter((line) => line.includes(text));
}
