import { expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import manifest from "../../.claude-plugin/plugin.json";
import { version } from "../../package.json";
import { loadExpert } from "../../registry/config/experts.ts";
import { parseDocument } from "../../registry/config/front-matter.ts";
import { config } from "../../registry/schemas/config.ts";
import { operations } from "../../server/operations.ts";
import { packageRoot } from "../support/scratch.ts";

const read = (path) => readFileSync(join(packageRoot, "skill", path), "utf8");
const examples = (path, language) =>
  [...read(path).matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, "gms"))].map(([, code]) => code);

test("the plugin has the package's version, by which Claude Code notices an update", () => {
  expect(manifest.version).toBe(version);
});

test("the skill names each phrase that should load it", () => {
  const { description } = parseDocument(read("SKILL.md"), "SKILL.md").settings;
  const phrases = ["fan out", "parallelize", "waves", "delegate", "subagents", "second opinion", "let codex do it"];
  for (const phrase of [...phrases, "survived two fixes"]) expect(description).toContain(phrase);
});

test("the skill stays short, and teaches batches, asking, doubts, review and landing", () => {
  const skill = read("SKILL.md");
  expect(skill.length).toBeLessThan(6500);
  const options = ["each:", "review:", "escalate_model:", "fallback_model:", "merge: true", "pr: true", "sync: true"];
  for (const word of [...options, "blocked", "allow", "doubts", "check_files: []"]) expect(skill).toContain(word);
  expect(skill).toMatch(/The user's to decide:[^#]*push \(`pr`\)[^#]*`deleg8 trust`/);
});

test("the calls and settings in the skill's examples are ones that deleg8 accepts", () => {
  const called = [];
  const tools = Object.entries(operations).filter(([, { tool }]) => tool);
  const checks = tools.map(
    ([, { input }]) =>
      (given) =>
        called.push(input.parse(given)),
  );
  for (const code of ["SKILL.md", "references/recipes.md"].flatMap((path) => examples(path, "js"))) {
    new Function(...tools.map(([name]) => name), code)(...checks);
  }
  expect(called.length).toBeGreaterThan(10);
  const [yaml] = examples("references/recipes.md", "yaml");
  expect(config.parse(parseDocument(yaml, "recipes.md").settings).max_running).toBe(4);
});

test.each(["architect", "plan-reviewer", "scope-analyst", "code-reviewer", "security-analyst"])(
  "the expert %s has a role, both modes, its uses and a format for findings",
  async (name) => {
    const { prompt, schema } = await loadExpert(name, { root: "/not/there", env: { HOME: "/not/there" } });
    const parts = ["# Role", "## When you are the right", "## When you are not", "## Advising", "## Implementing"];
    for (const part of [...parts, "confidence", "P0"]) expect(prompt).toContain(part);
    expect(schema?.required).toEqual(/reviewer|security/.test(name) ? ["verdict", "findings"] : undefined);
  },
);
