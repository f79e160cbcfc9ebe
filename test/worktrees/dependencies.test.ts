import { describe, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { needs } from "../support/programs.ts";
import { contents, site } from "./site.ts";

needs("npm", "python3");

/** npm workspaces with an installed tool, and a library of the project's own that is linked in two ways. */
function javascript() {
  const json = JSON.stringify;
  const world = site({
    files: {
      ".gitignore": "node_modules/\ndist/\n",
      "package.json": json({
        workspaces: ["packages/*"],
        scripts: { test: "tool" },
        dependencies: { tool: "file:../tool-1.0.0.tgz" },
      }),
      "packages/lib/package.json": json({ name: "lib", version: "1.0.0" }),
      "packages/lib/index.js": "module.exports = 'user';\n",
      "../tool/package.json": json({ name: "tool", version: "1.0.0", bin: "tool.js" }),
      "../tool/tool.js": "#!/usr/bin/env node\nconsole.log(require('lib'), require('absolute'), require('outside'));\n",
      "../outside/index.js": "module.exports = 'outside';\n",
    },
  });
  world.shell(`(cd ..; npm pack --silent ./tool); npm install --silent --offline --no-audit
    ln -s "$PWD/packages/lib" node_modules/absolute; ln -s ../../outside node_modules/outside
    mkdir -p packages/lib/node_modules/deep node_modules/.cache dist; touch packages/lib/node_modules/deep/index.js node_modules/.cache/x dist/x`);
  return world;
}

test("a worktree has the installed packages at once, and linked ones lead to its own code", async () => {
  using world = javascript();
  const before = world.contents();
  const agent = await world.inWorktree();
  await agent.turn("sed -i s/user/agent/ packages/lib/index.js; echo >> node_modules/tool/tool.js");
  expect(
    agent.shell("npm test --silent; ls packages/lib/node_modules; ls -d dist node_modules/.cache 2>&- || true"),
  ).toBe("agent agent outside\ndeep");
  expect(world.contents()).toEqual(before);
  expect(await agent.merge()).toEqual(["packages/lib/index.js"]);
});

/** `lib` 1.0.0 is installed, and `install(2)` is the command that gets the next version. */
function twoVersions() {
  const world = site({ files: { ".gitignore": "node_modules/\n", "package.json": "{}" } });
  const install = (version) => `npm install --silent --offline --no-audit ${world.root}/lib-${version}.0.0.tgz`;
  for (const version of [1, 2]) {
    const manifest = JSON.stringify({ name: "lib", version: `${version}.0.0` });
    world.write({ "../lib/package.json": manifest, "../lib/index.js": `console.log(${version});\n` });
    world.shell(`tar -czf lib-${version}.0.0.tgz lib`, world.root);
  }
  world.shell(install(1));
  return Object.assign(world, { install });
}
const VERSION = "node node_modules/lib/index.js";
const LINKED = "find node_modules -type f -links +1";

test("what npm installs in the checkout does not reach a worktree, where the same install then works", async () => {
  using world = twoVersions();
  const agent = await world.inWorktree();
  expect(agent.shell(LINKED)).toBe("");
  world.shell(world.install(2));
  expect(agent.shell(`${VERSION}; ${world.install(2)}; ${VERSION}`)).toBe("1\n2");
});

test("a worktree that release 0.2.0 made with hard links gets copies, also after the user's install", async () => {
  using world = twoVersions();
  const agent = await world.inWorktree();
  agent.shell(`rm -r node_modules; cp -al ${world.project}/node_modules .`);
  const { readyAt, dependencies, ...record } = world.store.worktrees.get(agent.settings.key);
  world.store.worktrees.save({ ...record, linked: ["node_modules"] });
  world.shell(world.install(2));
  await agent.prepare();
  expect([agent.shell(LINKED), world.shell(LINKED)]).toEqual(["", ""]);
  expect(agent.shell(`${world.install(2)}; ${VERSION}`)).toBe("2");
});

test("what a set-up installs by hard links to a store becomes the worktree's own", async () => {
  using world = twoVersions();
  const agent = await world.inWorktree({ setup: `rm -r node_modules; cp -al ${world.project}/node_modules .` });
  expect(agent.shell(`${LINKED}; ${VERSION}`)).toBe("1");
});

test("unchanged dependencies are put away, and come back as they were, whatever the user has installed since", async () => {
  using world = twoVersions();
  const changes = [
    "true",
    "mkdir node_modules/.cache; touch node_modules/.cache/x",
    "echo >> node_modules/lib/index.js",
    "rm node_modules/lib/package.json",
  ];
  const agents = [];
  for (const change of changes) {
    const agent = await world.inWorktree();
    await agent.turn(`${change}; touch work`);
    await agent.open().putAwayDependencies();
    agents.push(agent);
  }
  expect(agents.map(({ root }) => existsSync(join(root, "node_modules")))).toEqual([false, false, true, true]);
  expect(world.leftovers().filter((name) => name.startsWith("spare"))).toHaveLength(1);
  world.shell(`git add -A; git commit -qm Lib; ${world.install(2)}`);
  const seen = [];
  await agents[1].commit("fix", "Work", (root) => seen.push(world.shell(VERSION, root)));
  await agents[1].dispose();
  await agents[0].prepare();
  expect([...seen, agents[0].shell(`${LINKED}; ${VERSION}`)]).toEqual(["1", "1"]);
  for (const agent of agents) await agent.dispose();
  expect(world.leftovers()).toEqual([]);
});

test.each(["../shared/node_modules", "$PWD/../shared/node_modules"])(
  "a node_modules that is a link to %s is copied, and is no work",
  async (target) => {
    using world = twoVersions();
    world.shell(
      `mkdir ../shared; mv node_modules ../shared; ln -s ${target} node_modules; ln -s lib node_modules/alias`,
    );
    const before = [world.contents(), contents(join(world.root, "shared"))];
    const agent = await world.inWorktree();
    await agent.turn(
      `echo 'console.log(3)' > node_modules/alias/index.js; mkdir sub; ln -s ../node_modules sub/node_modules`,
    );
    expect([agent.shell(VERSION), await agent.diff(), await agent.merge()]).toEqual(["3", "", []]);
    expect([world.contents(), contents(join(world.root, "shared"))]).toEqual(before);
  },
);

test("a link that is only named like dependencies is not followed", async () => {
  using world = site({ files: { "../private/key": "secret" } });
  world.shell("ln -s ../private node_modules");
  const agent = await world.inWorktree();
  expect([contents(agent.root).node_modules, await agent.merge()]).toEqual([`-> ${world.root}/private`, []]);
});

test("a sync and a checked merge bring the packages that the user has since installed, but leave what the agent wrote", async () => {
  using world = site({ files: { ".gitignore": "node_modules/\nvendor/\n" } });
  world.write({ "node_modules/old": "", "vendor/old": "" });
  const agent = await world.inWorktree();
  await agent.turn("echo mine > vendor/notes; touch work");
  world.write({ "node_modules/added": "added", "package-lock.json": "{}" });
  const seen = [];
  await agent.merge((root) => seen.push(world.shell("cat node_modules/added", root)));
  await agent.sync();
  expect([...seen, agent.read("node_modules/added"), agent.read("vendor/notes")]).toEqual(["added", "added", "mine\n"]);
});

describe("a package that an agent has installed goes along with its work", () => {
  /** `later` began before that work landed. */
  async function upgraded(world, patched) {
    world.shell("git add -A; git commit -qm Library");
    const [first, later] = [await world.inWorktree(), await world.inWorktree()];
    await first.turn(world.install(2));
    if (patched) await first.turn({ [patched]: "" });
    await later.turn("touch work");
    return { first, later };
  }

  test("into the user's files, for trials, syncs and new worktrees, until the user installs", async () => {
    using world = twoVersions();
    const { first, later } = await upgraded(world);
    await first.merge();
    const seen = [];
    await later.merge((root) => seen.push(world.shell(VERSION, root)));
    await later.sync();
    seen.push(later.shell(VERSION), (await world.inWorktree()).shell(VERSION));
    expect([seen, world.shell(VERSION)]).toEqual([["2", "2", "2"], "1"]);
    world.shell(`${world.install(2)}; echo 'console.log(3)' > node_modules/lib/index.js`);
    expect((await world.inWorktree()).shell(VERSION)).toBe("3");
  });

  test("but not once that is undone", async () => {
    using world = twoVersions();
    const { first } = await upgraded(world);
    await first.merge();
    await first.undo();
    world.write({ "requirements.txt": "" });
    expect((await world.inWorktree()).shell(VERSION)).toBe("1");
  });

  test("to a branch, and to an agent that comes after", async () => {
    using world = twoVersions();
    const { first, later } = await upgraded(world);
    await first.commit("shared", "Upgrade");
    const seen = [];
    await later.commit("shared", "Work", (root) => seen.push(world.shell(VERSION, root)));
    expect([...seen, (await world.inWorktree({ after: [first] })).shell(VERSION)]).toEqual(["2", "2"]);
  });

  test("unless it has patched the dependencies", async () => {
    using world = twoVersions();
    const { first } = await upgraded(world, "node_modules/lib/patch.js");
    await first.merge();
    expect((await world.inWorktree({ after: [first] })).shell(`${VERSION}; ls node_modules/lib`)).toBe(
      "1\nindex.js\npackage.json",
    );
  });
});

/** What setuptools writes for an editable install of a flat layout, in short. */
const FINDER = `import sys, importlib.util
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "flat":
            return importlib.util.spec_from_file_location(name, "ROOT/flat/__init__.py")
sys.meta_path.append(Finder)
`;

test.each([".venv", "../elsewhere"])(
  "editable installs in the active environment %s import the worktree's code",
  async (venv) => {
    const code = "WHO = 'user'\n";
    using world = site({ files: { ".gitignore": ".venv/\n", "src/app/__init__.py": code, "flat/__init__.py": code } });
    const path = join(world.project, venv);
    const packages = world.shell(`python3 -m venv --without-pip ${path}; echo ${path}/lib/*/site-packages`);
    world.write({
      [join(venv, packages.slice(path.length), "__editable__.app.pth")]:
        `${world.project}/src\nimport __editable___finder\n`,
      [join(venv, packages.slice(path.length), "__editable___finder.py")]: FINDER.replace("ROOT", world.project),
      [join(venv, "bin/check")]:
        `#!${path}/bin/python\nimport sys, app, flat.__init__ as inner, flat\nprint(app.WHO, flat.WHO, inner.WHO, sys.prefix)\n`,
    });
    const env = {
      ...world.env,
      PATH: `${path}/bin:${world.env.PATH}`,
      VIRTUAL_ENV: path,
      PYTHONDONTWRITEBYTECODE: "1",
    };
    expect(world.shell(`chmod +x ${path}/bin/check; check`, world.project, env)).toBe(`user user user ${path}`);

    const agent = await world.inWorktree({ env });
    const own = venv === ".venv" ? join(agent.root, venv) : path;
    await agent.turn("sed -i.old s/user/agent/ src/app/*.py flat/*.py");
    expect(agent.shell("check; echo $VIRTUAL_ENV")).toBe(`agent agent agent ${own}\n${own}`);
    await agent.turn("rm -r flat");
    expect(() => agent.shell("check")).toThrow("flat");
  },
);

test("dependencies are found in a submodule, with no .gitignore, and where they ignore themselves", async () => {
  using world = site();
  world.shell(`git init -q ../sub; git -C ../sub commit -qm Sub --allow-empty; git -c protocol.file.allow=always submodule -q add ../sub
    git commit -qm Sub; mkdir -p sub/node_modules new/node_modules env; echo '*' > env/.gitignore
    touch sub/node_modules/a new/node_modules/b new/index.js env/pyvenv.cfg`);
  const agent = await world.inWorktree();
  expect([contents(agent.root), await agent.diff()]).toEqual([world.contents(), ""]);
});

test("variables lead into the worktree, but for a file that only the checkout has", async () => {
  using world = site({ files: { ".gitignore": "key\nout/\n" } });
  world.write({ key: "", "out/tool": "" });
  const values = (root) => [
    `/bin:${root}/out`,
    `sqlite:///${root}/db`,
    `${world.project}/key`,
    `${world.project}-other`,
  ];
  const [A, B, C, D] = values(world.project);
  const agent = await world.inWorktree({ env: { ...world.env, A, B, C, D } });
  expect(agent.shell("echo $A $B $C $D").split(" ")).toEqual(values(agent.root));
});

describe("a copy of the dependencies goes on to the next trial", () => {
  const LINKS = "readlink -f node_modules/absolute node_modules/relative; cat node_modules/.bin/where";
  function installed() {
    const world = twoVersions();
    world.shell(`cd node_modules; mkdir -p .bin other/__pycache__; touch other/__pycache__/a.pyc other/index.js
      ln -s $PWD/lib absolute; ln -s lib relative; echo $PWD/lib > .bin/where`);
    return world;
  }
  /** Gives the output of a command in a trial of the agent's, with the trial's own path as ROOT. */
  async function inTrial(world, agent, command) {
    await using scratch = await agent.open().scratch({}, []);
    await Bun.sleep(20);
    return world.shell(command, scratch.root).replaceAll(scratch.root, "ROOT");
  }
  const COPIED_AT = "node -p 'fs.statSync(`node_modules/lib/index.js`).ctimeMs'";

  test("with its links and scripts pointed there, and without what was written in its caches", async () => {
    using world = installed();
    const agent = await world.inWorktree();
    const caches =
      "mkdir node_modules/.cache node_modules/lib/__pycache__; echo bad > node_modules/other/__pycache__/a.pyc";
    const first = await inTrial(world, agent, `${caches}; ${COPIED_AT}`);
    const left = "find node_modules -name .cache -o -name '*.pyc' -o -path '*/lib/__pycache__'";
    expect(await inTrial(world, agent, `${COPIED_AT}; ${LINKS}; ${left}`)).toBe(
      [first, ...Array(3).fill("ROOT/node_modules/lib")].join("\n"),
    );
  });

  test.each([
    "cp -p node_modules/lib/index.js x; sed -i.old s/1/3/ x; cat x > node_modules/lib/index.js; touch -r x.old node_modules/lib/index.js",
    "rm node_modules/lib/index.js",
    "mkdir node_modules/more",
    "chmod 500 node_modules/lib",
  ])("unless a trial or its agent has changed it: %s", async (change) => {
    using world = installed();
    const [changer, other] = [await world.inWorktree(), await world.inWorktree()];
    const state = `${VERSION} || true; ls node_modules; ls -ld node_modules/lib | cut -c-10`;
    await inTrial(world, other, change);
    expect(await inTrial(world, other, state)).toBe(world.shell(state));
    await Bun.sleep(20);
    changer.shell(change);
    expect(await inTrial(world, changer, state)).toBe(changer.shell(state));
    expect(await inTrial(world, other, state)).toBe(world.shell(state));
  });

  test("and to a new worktree, unless the user has installed since", async () => {
    using world = installed();
    const agent = await world.inWorktree();
    const first = await inTrial(world, agent, COPIED_AT);
    expect((await world.inWorktree()).shell(COPIED_AT)).toBe(first);
    await inTrial(world, agent, "true");
    world.shell(world.install(2));
    expect((await world.inWorktree()).shell(VERSION)).toBe("2");
  });
});
