import { appendFileSync, copyFileSync } from "node:fs";
import { join } from "node:path";
import { AgentGate } from "../../registry/gate/gate.ts";
import { Locks } from "../../registry/gate/locks.ts";
import { DEFAULT_DENYLIST } from "../../registry/gate/rules.ts";
import { findProject } from "../../registry/git/project.ts";
import { newTag } from "../../registry/processes/tags.ts";
import { openWorkspace } from "../../registry/worktrees/workspace.ts";
import { scratch } from "../support/scratch.ts";
import { ms, over, race, range, run, times } from "./measure.ts";

/** The gate and the workspace in a repository of 50,000 files, called directly so that no backend's time hides theirs. */

const NO_RECORD = { writing: async () => () => {}, finish: async () => {} };
const pathOf = (index) => `packages/p${index % 100}/src/d${index % 23}/f${index}.ts`;

export async function* repository() {
  using place = scratch({
    files: Object.fromEntries(range(50_000).map((index) => [pathOf(index), `export const n = ${index};\n`])),
  });
  place.git("gc", "-q");
  yield* gate(place);
  yield* workspace(place);
}

async function* gate(place) {
  const { project: root, home, env } = place;
  for (const own of [undefined, ["packages/p7/**"], ["*.csproj"]]) {
    const rules = {
      sandbox: "workspace-write",
      own,
      denylist: DEFAULT_DENYLIST,
      exclusive: [],
      writable: [],
      allowTools: [],
    };
    const setting = { agent: "a", cwd: root, root, projectRoot: root, rules, home, env };
    const gate = new AgentGate({ ...setting, locks: new Locks(), tag: newTag(), confinement: "command" });
    gate.startTurn({ record: NO_RECORD, violation() {}, lock() {} });
    const command = "cd packages && true --watch=false | true";
    async function sandboxed() {
      const { wrapper, done } = await gate.admit({ kind: "command", command });
      await run([...wrapper, "bash", "-c", command], place);
      await done();
    }
    const write = async () =>
      (await gate.admit({ kind: "write", paths: [own?.[0] === "*.csproj" ? "a.csproj" : pathOf(7)] })).done();
    const refuse = () => gate.admit({ kind: "command", command: `${command} && git stash` });
    const taken = await race({ sandboxed, plain: () => run(["bash", "-c", command], place), write, refuse }, 30);
    await gate.endTurn();
    const [scope, judged, added] = [
      own ? `\`own: ${own}\`` : "no `own`",
      Math.max(taken.write, taken.refuse),
      taken.sandboxed - taken.plain,
    ];
    yield [`The gate's verdict, ${scope}`, ms(judged), "", "", "2 ms", judged <= 2];
    yield [
      `A sandboxed command, ${scope}`,
      ms(taken.sandboxed),
      `plain: ${ms(taken.plain)}`,
      over(added),
      "+30 ms",
      added <= 30,
    ];
  }
}

async function* workspace(place) {
  const { project: root, home, env } = place;
  const open = (key, worktree) =>
    openWorkspace({ key, agent: key, project: findProject(root), cwd: root, worktree, home, env });
  const index = join(place.root, "index");
  const git = (args, cwd = root, more = {}) => run(["git", ...args], { project: cwd, env: { ...env, ...more } });
  const snapshot = async () => {
    await git(["add", "-A"], root, { GIT_INDEX_FILE: index });
    return (await git(["write-tree"], root, { GIT_INDEX_FILE: index })).trim();
  };
  const edit = (folder) => appendFileSync(join(folder, pathOf(7)), "// more\n");
  async function turn(workspace, number) {
    const record = workspace.beginTurn(number + 1, () => true);
    const done = await record.writing();
    edit(workspace.root);
    done();
    await record.finish();
  }
  const row = (work, { ours, base }) => [
    work,
    ms(ours),
    `git: ${ms(base)}`,
    times(ours / base),
    "1.5×",
    ours / base <= 1.5,
  ];
  copyFileSync(join(root, ".git", "index"), index);

  const shared = open("shared", false);
  async function gitTurn() {
    const before = await snapshot();
    edit(root);
    await git(["diff-tree", "-r", "--name-only", before, await snapshot()]);
  }
  yield row(
    "`changed_files` of a turn with a command",
    await race({ ours: (round) => turn(shared, round), base: gitTurn }, 7),
  );

  async function create(round) {
    const own = open(`own${round}`, true);
    await own.create();
    await own.prepare({ after: [], copy: [] }, new AbortController().signal);
  }
  async function gitCreate(round) {
    const commit = (await git(["commit-tree", await snapshot(), "-p", "HEAD", "-m", "Start"])).trim();
    await git(["worktree", "add", "-q", "--detach", join(place.root, `plain${round}`), commit]);
  }
  yield row(
    "A worktree",
    await race({ ours: create, base: gitCreate }, 3, { warmUp: 0, between: () => run(["sync"], place) }),
  );

  const [own, plain] = [open("own0", true), join(place.root, "plain0")];
  await turn(own, 0);
  edit(plain);
  const gitDiff = () => git(["add", "-A"], plain).then(() => git(["diff", "--cached"], plain));
  yield row("Its diff", await race({ ours: () => own.diff(), base: gitDiff }, 7));
}
