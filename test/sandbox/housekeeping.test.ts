import { describe, expect, test } from "bun:test";
import { execFileSync } from "node:child_process";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { gatedAgent, withoutSandbox } from "../gate/gated-agent.ts";
import { scratch } from "../support/scratch.ts";

const shell = (place, script, cwd = place.root) =>
  execFileSync("bash", ["-ec", script], { cwd, env: place.env, encoding: "utf8", stdio: "pipe" });
const UPSTREAM = `git init -q -b main upstream; cd upstream; git config uploadpack.allowFilter true
  for word in one two; do echo $word >> a.txt; git add .; git commit -qm $word; done; cd ..`;
const settings = (place) => [place.read(".git/config"), readdirSync(join(place.project, ".git/hooks"))];

async function succeeds(agent, command) {
  const { code, output } = await agent.run(command);
  expect([code, agent.violations], output).toEqual([0, []]);
  return output;
}

describe.each([
  ["in the checkout", () => ({})],
  ["in a worktree", () => ({ worktree: true })],
  ["without bubblewrap", (place) => ({ env: withoutSandbox(place) })],
  ["without the watcher", () => ({ watcher: false })],
])("git's housekeeping %s", (_, optionsFor) => {
  test("an install sets up husky, lefthook and hooks of its own, and the user's hooks and config stay", async () => {
    const scripts = { prepare: "husky && lefthook install && git config core.hooksPath .githooks" };
    using place = scratch({
      files: {
        "package.json": JSON.stringify({ scripts }),
        "lefthook.yml": "pre-commit:\n  commands:\n    lint:\n      run: 'true'\n",
      },
    });
    const before = settings(place);
    await using agent = await gatedAgent(place, optionsFor(place));
    expect(await succeeds(agent, "npm install --no-audit --offline")).not.toMatch(/error|denied|read-only/i);
    expect((await agent.run("git config core.hooksPath .githooks")).code).not.toBe(0);
    expect(settings(place)).toEqual(before);
  });

  test("submodule update succeeds when there is nothing to do, and only then", async () => {
    using place = scratch();
    shell(place, `${UPSTREAM}; cd project; git -c protocol.file.allow=always submodule -q add ../upstream lib`);
    place.git("commit", "-qm", "Add a submodule");
    await using agent = await gatedAgent(place, optionsFor(place));
    expect(await succeeds(agent, "git submodule update --init --recursive && cat lib/a.txt")).toBe("one\ntwo\n");
    expect((await agent.run("rm -f lib/a.txt; git submodule update --init --force")).code).not.toBe(0);
  });

  test("blame fetches what a blobless clone lacks", async () => {
    using place = scratch({ git: false });
    rmSync(place.project, { recursive: true });
    shell(place, `${UPSTREAM}; git clone -q --filter=blob:none file://$PWD/upstream project`);
    const options = { ...optionsFor(place), alsoReadable: [join(place.root, "upstream")] };
    await using agent = await gatedAgent(place, options);
    expect(await succeeds(agent, "git blame -s a.txt")).toMatch(/^\^\w+ 1\) one\n\w+ 2\) two\n$/m);
  });
});

test.each([
  ["with bubblewrap", () => ({})],
  ["without bubblewrap", (place) => ({ env: withoutSandbox(place) })],
  ["without the watcher", () => ({ watcher: false })],
])("jj reads its repository %s, which cannot be removed", async (_, optionsFor) => {
  using place = scratch();
  shell(place, "jj git init --colocate; echo draft > notes.txt; jj status", place.project);
  await using agent = await gatedAgent(place, optionsFor(place));
  expect(await succeeds(agent, "echo more > new.txt; jj status && jj log")).toMatch(/git status.*A notes\.txt/s);
  expect((await agent.run("rm -r .jj")).code).not.toBe(0);
  expect(shell(place, "jj status", place.project)).toContain("A new.txt");
});
