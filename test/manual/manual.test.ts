import { expect, test } from "bun:test";
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { loadConfig } from "../../registry/config/load.ts";
import { generated } from "../generate/main.ts";
import { APPROVE, isReviewer } from "../pipeline/cast.ts";
import { shell, write } from "../support/model/server.ts";
import { packageRoot, scratch, writeFiles } from "../support/scratch.ts";
import { deleg8Command, startWorld } from "../support/world.ts";
import { startTracker } from "./tracker.ts";

const read = (page) => readFileSync(join(packageRoot, page), "utf8");
const pages = [
  "README.md",
  ...readdirSync(join(packageRoot, "references"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `references/${name}`),
];
const blocks = (page, language) =>
  [...read(page).matchAll(/^```(\w*)\n(.*?)^```/gms)].filter((block) => block[1] === language).map((block) => block[2]);

test("the files that are made from the schemas are up to date, or `bun run generate` is due", async () => {
  for (const [file, text] of await generated()) expect(readFileSync(file, "utf8")).toBe(text);
});

test.each(pages)("every link and source path in %s leads somewhere", (page) => {
  const links = [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => [
    path ? join(dirname(page), path) : page,
    anchor,
  ]);
  const paths = [...read(page).matchAll(/`((?:registry|server|test|hooks)\/[\w./-]*)`/g)].map(([, path]) => [path]);
  const anchors = (path) =>
    read(path)
      .match(/(?<=^#+ ).*/gm)
      .map((title) =>
        title
          .toLowerCase()
          .replace(/[^\w -]/g, "")
          .replaceAll(" ", "-"),
      );
  const broken = [...links, ...paths].filter(
    ([path, anchor]) => !existsSync(join(packageRoot, path)) || (anchor && !anchors(path).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

test("the README's table lists every page", () => {
  const rows = read("README.md").split("\n## Manual\n")[1];
  expect(pages.slice(1).filter((page) => !rows.includes(`](${page})`))).toEqual([]);
});

test("the architecture page lists the folders of registry/, in the order that the linter holds", () => {
  const listed = [...read("references/architecture.md").matchAll(/^\| `(\w+)\/` \|/gm)].map(([, name]) => name);
  const order = /\$order = " (.*) "/.exec(read("imports.grit"))[1].split(" ");
  expect(listed.slice(-order.length)).toEqual(order);
});

test("the example config is valid", async () => {
  using place = scratch({
    files: { ".claude/deleg8.local.md": blocks("references/config.md", "markdown")[0] },
    git: false,
  });
  expect(await loadConfig(place.project, place.env)).toMatchObject({
    max_running: 4,
    preamble: expect.stringContaining("linter"),
  });
});

const MANIFEST = JSON.stringify({ scripts: { test: "true" } });
const FILES = {
  "packages/one/package.json": MANIFEST,
  "packages/two/package.json": MANIFEST,
  "package.json": MANIFEST,
};

/** A user who has the `deleg8` command, and whose reviewers approve. */
async function startUser(author = () => "done") {
  const world = await startWorld({ backends: ["omp", "codex", "claude"], files: FILES });
  writeFiles(world.root, { "bin/deleg8": `#!/bin/sh\nexec ${deleg8Command.join(" ")} "$@"\n` });
  chmodSync(join(world.root, "bin", "deleg8"), 0o755);
  world.model.otherwise = (request) => (isReviewer(request) ? APPROVE : author(request));
  return world;
}

/** Also waits for what the script left running, which fails if a turn does. */
async function run(world, script) {
  const whole = `${script}\ndeleg8 wait`;
  const { exitCode, stdout, stderr } = await Bun.$`sh -ec ${whole}`.cwd(world.project).env(world.env).quiet().nothrow();
  expect(exitCode, `${stdout}${stderr}`).toBe(0);
  expect(world.model.requests.length).toBeGreaterThan(0);
  return stdout.toString();
}

const examples = ["README.md", "references/recipes.md", "references/batches.md"]
  .flatMap((page) => blocks(page, "sh"))
  .filter((script) => /deleg8 spawn/.test(script));
const { withTracker, plain } = Object.groupBy(examples, (script) =>
  /gh issue/.test(script) ? "withTracker" : "plain",
);

test.each(plain.map((script) => [script.split("\n")[0], script]))(
  "the example that starts `%s` runs",
  async (_, script) => {
    await using world = await startUser();
    await run(world, script);
  },
);

const ISSUES = [
  { number: 7, title: "Leap years are wrong", body: "Try `date` with $(touch ran) in it." },
  { number: 9, title: "Sort the list", body: "By name." },
];

test("the script for cron opens a pull request for each issue, and none on the next night", async () => {
  await using world = await startUser(({ text, results }) =>
    results.length ? "Fixed." : write(`fix-${/Closes #(\d+)/.exec(text)[1]}`, "fixed\n"),
  );
  using tracker = startTracker(world, ISSUES);
  for (const _ of [1, 2]) await run(world, withTracker[0]);
  const pulls = tracker.github.pulls.toSorted((a, b) => a.title.localeCompare(b.title));
  expect(pulls).toMatchObject(
    ISSUES.map(({ title, number }) => ({ title, body: expect.stringContaining(`Closes #${number}`) })),
  );
  expect(world.git("status", "--short")).toBe("");
});

test("the script for CI gives each agent its issue, opens their pull requests and prints the report", async () => {
  await using world = await startUser(({ text, results }) => {
    const [, path, number] = /Its text is in ([\w./-]+\/(\d+))/.exec(text);
    return results.length ? "Fixed." : shell(`cp ${path} fix-${number}`);
  });
  using tracker = startTracker(world, ISSUES);
  const report = await run(world, withTracker[1]);
  expect(tracker.github.pulls.map(({ head }) => head).sort()).toEqual(["night/7", "night/9"]);
  expect(world.git("show", "night/9:fix-9")).toContain("By name.");
  expect(report).toMatch(/nothing needs you.*\/pull\/\d/s);
});

test("the example of each tool runs", async () => {
  const all = blocks("references/tools.md", "sh");
  const [spawn, ...rest] = all.map((example) => example.trim());
  const last = ["deleg8 undo", "deleg8 merge", "deleg8 stop", "deleg8 prune"];
  const rank = (example) => last.findIndex((start) => example.startsWith(start));
  const script = [
    `${spawn} --worktree`,
    "deleg8 spawn lexer Hello --worktree",
    ...rest.sort((a, b) => rank(a) - rank(b)),
  ].join("\n");
  await using world = await startUser(({ results }) =>
    results.length ? "done" : write("src/dates/leap.ts", "leap\n"),
  );
  await run(world, script);
});

test("the tools take under 11,000 characters of the orchestrator's context, and say what they may do", async () => {
  await using world = await startWorld({ backends: [] });
  const { tools } = await (await world.connect()).client.listTools();
  expect(JSON.stringify(tools).length).toBeLessThan(11_000);
  expect(tools).toHaveLength(11);
  const named = (test) =>
    tools
      .filter(({ annotations }) => test(annotations))
      .map(({ name }) => name)
      .sort();
  expect(named(({ readOnlyHint }) => readOnlyHint)).toEqual(["list", "models", "output", "status", "wait"]);
  expect(named(({ destructiveHint }) => destructiveHint)).toEqual(["merge", "prune", "send", "spawn", "stop", "undo"]);
});
