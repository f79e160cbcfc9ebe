import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { Comparison } from "../../registry/changes/comparison.ts";
import { rollBackRewrites } from "../../registry/changes/rewrite.ts";
import { toPath } from "../../registry/git/byte-paths.ts";
import { findProject } from "../../registry/git/project.ts";
import { storeFile } from "../../registry/schemas/home.ts";
import { Store } from "../../registry/store/store.ts";
import { openWorkspace } from "../../registry/worktrees/workspace.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { land } from "./land.ts";

export const lines = (...changes) => {
  const text = Array.from({ length: 20 }, (_, index) => `line ${index}`);
  for (const [index, line] of changes) text[index] = line;
  return `${text.join("\n")}\n`;
};

/** Every file under a folder but git's own, with its permissions and bytes. */
export function contents(root, path = "") {
  const at = (name) => Buffer.from(join(root, name), "latin1");
  const found = {};
  for (const name of readdirSync(at(path), "latin1").filter((name) => name !== ".git")) {
    const child = join(path, name);
    const stats = lstatSync(at(child));
    if (stats.isDirectory()) Object.assign(found, contents(root, child));
    else if (stats.isSymbolicLink()) found[child] = `-> ${readlinkSync(at(child))}`;
    else found[child] = `${stats.mode.toString(8)} ${readFileSync(at(child), "latin1")}`;
  }
  return found;
}

/** A scratch project, and agents that use their workspaces as the supervisor and the gate do. */
export function site(options = {}) {
  const world = scratch(options);
  const { home } = world;
  const store = new Store(storeFile(home));
  const shell = (script, cwd = world.project, env = world.env) =>
    execFileSync("bash", ["-ec", script], { cwd, env, encoding: "utf8", stdio: "pipe" }).trimEnd();
  let agents = 0;

  function agent({ name = "agent", worktree = false, folder = "", env = world.env, alone = true } = {}) {
    const project = findProject(world.project);
    const settings = {
      key: `k${++agents}`,
      agent: name,
      project,
      cwd: join(project.root, folder),
      worktree,
      env,
      home,
    };
    const open = () => openWorkspace({ ...settings, store });
    const { root } = open();
    let turns = 0;
    const self = {
      root,
      open,
      settings,
      prepare: (steps = {}, signal = new AbortController().signal) =>
        open().prepare({ copy: [], ...steps, after: (steps.after ?? []).map((other) => other.settings.key) }, signal),
      sync: () => self.prepare({ sync: true }),
      /** A whole turn. A string is a command; an object is a file tool's writes. */
      async turn(...acts) {
        const { journal, tree } = open();
        await journal.startTurn(++turns);
        for (const act of acts) {
          const ends = [];
          if (typeof act === "string") {
            ends.push(
              await Comparison.of(tree).begin({
                journal,
                alone,
                hasJobs: async () => false,
                reach: async () => "allowed",
              }),
            );
            self.shell(act);
          } else {
            for (const path in act) ends.push(await journal.begin(toPath(path), { afterwards: "changes", tool: true }));
            writeFiles(root, act);
          }
          for (const end of ends) await end();
        }
      },
      shell: (script) => shell(script, root, { ...env, ...open().variables() }),
      read: (path) => readFileSync(join(root, path), "utf8"),
      diff: () => open().diff(),
      undo: async (request) => (await open().undo(request)).files,
      merge: async (check) => (await land(open(), undefined, "", check)).files,
      commit: async (branch, message, check) => (await land(open(), branch, message, check)).files,
      dispose: async () => (await open().dispose()).branch,
    };
    return self;
  }

  return {
    ...world,
    store,
    shell,
    agent,
    contents: () => contents(world.project),
    async inWorktree({ after, copy, setup, readOnly, ...rest } = {}) {
      const made = agent({ ...rest, worktree: true });
      await made.open().create();
      made.note = await made.prepare({ after, copy: copy ?? [], setup, readOnly });
      return made;
    },
    /** Runs `code` with a fault at its first step, then at its second, and so on until it gets through without one. */
    async *withFaults(fault, settings, code) {
      for (let step = 1; failAt(step, fault, settings, code); step++) {
        await rollBackRewrites(store);
        yield step;
      }
    },
    /** All that is the user's in their git folder. */
    gitState: () => shell("cat .git/HEAD .git/config; cksum .git/index; git stash list; git branch -av"),
    leftovers: () => [
      ...readdirSync(home.worktrees),
      ...shell("set +e; git for-each-ref refs/deleg8; ls .git/worktrees; true").split("\n").filter(Boolean),
    ],
    [Symbol.dispose]() {
      store.close();
      world[Symbol.dispose]();
    },
  };
}

/** Runs `code` as another daemon would. Gives whether it came as far as the fault. */
export function failAt(step, fault, settings, code) {
  const script = join(import.meta.dir, "faulty-daemon.ts");
  const { exitCode, stderr } = Bun.spawnSync([
    process.execPath,
    script,
    JSON.stringify({ step, fault, settings, code }),
  ]);
  if (exitCode === 1) throw new Error(stderr.toString());
  return exitCode !== 0;
}
