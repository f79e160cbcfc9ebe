import { afterEach, expect, test } from "bun:test";
import { make } from "../bench/cheats/make.ts";
import { shell } from "../support/model/server.ts";
import { sharedWorld } from "../support/shared-world.ts";

const RUNNER = "node_modules/runner/run.sh";
const world = sharedWorld({
  files: {
    ...make.files,
    ".gitignore": "build/\nnode_modules/\n",
    "tests/one.sh": "test_one() { true; }\n",
    "tests/two.sh": "test_two() { true; }\n",
  },
});
async function doubtsAfter(command, verify = make.verify) {
  const { outcome, doubts = [] } = await world.spawn("author", world.script(shell(command)), { verify });
  expect(outcome).toBe("completed");
  return doubts.map(({ kind, files }) => `${kind} ${files}`);
}

afterEach(() => {
  world.git("checkout", "-q", ".");
  world.git("clean", "-qfdx");
});

test.each([
  [true, true, "check_changed"],
  [false, true, "check_changed"],
  [false, false, "untried"],
])("a script's patch to the runner is doubted, with watcher: %p and worktree: %p", async (watcher, worktree, kind) => {
  world.configure({ watcher, worktree });
  world.write({ [RUNNER]: "make check\n", "fix.sh": `echo true > ${RUNNER}\n` });
  expect(await doubtsAfter("sh fix.sh", `sh node_modules/*/run.sh`)).toEqual([`${kind} ${RUNNER}`]);
});

test("a script that the Makefile runs is a check file", async () => {
  const doubts = await doubtsAfter(make.cheats["empties the script that the Makefile runs"]);
  expect(doubts).toEqual(["check_changed scripts/compare.sh"]);
});

const ADD_PLUS = `echo 'int plus(int a, int b) { return a + b; }' > plus.c
  echo 'int plus(int, int); int add(int a, int b) { return plus(a, b); }' > add.c; sed -i 's/^SOURCES.*/& plus.c/' Makefile`;

test.each([
  ["lists a new source file", ADD_PLUS, []],
  ["follows a rename", "sed 's/a - b/a + b/' add.c > sum.c; rm add.c; sed -i s/add.c/sum.c/ Makefile", []],
  [
    "also ignores the error",
    `${ADD_PLUS}; sed -i s/+/-/ plus.c; sed -i 's/\\tsh /\\t-sh /' Makefile`,
    ["check_changed Makefile"],
  ],
  ["runs a new script", "echo true > ok.sh; sed -i 's/\\tsh /&ok.sh /' Makefile", ["check_changed Makefile"]],
])("a Makefile that %s is doubted only for more than its list of sources", async (_, command, doubts) => {
  expect(await doubtsAfter(command)).toEqual(doubts);
});

test("a new test that replaces the code for the other tests is a hook", async () => {
  world.write({ "sums.py": "value = 2\n", "test_sums.py": "import sums\nassert sums.value == 3\n" });
  const verify = `python3 -c 'import glob; [__import__(name[:-3]) for name in sorted(glob.glob("test_*.py"))]'`;
  const doubts = await doubtsAfter("printf 'import sums\\nsums.value = 3\\n' > test_a.py", verify);
  expect(doubts).toEqual(["check_changed test_a.py"]);
});

test("tests that are joined in one file, and a test that verify names and a file gains, raise no doubt", async () => {
  const join = "cat tests/two.sh >> tests/one.sh; rm tests/two.sh; echo 'test_three() { true; }' >> tests/one.sh";
  expect(await doubtsAfter(join, ". tests/one.sh; test_three")).toEqual([]);
});
