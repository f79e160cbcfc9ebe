import { expect, test } from "bun:test";
import { localCrates, manifest } from "../support/crates.ts";
import { needs } from "../support/programs.ts";
import { site } from "./site.ts";

needs("cargo", "cc");

const number = (value) => `pub fn number() -> u32 { ${value} }\n`;
const COMPILED = "cargo run 2>&1 | sed -n 's/ *Compiling \\([a-z]*\\).*/\\1/p; /^[0-9]/p' | sort | xargs";

test("a worktree compiles all that comes from the project's files, and none of the user's other crates", async () => {
  using place = site({
    files: {
      ".gitignore": "/target\n",
      "Cargo.toml": manifest("app", '[dependencies]\nplain = "1"\nmade = "1"\nreader = "1"\nown = { path = "own" }\n'),
      "src/main.rs":
        'fn main() { println!("{}{}{}{}", plain::number(), made::number(), reader::number(), own::number()) }',
      "own/Cargo.toml": manifest("own"),
      "own/src/lib.rs": number(4),
      "setting.rs": number(3),
    },
  });
  const generating = (body) => ({
    "build.rs": `fn main() { let out = std::path::PathBuf::from(std::env::var("OUT_DIR").unwrap()); ${body} }`,
    "src/lib.rs": 'include!(concat!(env!("OUT_DIR"), "/made.rs"));',
  });
  localCrates(place, {
    plain: { "src/lib.rs": number(1) },
    made: generating(`std::fs::write(out.join("made.rs"), "${number(2)}").unwrap();`),
    reader: generating(`let file = out.ancestors().nth(5).unwrap().join("setting.rs");
      println!("cargo:rerun-if-changed={}", file.display()); std::fs::copy(file, out.join("made.rs")).unwrap();`),
  });
  expect(place.shell(COMPILED)).toBe("1234 app made own plain reader");

  const agent = await place.inWorktree();
  // Cargo goes by the time of a file, so it would miss these changes.
  agent.shell(
    "sed -i.old 's/{ [34] }/{ 9 }/' setting.rs own/src/lib.rs; touch -t 200001010000 setting.rs own/src/lib.rs",
  );
  expect(agent.shell("find target -type f -exec ls -i {} +").match(/^ *\d+/gm)).not.toContainAnyValues(
    place.shell("find target -type f -exec ls -i {} +").match(/^ *\d+/gm),
  );
  expect(agent.shell(COMPILED)).toBe("1299 app own reader");
  expect(await agent.diff()).not.toContain("target/");

  await using trial = await agent.open().scratch({}, []);
  expect(place.shell(COMPILED, trial.root)).toBe("1234 app own reader");
});
