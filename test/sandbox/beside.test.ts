import { expect, test } from "bun:test";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { gatedAgent, withoutSandbox } from "../gate/gated-agent.ts";
import { shell } from "../support/model/server.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { startWorld } from "../support/world.ts";

const RUSTUP_HOME = process.env.RUSTUP_HOME ?? join(homedir(), ".rustup");
const CODE = {
  "app/.gitignore": "node_modules\ntarget\n",
  "app/Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\n[dependencies]\nlib = { path = "../lib" }\n',
  "app/src/lib.rs": "extern crate lib;\n",
  "app/go.mod": "module app\ngo 1.21\nrequire lib v0.0.0\nreplace lib => ../lib\n",
  "app/app.go": 'package app\nimport _ "lib"\n',
  "app/package.json": '{ "name": "app", "dependencies": { "far": "file:../../vendor/far" } }\n',
  "lib/Cargo.toml": '[package]\nname = "lib"\nversion = "0.1.0"\n',
  "lib/src/lib.rs": "",
  "lib/go.mod": "module lib\n",
  "lib/lib.go": "package lib\n",
  "../vendor/far/package.json": '{ "name": "far", "version": "1.0.0" }\n',
  "../vendor/far/index.js": 'console.log("far");\n',
  "../vendor/other/.env": "made-up\n",
  "data/words.txt": "words\n",
};

test.each([
  ["with bubblewrap", (place) => place.env],
  ["without bubblewrap", withoutSandbox],
])("a worktree finds the packages beside its project, read-only, %s", async (_, envOf) => {
  using user = scratch({ git: false });
  const code = join(user.env.HOME, "code");
  const place = { ...user, project: join(code, "app") };
  const env = { ...envOf(place), RUSTUP_HOME };
  writeFiles(code, CODE);
  symlinkSync("../data", join(place.project, "data"));
  const setUp = "npm install --offline; cargo generate-lockfile --offline; git init; git add .; git commit -m Start";
  execFileSync("sh", ["-ec", setUp], { cwd: place.project, env, stdio: "pipe" });
  await using agent = await gatedAgent(place, { worktree: true, env });
  const builds = "cargo check -q --offline && go build && npm install --offline -s && node -r far -e '' && cat data/*";
  expect([(await agent.run(builds)).output, agent.violations]).toEqual(["far\nwords\n", []]);
  expect((await agent.changes()).changed).toEqual([]);

  const { output } = await agent.run(
    "echo broken > ../lib/lib.go; rm ../lib; cat ../lib/lib.go ../../vendor/other/.env",
  );
  expect(output).toContain("package lib");
  expect(output).not.toContain("made-up");
  await agent.endTurn();
  await agent.workspace.dispose();
  expect([readdirSync(place.home.worktrees), readFileSync(join(code, "lib/lib.go"), "utf8")]).toEqual([
    [],
    "package lib\n",
  ]);
});

test("a batch and its trials find them too, and leave nothing behind", async () => {
  await using world = await startWorld({ files: { "package.json": '{ "dependencies": { "lib": "file:../lib" } }' } });
  writeFiles(world.root, { "lib/index.js": "" });
  const each = [1, 2].map(() => world.model.script(shell("mktemp made.XXXXXX")));
  const verify = "test -f ../lib/index.js";
  await world.call("spawn", { agent_id: "b", each, initial_prompt: "{item}", worktree: true, verify });
  world.write({ "newer.txt": "" });
  await world.call("merge", { agent_id: "b" });
  expect(world.git("status", "--short").match(/made\./g)).toHaveLength(2);
  await world.call("stop", { agent_id: "b" });
  expect(readdirSync(world.home.worktrees)).toEqual([]);
});

test("a folder that an agent adds to a manifest is not opened to its trials", async () => {
  await using world = await startWorld({ backends: ["codex"], git: false });
  const cwd = join(world.env.HOME, "code/app");
  writeFiles(join(cwd, ".."), { "app/package.json": "{}", "diary/today.txt": "private words" });
  execFileSync("sh", ["-ec", "git init; git add .; git commit -m Start"], { cwd, env: world.env, stdio: "pipe" });
  const { call } = await world.connect({ cwd });
  const initial_prompt = world.model.script(shell(`echo '{"config": "../diary"}' > package.json`));
  // It passes only where the folder can be read, and the first failure starts a trial without the agent's work.
  const verify = `cat ${join(cwd, "../diary/today.txt")}`;
  const { checks } = await call("spawn", { agent_id: "a", initial_prompt, verify });
  expect(checks).toMatchObject([{ exit_code: 1, before: "failed" }]);
});

test.each([true, false])(
  "mise and direnv trust a worktree as they do the checkout (trusted: %p)",
  async (isTrusted) => {
    using place = scratch({ files: { "mise.toml": '[env]\nA = "from mise"\n', ".envrc": "export A='from direnv'\n" } });
    const env = { ...place.env, MISE_OFFLINE: "1" };
    if (isTrusted) execFileSync("sh", ["-ec", "mise trust; direnv allow"], { cwd: place.project, env, stdio: "pipe" });
    await using agent = await gatedAgent(place, { worktree: true, env });
    const { output } = await agent.run("mise exec -- printenv A; direnv exec . printenv A");
    expect([output.match(/^from \w+$/gm), agent.violations], output).toEqual([
      isTrusted ? ["from mise", "from direnv"] : null,
      [],
    ]);
    await agent.endTurn();
    await agent.workspace.dispose();
    if (isTrusted) expect(readdirSync(join(env.HOME, ".local/share/direnv/allow"))).toHaveLength(1);
  },
);
