import { expect, test } from "bun:test";
import { join } from "node:path";
import { breakLink } from "../../registry/worktrees/dependencies.ts";
import { contents, site } from "./site.ts";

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

test("nothing reaches the user's packages through a hard link: not the set-up, nor a turn in which nobody breaks them", async () => {
  using world = javascript();
  const before = world.contents();
  await world.inWorktree({ breaksLinks: true, setup: "echo >> node_modules/tool/tool.js" });
  const agent = await world.inWorktree({ breaksLinks: true });
  await breakLink(join(agent.root, "node_modules/tool/tool.js"));
  agent.shell("echo >> node_modules/tool/tool.js; npm test --silent");
  await agent.prepare({ breaksLinks: false });
  agent.shell("find node_modules packages -type f -exec truncate -s 1 {} +");
  expect(world.contents()).toEqual(before);
});

test("a sync brings the packages that the user has since installed", async () => {
  using world = javascript();
  const agent = await world.inWorktree({ breaksLinks: true });
  world.write({ "node_modules/added/index.js": "added", "package-lock.json": "{}" });
  await agent.prepare({ sync: true, breaksLinks: true });
  expect(contents(agent.root)["node_modules/added/index.js"]).toBe("100644 added");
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
