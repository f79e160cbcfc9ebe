import { expect, test } from "bun:test";
import { chmodSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { loadConfig } from "../../registry/config/load.ts";
import { generated } from "../generate/main.ts";
import { write } from "../support/model/server.ts";
import { packageRoot, scratch, writeFiles } from "../support/scratch.ts";
import { deleg8Command, startWorld } from "../support/world.ts";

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

async function runScript(script, prepare) {
  const manifest = JSON.stringify({ scripts: { test: "true" } });
  const files = {
    "packages/one/package.json": manifest,
    "packages/two/package.json": manifest,
    "package.json": manifest,
  };
  await using world = await startWorld({ backends: ["omp", "codex"], files });
  writeFiles(world.root, { "bin/deleg8": `#!/bin/sh\nexec ${deleg8Command.join(" ")} "$@"\n` });
  chmodSync(join(world.root, "bin", "deleg8"), 0o755);
  const approval = JSON.stringify({ verdict: "approve", findings: [] });
  world.model.otherwise = ({ text }) => (text.includes("request_changes") ? approval : "done");
  await prepare?.(world);
  const { exitCode, stderr } = await Bun.$`bash -ec ${script}`.cwd(world.project).env(world.env).quiet().nothrow();
  expect(exitCode, stderr.toString()).toBe(0);
  expect(world.model.requests.length).toBeGreaterThan(0);
}

const examples = ["README.md", "references/recipes.md", "references/batches.md"]
  .flatMap((page) => blocks(page, "sh"))
  .filter((script) => /deleg8 spawn/.test(script));
test.each(examples.map((script) => [script.split("\n")[0], script]))("the example that starts `%s` runs", (_, script) =>
  runScript(script),
);

test("the example of each tool runs", () => {
  const all = blocks("references/tools.md", "sh");
  const [spawn, ...rest] = all.map((example) => example.trim());
  const last = ["deleg8 undo", "deleg8 merge", "deleg8 stop", "deleg8 prune"];
  const rank = (example) => last.findIndex((start) => example.startsWith(start));
  const script = [
    `${spawn} --worktree`,
    "deleg8 spawn lexer Hello --worktree",
    ...rest.sort((a, b) => rank(a) - rank(b)),
  ].join("\n");
  return runScript(script, ({ model }) => {
    model.otherwise = ({ results }) => (results.length ? "done" : write("src/dates/leap.ts", "leap\n"));
  });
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
