import { describe, expect, test } from "bun:test";
import { only, project } from "./project.ts";

const json = JSON.stringify;
const LIB = "node_modules/lib/index.js";
const managers = {
  npm: "npm --silent --offline --no-audit install",
  pnpm: "pnpm --silent --offline install",
};

/** `lib` is installed. `built` has a script that runs as it is installed. */
function withPackages(manager, rules) {
  const manifest = {
    scripts: { fix: "sh fix.sh" },
    dependencies: { lib: "file:vendored/lib.tgz" },
    pnpm: { onlyBuiltDependencies: ["built"] },
  };
  const world = project({ files: { ".gitignore": "node_modules/\n", "package.json": json(manifest) } }, rules);
  world.write({
    "fix.sh": `echo patched >> ${LIB}\n`,
    "../lib/package.json": json({ name: "lib", version: "1.0.0", bin: "index.js" }),
    "../lib/index.js": "// lib\n",
    "../lib/other.js": "// other\n",
    "../built/package.json": json({ name: "built", version: "1.0.0", scripts: { postinstall: "echo 1 > made" } }),
  });
  world.shell(`mkdir vendored; for name in lib built; do tar -C .. -czf vendored/$name.tgz $name; done
    ${managers[manager]}; git add -A; git commit -qm Packages`);
  const patched = world.shell(`realpath --relative-to=. ${LIB}`);
  return Object.assign(world, {
    patched,
    reached: () => world.shell("grep -rl --exclude=*.log patched ../home || true"),
  });
}

describe.each([
  ["npm", true],
  ["pnpm", true],
  ["npm", false],
  ["pnpm", false],
])("with %s and watcher: %p", (manager, watcher) => {
  const install = managers[manager];
  const undoAll = (agent) => agent.undo(watcher ? {} : { files: ["node_modules"] });

  test("a patch is listed and undone, and reaches no store, however it is wrapped", async () => {
    await using world = withPackages(manager, { watcher });
    if (manager === "pnpm") expect(world.shell("find node_modules -name other.js -links +1")).not.toBe("");
    const agent = await world.agent();
    for (const command of [
      `echo patched >> ${LIB}`,
      `${install} && sed -i s/lib/patched/ ${world.patched}`,
      `cd node_modules/lib; echo patched > index.js; cd ../..; ${install}`,
      `${manager} exec ${manager === "npm" ? "--offline --" : ""} sed -i s/lib/patched/ ${world.patched}`,
      `rm ${LIB}`,
    ]) {
      expect([command, (await agent.turn(command)).changed, world.reached()]).toEqual([command, [world.patched], ""]);
      await undoAll(agent);
      expect(world.read(LIB)).toBe("// lib\n");
    }
    await agent.startTurn();
    await agent.write("node_modules/lib/other.js", "patched");
    expect([await agent.endTurn(), world.reached()]).toEqual([only(world.patched.replace("index", "other")), ""]);

    expect([(await agent.turn(`${manager} run fix`)).changed, world.reached()]).toEqual([[world.patched], ""]);
    // With no watcher, only the files that a command names are kept beforehand.
    expect(await undoAll(agent)).toMatchObject({ [watcher ? "files" : "lost"]: [world.patched] });
  });

  test("installs and caches pass own and are not listed, and a patch does not pass", async () => {
    await using world = withPackages(manager, { watcher });
    const agent = await world.agent({ own: ["*.json", "*.yaml"] });
    const { changed } = await agent.turn(
      `${install} ./vendored/built.tgz && cat node_modules/built/made`,
      `rm -rf node_modules; ${install}`,
      "mkdir -p node_modules/.cache/x node_modules/.vite; echo 1 | tee node_modules/.cache/x/y node_modules/.vite/z",
    );
    expect([changed.filter((path) => path.includes("node_modules")), agent.violations]).toEqual([[], []]);
    await agent.turn(`echo patched >> ${LIB}; true`);
    expect(agent.violations).toEqual([expect.stringContaining(world.patched)]);
    if (watcher) expect(world.read(LIB)).toBe("// lib\n");
    await agent.startTurn();
    expect(await agent.write(LIB)).toContain("outside your scope");
  });

  test("in a worktree, a script's patch is undone, and one that an install has replaced is forgotten", async () => {
    await using world = withPackages(manager, { watcher });
    const agent = await world.agent({ worktree: true });
    expect(await agent.turn("sh fix.sh")).toEqual(only(world.patched));
    await agent.undo();
    await agent.turn(`! grep patched ${LIB}`, "sh fix.sh");
    await agent.turn(`rm -rf node_modules; ${install}`);
    const standing = (await agent.workspace.journal.entries()).filter(({ path }) => path.includes("node_modules"));
    expect([standing, world.read(LIB)]).toEqual([[], "// lib\n"]);
  });

  test("an install script that the agent gives the project makes patches", async () => {
    await using world = withPackages(manager, { watcher });
    const agent = await world.agent();
    const { changed } = await agent.turn(`npm pkg set scripts.postinstall="sh fix.sh"; ${install}`);
    expect(changed).toContain(world.patched);
  });
});

test("an install script that is committed is a part of the install, and so is clearing out many files", async () => {
  await using world = withPackages("npm");
  world.shell(`npm pkg set scripts.postinstall="sh fix.sh"; git commit -qam Script; touch node_modules/lib/{1..500}`);
  const agent = await world.agent({ own: ["src"] });
  expect(await agent.turn(`rm -r node_modules/*; npm ci --silent --offline --no-audit`)).toEqual(only());
  expect([world.read(LIB), agent.violations]).toEqual(["// lib\npatched\n", []]);
});

test.each([true, false])("a Python environment is held to the same, with watcher: %p", async (watcher) => {
  await using world = project({ files: { ".gitignore": ".venv\n" } }, { watcher });
  const info = "../wheel/lib-1.dist-info";
  world.write({
    "../wheel/lib.py": "value = 1\n",
    [`${info}/METADATA`]: "Metadata-Version: 2.1\nName: lib\nVersion: 1\n",
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${info}/RECORD`]: "lib.py,,\nlib-1.dist-info/METADATA,,\nlib-1.dist-info/WHEEL,,\nlib-1.dist-info/RECORD,,\n",
  });
  world.shell("cd ../wheel; python3 -m zipfile -c ../project/lib-1-py3-none-any.whl *");
  const agent = await world.agent();
  const pip = ".venv/bin/pip -q --disable-pip-version-check";
  const uv = "uv -q --offline pip install *.whl";
  const installs = [`python3 -m venv .venv`, `${pip} install --no-index *.whl`, `${pip} uninstall -y lib`, uv];
  expect(await agent.turn(...installs, ".venv/bin/python -c 'import lib'")).toEqual(only());
  const { changed } = await agent.turn(`${uv} && echo patched >> $(echo .venv/lib/*/site-packages/lib.py)`);
  expect(changed).toEqual([expect.stringMatching(/site-packages\/lib\.py$/)]);
  expect(world.shell("grep -rl patched ../home/.cache || true")).toBe("");
});
