import { expect, test } from "bun:test";
import { join } from "node:path";
import { findProject } from "../../registry/git/project.ts";
import { isTracked } from "../../registry/git/tracked.ts";
import { site } from "../worktrees/site.ts";

test("a project is the top of the checkout by real path, else the folder", () => {
  using world = site({ files: { "src/deep/a": "a" } });
  world.shell("ln -s project/src ../link; git worktree add -q ../linked; mkdir src/.git ../plain");
  expect(findProject(join(world.root, "link/deep"))).toEqual({ root: world.project, git: true });
  expect(findProject(join(world.root, "linked/src"))).toEqual({ root: join(world.root, "linked"), git: true });
  expect(findProject(join(world.root, "plain"))).toEqual({ root: join(world.root, "plain"), git: false });
});

const FILE = "mkdir .claude; echo x > .claude/c.md";
const ELSEWHERE = "mkdir other; echo x > other/c.md";

test.each([
  ["a committed file", true, `${FILE}; git add .`],
  ["an untracked file beside a tracked one", false, `${FILE}; touch .claude/s; git add .claude/s`],
  ["a missing file", false, ":"],
  ["a file outside git", false, `${FILE}; rm -rf .git`],
  ["a tracked symlink", true, "mkdir .claude; echo x > ../c; ln -s ../../c .claude/c.md; git add ."],
  ["a file in a tracked symlinked folder", true, `${ELSEWHERE}; ln -s other .claude; git add .claude`],
  ["a tracked file behind an untracked symlink", true, `${ELSEWHERE}; git add .; ln -s other .claude`],
  ["a file in a submodule", true, `${FILE}; cd .claude; git init -q; git add .; git commit -qm x; cd ..; git add .`],
  ["a file tracked in another letter case", true, `${FILE}; mkdir .Claude; touch .Claude/C.md; git add .Claude`],
  ["an untracked file in a project that is a submodule", false, `${FILE}; cd ..; git init -q; git add project`],
])("%s came with the repository: %p", async (_, tracked, setup) => {
  using world = site();
  world.shell(setup);
  expect(await isTracked(join(world.project, ".claude/c.md"), { ...world.env, GIT_DIR: "/nowhere" })).toBe(tracked);
});
