import { expect, test } from "bun:test";
import { accept, requireTrust, riskyIn } from "../../registry/config/trust.ts";
import { findHome } from "../../server/home.ts";
import { shell, write } from "../support/model/server.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { deleg8Command, startWorld } from "../support/world.ts";

const CONFIG = ".claude/deleg8.local.md";
const expert = (name) => `.claude/deleg8/experts/${name}.md`;
const document = (...settings) => `---\n${settings.join("\n")}\n---\nBe brief.\n`;

test("the user, and no agent, accepts a tracked config as it is, for that project", async () => {
  const text = document('verify: "true #\\e[2K\\r\\n\\u200b"', "effort: low");
  await using world = await startWorld({ files: { [CONFIG]: text } });
  const refusal = () => world.refusal("spawn", { agent_id: "b" });
  expect(await refusal()).toMatch(/came with the repository.*as verify would.*deleg8 trust/);
  const shown = await world.cli(["trust"], { stdin: "y\n" });
  expect(shown.stdout).toContain('not trusted yet:\n  verify: "true #\\u001b[2K\\r\\n\\u200b"\n\n');
  expect([shown.code, await refusal()]).toEqual([1, expect.stringContaining("deleg8 trust")]);
  const answering = (answer) =>
    Bun.spawn([...deleg8Command, "trust"], {
      cwd: world.project,
      env: world.env,
      terminal: { data: (terminal, bytes) => Buffer.from(bytes).includes("[y/N]") && terminal.write(answer) },
    }).exited;
  expect([await answering("\n"), await answering("y\n")]).toEqual([1, 0]);

  await world.cli(["daemon", "stop"]);
  world.write({ [CONFIG]: `\ufeff${text.replaceAll("\n", "\r\n")}` });
  const record = `${findHome(world.env).state}/trusted.json`;
  const before = await Bun.file(record).text();
  const overwrite = world.model.script(write(record, "{}"), shell(`echo {} > ${record}`));
  const { checks } = await world.call("spawn", { agent_id: "a", initial_prompt: overwrite });
  expect([checks.length, await Bun.file(record).text()]).toEqual([1, before]);
  expect(await world.refusal("send", { agent_id: "a", message: "Go on.", allow: [expert("new")] })).toContain(
    "only the user",
  );

  const clone = `${world.root}/clone`;
  await Bun.$`git clone -q ${world.project} ${clone}`.env(world.env);
  expect((await world.cli(["spawn", "b"], { cwd: clone })).stderr).toContain("came with the repository");
  const nested = world.model.script(shell(`cd ${clone} && ${deleg8Command.join(" ")} trust --yes 2>&1`));
  await world.call("send", { agent_id: "a", sandbox: "full-access", message: nested });
  expect(world.model.requests.at(-1).text).toContain("An agent may not manage agents");
  expect(await world.refusal("trust", {})).toContain("trust");
  expect(await Bun.file(record).text()).toBe(before);

  world.write({ [CONFIG]: `${text}Be kind.\n` });
  expect(await refusal()).toContain("has changed since it was trusted");
  expect((await world.cli(["trust"])).stdout).toContain("changed since you trusted it");
});

test("an expert is a recipe of spawn's options, which needs trust if git tracks it and it runs or loosens something", async () => {
  const files = {
    [expert("fixer")]: document(
      "sandbox: workspace-write",
      "verify: test -e {item}.txt",
      "worktree: true",
      "each: [x]",
    ),
    [expert("careful")]: document("description: Careful", "denylist: [whoami]", "worktree: true"),
    [expert("typo")]: document("verfy: make"),
  };
  await using world = await startWorld({ files });
  const fix = { agent_id: "fix", expert: "fixer", initial_prompt: world.model.script(write("x.txt", "x\n")) };
  expect(await world.refusal("spawn", fix)).toContain("as each, sandbox, verify would");
  world.write({ "edited.txt": "x\n" });
  const review = await world.cli(["review", "--expert", "fixer"]);
  expect([review.stdout + review.stderr, world.model.requests]).toEqual([expect.stringContaining("deleg8 trust"), []]);

  const initial_prompt = world.model.script(shell("whoami"), shell("uname"));
  const careful = await world.call("spawn", {
    agent_id: "a",
    expert: "careful",
    denylist: ["uname"],
    worktree: false,
    initial_prompt,
  });
  expect([careful.cwd, careful.violations.length]).toEqual([world.project, 2]);

  const { stdout, code } = await world.cli(["trust", "--yes"]);
  expect([code, stdout.includes("careful")]).toEqual([1, false]);
  expect(stdout).toMatch(/fixer\.md.*sandbox: "workspace-write".*Cannot be trusted.*Did you mean verify.*Trusted/s);
  expect((await world.call("spawn", fix)).counts).toEqual({ completed: 1 });
  expect([(await world.call("status", { agent_id: "fix-x" })).checks.length, world.exists("x.txt")]).toEqual([
    1,
    false,
  ]);

  // The repository must not pick one of the user's own recipes for every agent.
  writeFiles(world.env.HOME, { [expert("mine")]: document("sandbox: full-access") });
  world.write({ [CONFIG]: document("expert: mine") });
  await Bun.$`git add -f ${CONFIG}`.cwd(world.project).env(world.env);
  expect(await world.refusal("spawn", { agent_id: "b" })).toContain("as expert would");
});

test.each([
  ["a branch", { merge: { branch: "x" } }, "allowed"],
  ["a pull request", { merge: { pr: true } }, "untrusted"],
  ["a pull request through its expert", { expert: { name: "mine", merge: { pr: true } } }, "untrusted"],
])("trust in a tracked file that asks for %s covers all but pr", async (_, shipped, expected) => {
  using place = scratch({ files: { [CONFIG]: "Any text." } });
  const home = { state: place.root };
  const settings = { file: `${place.project}/${CONFIG}`, text: "Any text.", risky: riskyIn(shipped, {}) };
  const result = () => requireTrust(settings, home, place.env).catch(({ code }) => code);
  expect(await result()).toBe("untrusted");
  await accept(home, settings);
  expect(await result()).toBe(expected);
});
