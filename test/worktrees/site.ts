import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { findProject } from "../../registry/git/project.ts";
import { openWorkspace } from "../../registry/worktrees/workspace.ts";
import { packageRoot, scratch, writeFiles } from "../support/scratch.ts";

/** File times come from a coarse clock, so acts that must be told apart need a tick between them. */
export const tick = () => Bun.sleep(25);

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
  const shell = (script, cwd = world.project) =>
    execFileSync("bash", ["-ec", script], { cwd, env: world.env, encoding: "utf8", stdio: "pipe" }).trimEnd();
  let agents = 0;

  function agent({ name = "agent", worktree = false, folder = "", env = world.env, mayWrite = () => true } = {}) {
    const project = findProject(world.project);
    const settings = { key: `k${++agents}`, agent: name, project, cwd: join(project.root, folder), worktree, env };
    const open = () => openWorkspace({ ...settings, home: world.home });
    const { root } = open();
    let turns = 0;
    const self = {
      root,
      open,
      settings: { ...settings, home: world.home },
      prepare: (steps = {}, signal = new AbortController().signal) =>
        open().prepare({ copy: [], ...steps, after: (steps.after ?? []).map((other) => other.open()) }, signal),
      begin() {
        const record = open().beginTurn(++turns, mayWrite);
        return {
          record,
          finish: () => record.finish(),
          async run(script) {
            const done = await record.writing();
            shell(script, root);
            done();
          },
          async write(files) {
            const done = await record.writing(Object.keys(files).map((path) => join(root, path)));
            writeFiles(root, files);
            done();
          },
        };
      },
      /** A whole turn. A string is a command; an object is a file tool's writes. */
      async turn(...acts) {
        const turn = self.begin();
        for (const act of acts) await (typeof act === "string" ? turn.run(act) : turn.write(act));
        return turn.finish();
      },
      shell: (script) => shell(script, root),
      diff: () => open().diff(),
      undo: () => open().undo(),
      merge: () => open().merge(),
      dispose: () => open().dispose(),
    };
    return self;
  }

  return {
    ...world,
    shell,
    agent,
    contents: () => contents(world.project),
    async inWorktree({ after, copy = [], setup, ...rest } = {}) {
      const made = agent({ ...rest, worktree: true });
      await made.open().create();
      await made.prepare({ after, copy, setup });
      return made;
    },
    /** Runs `code` on `workspace` as another daemon would, and gives the signal that ended it. */
    inAnotherProcess(settings, code) {
      const script = `import { openWorkspace } from ${JSON.stringify(join(packageRoot, "registry/worktrees/workspace.ts"))};
        const workspace = openWorkspace(${JSON.stringify(settings)});
        ${code}`;
      return Bun.spawnSync([process.execPath, "-e", script], { cwd: world.project }).signalCode;
    },
    /** All that is the user's in their git folder. */
    gitState: () => shell("cat .git/HEAD .git/config; cksum .git/index; git stash list; git branch -av"),
    leftovers: () => [
      ...readdirSync(world.home.snapshots),
      ...readdirSync(world.home.worktrees),
      ...shell("set +e; git for-each-ref refs/deleg8; ls .git/worktrees; true").split("\n").filter(Boolean),
    ],
  };
}
