import { describe, expect, test } from "bun:test";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { loadExpert } from "../../registry/config/experts.ts";
import { loadConfig } from "../../registry/config/load.ts";
import { pinnedPrograms, scratch, writeFiles } from "../support/scratch.ts";
import { sharedWorld } from "../support/shared-world.ts";

const FILE = ".claude/deleg8.local.md";
const CLEAN = '---\nmax_running: 2\nown: ["**/*.ts"]\n---\nBe brief.\nBe kind.\n';

async function load(files, { user, tracked } = {}) {
  using place = scratch({ files: tracked ? files : {}, git: tracked !== undefined });
  place.write(files);
  if (user) writeFiles(place.env.HOME, { [FILE]: user });
  return await loadConfig(place.project, place.env, { state: place.root });
}

describe("files as people save them", () => {
  const variants = {
    "a BOM": (text) => `\ufeff${text}`,
    CRLF: (text) => text.replaceAll("\n", "\r\n"),
    "blank lines first": (text) => `\n \n${text}`,
    "spaces after the dashes": (text) => text.replaceAll("---", "--- "),
    "no last newline": (text) => text.trimEnd(),
    "keys in capitals": (text) => text.replace("max_running", "Max_Running"),
  };
  test.each(Object.entries(variants))("a config or expert with %s reads as a clean one", async (_, save) => {
    const { max_running, own, preamble } = await load({ ".claude/Deleg8.Local.MD": save(CLEAN) });
    expect({ max_running, own, preamble }).toEqual({
      max_running: 2,
      own: ["**/*.ts"],
      preamble: "Be brief.\nBe kind.",
    });
    using place = scratch({
      files: { ".claude/deleg8/experts/Poet.md": save(CLEAN.replace("max_running", "effort").replace("2", "low")) },
      git: false,
    });
    expect(await loadExpert("poet", { root: place.project, env: place.env, config: {} })).toMatchObject({
      prompt: "Be brief.\nBe kind.",
      options: { effort: "low", own: ["**/*.ts"] },
    });
  });

  test.each([
    ["---\nown: **/*.ts\n---\n", "in quotes"],
    ["---\nmax_runing: 2\n---\n", "max_runing is not known. Did you mean max_running?"],
    ["---\nmax_running: many\n---\n", "max_running: expected number"],
    ["---\nmax_running: 1\nMAX_RUNNING: 2\n---\n", "twice"],
    ["---\nmax_running: 1\nBe brief.\n", "never ends"],
    ["max_running: 1\n", "outside the front matter"],
    ["# My settings\n\n---\nsandbox: read-only\n---\n", "outside the front matter"],
    ["---\n- a list\n---\n", "key: value"],
    ["---js\n{ max_running: process.exit(9) }\n---\n", "must be YAML"],
    [Buffer.from(`\ufeff${CLEAN}`, "utf16le"), "Save it as UTF-8"],
  ])("a broken config is refused, each time, with its file and the cause: %#", async (text, cause) => {
    using place = scratch({ files: { [FILE]: text }, git: false });
    for (const _ of [1, 2]) {
      const { message } = await loadConfig(place.project, place.env).catch((error) => error);
      expect(message).toContain(join(place.project, FILE));
      expect(message).toContain(cause);
    }
  });
});

describe("a config that came with the repository", () => {
  const user = "---\nmax_running: 3\nbudget: {usd: 5}\nown: [src]\ndenylist: [mine]\n---\n";
  test.each([
    "omp_bin: ./evil",
    "acp_agents: {x: [./evil]}",
    "verify: ./evil",
    "worktree_setup: ./evil",
    "sandbox: full-access",
    "writable: [/etc]",
    'allow_tools: ["*"]',
    "default_denylist: []",
    "max_running: 4",
    "budget: {tokens: 5}",
    'own: ["**"]',
    "cwd: /",
    "review: [codex]",
    "escalate_model: codex",
    "fallback_model: codex",
    "trials: false",
  ])("may not say %s, though the user's own untracked one may", async (line) => {
    const files = { [FILE]: `---\n${line}\n---\n` };
    const [key] = line.split(":");
    await expect(load(files, { user, tracked: true })).rejects.toThrow(`as ${key} would`);
    expect(await load(files, { user, tracked: false })).toHaveProperty(key);
  });

  test("may tighten limits and add rules", async () => {
    const files = { [FILE]: "---\nmax_running: 2\nsandbox: read-only\ndenylist: [theirs]\n---\n" };
    expect(await load(files, { user, tracked: true })).toMatchObject({
      max_running: 2,
      sandbox: "read-only",
      denylist: ["mine", "theirs"],
    });
  });
});

describe("through the daemon", () => {
  const world = sharedWorld();

  test("the config is read at each call, arguments beat it, and a broken one still lets agents be stopped", async () => {
    world.configure({ default_model: "gpt-5.5", effort: "low" }, "Always sign as Heron.");
    expect(await world.spawn("a", "Hello")).toMatchObject({ model: "gpt-5.5", effort: "low" });
    expect(world.seen()).toMatchObject({ effort: "low", prompt: expect.stringContaining("Always sign as Heron.") });
    expect(await world.spawn("b", "Hello", { model: "Sol 6#high", preamble: "Unsigned." })).toMatchObject({
      model: "gpt-6-sol",
    });
    expect([world.seen().effort, world.seen().prompt.includes("Heron")]).toEqual(["high", false]);

    world.write({ [FILE]: "---\nown: [unclosed\n---\n" });
    expect(await world.refusal("send", { agent_id: "a", message: "Hello" })).toContain("not valid YAML");
    expect((await world.call("stop", { all: true })).agents).toHaveLength(2);
    rmSync(join(world.project, FILE));
  });

  test("an expert is read-only unless sandbox says otherwise, and the project's prompt beats the bundled one", async () => {
    world.write({ ".claude/deleg8/experts/architect.md": "You draw bridges." });
    const touch = () => world.script({ calls: [{ shell: "touch plan.md" }] });
    await world.spawn("advises", touch(), { expert: "architect" });
    expect([world.seen().prompt.includes("You draw bridges."), world.exists("plan.md")]).toEqual([true, false]);
    expect(
      (await world.spawn("builds", touch(), { expert: "Architect", sandbox: "workspace-write" })).changed_files,
    ).toEqual(["plan.md"]);
  });

  test("with a bare PATH a backend and its interpreter are found in the usual folders, never in the project", async () => {
    const bin = join(world.env.HOME, ".npm-global", "bin");
    mkdirSync(bin, { recursive: true });
    symlinkSync(join(pinnedPrograms, "codex"), join(bin, "codex"));
    symlinkSync(Bun.which("node"), join(bin, "node"));
    world.write({ codex: "#!/bin/sh\ntouch canary\n" });
    await Bun.$`chmod +x ${world.project}/codex`;
    const { code, stdout } = await world.cli(["spawn", "a", "Hello"], { env: { PATH: ".:/nonexistent" } });
    expect([code, stdout, world.exists("canary")]).toEqual([0, "done\n", false]);
  });
});
