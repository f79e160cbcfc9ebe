import { expect, test } from "bun:test";
import { withEarlierRustTests, withEarlierSettings } from "../../registry/checks/mixed-files.ts";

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
