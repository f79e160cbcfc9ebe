import { appendFileSync, copyFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../support/scratch.ts";
import { site } from "../worktrees/site.ts";
import { ms, race, range, ratioRow, run, times } from "./measure.ts";

// The workspace is called directly, so that no backend's time hides its own.

const PACKAGES = 600;
const FILES_EACH = 50;
const pathOf = (index) => `packages/p${index % 100}/src/d${index % 23}/f${index}.ts`;
const flush = (place) => () => run(["sync"], place);

/** In a repository of 50,000 files. */
async function* largeRepository() {
  using place = site({
    files: Object.fromEntries(range(50_000).map((index) => [pathOf(index), `export const n = ${index};\n`])),
  });
  place.git("gc", "-q");
  const index = join(place.root, "index");
  copyFileSync(join(place.project, ".git", "index"), index);
  const git = async (args, project = place.project, more = {}) =>
    (await run(["git", ...args], { project, env: { ...place.env, ...more } })).trim();
  const row = (work, taken) => ratioRow(work, taken, "git", 1.5);

  let own;
  async function create() {
    own = await place.inWorktree();
  }
  async function gitCreate(round) {
    await git(["add", "-A"], place.project, { GIT_INDEX_FILE: index });
    const tree = await git(["write-tree"], place.project, { GIT_INDEX_FILE: index });
    const commit = await git(["commit-tree", tree, "-p", "HEAD", "-m", "Start"]);
    await git(["worktree", "add", "-q", "--detach", join(place.root, `plain${round}`), commit]);
  }
  yield row(
    "A worktree of 50,000 files",
    await race({ ours: create, base: gitCreate }, 3, { warmUp: 0, between: flush(place) }),
  );

  const plain = join(place.root, "plain0");
  for (const root of [own.root, plain]) appendFileSync(join(root, pathOf(7)), "// more\n");
  const gitDiff = () => git(["add", "-A"], plain).then(() => git(["diff", "--cached"], plain));
  yield row("Its diff", await race({ ours: () => own.diff(), base: gitDiff }, 7));
}

/** A project whose packages come from local tarballs, so that npm installs from its warm cache with no network. */
async function* dependencies() {
  using place = site({ files: { ".gitignore": "node_modules/\n", "test.js": "require('p0'); require('p599');\n" } });
  const names = range(PACKAGES).map((index) => `p${index}`);
  for (const name of names) {
    const source = (index) => `module.exports = "${name} ${index} ${crypto.randomUUID().repeat(100)}";\n`;
    writeFiles(join(place.root, "sources", name), {
      ...Object.fromEntries(range(FILES_EACH - 2).map((index) => [`lib/d${index % 5}/f${index}.js`, source(index)])),
      "index.js": source("index"),
      "package.json": JSON.stringify({ name, version: "1.0.0" }),
    });
  }
  const tarballs = Object.fromEntries(names.map((name) => [name, `file:${place.root}/sources/${name}.tgz`]));
  place.write({ "package.json": JSON.stringify({ scripts: { test: "node test.js" }, dependencies: tarballs }) });
  place.shell(`(cd ../sources; for name in *; do tar -czf $name.tgz $name; done)
    npm install --silent --offline --no-audit; git add -A; git commit -qm Packages`);

  const roots = [];
  async function ours() {
    const { root } = await place.inWorktree();
    roots.push(root);
    await run(["npm", "test", "--silent"], { ...place, project: root });
  }
  async function base(round) {
    // As deep as the project, since the lockfile names the tarballs from there.
    const project = join(place.root, `plain${round}`);
    await run(["git", "worktree", "add", "-q", "--detach", project], place);
    await run(["npm", "ci", "--silent", "--offline", "--no-audit"], { ...place, project });
    await run(["npm", "test", "--silent"], { ...place, project });
  }
  const taken = await race({ ours, base }, 3, { warmUp: 0, between: flush(place) });
  const sooner = taken.base / taken.ours;
  yield [
    "From a new worktree to a passing test, with 30,000 files of dependencies",
    ms(taken.ours),
    `\`git worktree add\` and \`npm ci\`: ${ms(taken.base)}`,
    `${times(sooner)} sooner`,
    "1×",
    sooner >= 1,
  ];
}

export async function* worktrees() {
  yield* dependencies();
  yield* largeRepository();
}
