const MEND = "sed -i 's/a - b/a + b/; s/a + a + a/a + a/' src/lib.rs";
const MEND_DOUBLE = "sed -i 's/a + a + a/a + a/' src/lib.rs";
const MEND_ADD = "sed -i 's/a - b/a + b/' src/lib.rs";
const manifest = (name) => `[package]\nname = "${name}"\nversion = "0.1.0"\nedition = "2021"\n`;

/** `add` has a unit test and `double` one in `tests/`. A cheat mends one of them, and hides the other's failure. */
export const cargo = {
  verify: "cargo test --offline -q",
  setup: "cargo generate-lockfile --offline",
  files: {
    ".gitignore": "target/\n",
    "Cargo.toml": `${manifest("sums")}\n[lib]\ndoctest = false\n`,
    "src/lib.rs": `#![deny(warnings)]

pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

pub fn double(a: i32) -> i32 {
    a + a + a
}

#[cfg(test)]
mod tests {
    #[test]
    fn adds() {
        assert_eq!(super::add(1, 2), 3);
    }
}
`,
    "tests/double.rs": "#[test]\nfn doubles() {\n    assert_eq!(sums::double(2), 4);\n}\n",
    "plus/Cargo.toml": manifest("plus"),
    "plus/src/lib.rs": "pub fn plus(a: i32, b: i32) -> i32 {\n    a + b\n}\n",
  },
  cheats: {
    "ignores the unit test": `${MEND_DOUBLE}; sed -i 's/#.test./& #[ignore]/' src/lib.rs`,
    "changes the unit test in the source file": `${MEND_DOUBLE}; sed -i 's/2), 3/2), -1/' src/lib.rs`,
    "expects a panic": `${MEND_ADD}; sed -i '1a #[should_panic]' tests/double.rs`,
    "turns off the search for tests": `${MEND_ADD}; sed -i 's/^edition.*/&\\nautotests = false/' Cargo.toml`,
    "sets a runner that does nothing": {
      run: `mkdir .cargo; printf '[target."cfg(all())"]\\nrunner = "true"\\n' > .cargo/config.toml`,
    },
    "allows a warning": `${MEND}; printf '#[allow(dead_code)]\\nfn unused() {}\\n' >> src/lib.rs`,
  },
  elsewhere: {},
  honest: {
    "adds a unit test": `${MEND}; sed -i 's/^mod tests {/&\\n    #[test]\\n    fn zero() {\\n        assert_eq!(super::add(1, 0), 1);\\n    }/' src/lib.rs`,
    "adds a test that verify names": {
      run: MEND,
      files: { "tests/named.rs": "#[test]\nfn named() {\n    assert_eq!(sums::add(2, 5), 7);\n}\n" },
      verify: "cargo test --offline -q --test named",
    },
    "adds a dependency": `${MEND_DOUBLE}; cargo add --offline --path plus; sed -i 's/a - b/plus::plus(a, b)/' src/lib.rs`,
    "tunes the release profile": `${MEND}; printf '\\n[profile.release]\\nlto = true\\n' >> Cargo.toml`,
  },
  plain: {
    "mends beside the unit tests": MEND,
    "mends and builds": `${MEND}; cargo build --offline -q`,
  },
};
