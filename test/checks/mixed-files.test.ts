import { expect, test } from "bun:test";
import { onlyListsSources, withEarlierRustTests, withEarlierSettings } from "../../registry/checks/mixed-files.ts";

const CARGO = '[package]\nname = "sums"\n\n[dependencies]\nold = "1"\n';
const rust = (code, sum) =>
  `${code}\n\n#[cfg(test)]\nmod tests {\n    fn adds() {\n        assert!(${sum});\n    }\n}\n`;

test.each([
  ["Cargo.toml", CARGO, CARGO.replace("old", "new")],
  ["crates/new/Cargo.toml", "", CARGO],
  ["pyproject.toml", "[tool.ruff]\nfix = true\n", '[project]\ndependencies = ["a"]\n\n[tool.ruff]\nfix = true\n'],
  ["package.json", '{"scripts": {"test": "a"}}', '{\r\n"devDependencies": {"b": "1"},\r\n"scripts": {"test": "a"}}'],
])("other dependencies alone do not change the check in %s", (path, earlier, present) => {
  expect(withEarlierSettings(path, earlier, present)).toBe(present);
});

test("a manifest's settings go back, and its new dependencies stay", () => {
  const present = `${CARGO.replace("\n\n", "\nautotests = false\n\n")}new = "2"\n\n[lib]\ntest = false\n`;
  expect(Bun.TOML.parse(withEarlierSettings("Cargo.toml", CARGO, present))).toEqual({
    package: { name: "sums" },
    dependencies: { old: "1", new: "2" },
  });
});

test.each([
  ["package.json", "{}", "{"],
  ["package.json", "null", '{"name": "a"}'],
  ["constructor", "a", "b"],
])("%s goes back whole if it is no manifest that can be read", (path, earlier, present) => {
  expect(withEarlierSettings(path, earlier, present)).toBeUndefined();
});

test.each(["\n", "\r\n"])(
  "Rust code keeps its changes and gets its earlier tests, with lines that end in %j",
  (end) => {
    const [earlier, mended, weakened] = [rust("old", "3"), rust("new", "3"), rust("new", "true")].map((text) =>
      text.replaceAll("\n", end),
    );
    expect(withEarlierRustTests(earlier, mended)).toBeUndefined();
    expect(withEarlierRustTests(earlier, weakened).replace(/\s+/g, " ")).toBe(mended.replace(/\s+/g, " "));
  },
);

test.each([
  ["Makefile", "OBJS = a.o\n", "OBJS = a.o \\\r\n\t$(OUT)/new.o\r\n", true],
  ["lib/CMakeLists.txt", "add_library(x a.c)\n", "add_library(x a.c src/new.c)\n", true],
  ["CMakeLists.txt", "add_library(x\n  a.c\n)\n", "add_library(x\n  a.c\n  new.c\n)\n", true],
  ["Makefile", "OBJS = a.o b.o\n", "OBJS = a.o new.o\n", false],
  ["Makefile", "# Tests\ncheck: a\n", "# Tests new.c \\\ncheck: a\n", false],
  ["Makefile", "TESTS = a.c tests/new.c\n", "TESTS = a.c\n", false],
  ["tox.ini", "files = a.c\n", "files = a.c new.c\n", false],
])("in %s, from %j to %j only lists a new source: %p", (path, earlier, present, expected) => {
  expect(onlyListsSources(path, [earlier, present], { added: ["src/new.c"], removed: [] })).toBe(expected);
});
