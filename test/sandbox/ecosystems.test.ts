import { expect, test } from "bun:test";
import { homedir } from "node:os";
import { join } from "node:path";
import { gatedAgent, withoutSandbox } from "../gate/gated-agent.ts";
import { scratch } from "../support/scratch.ts";

// Each builds a small project and runs its test, which prints "passed". Gradle is in daemons.test.ts.
const PROJECTS = {
  C: [
    "make -s",
    {
      Makefile: "test:\n\tcc -o a.out a.c && ./a.out\n",
      "a.c": '#include <stdio.h>\nint main() { puts("passed"); }\n',
    },
  ],
  Rust: [
    "cargo test -q --lib",
    { "Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"\n', "src/lib.rs": "#[test] fn a() {}\n" },
  ],
  Go: ["go run .", { "go.mod": "module a\ngo 1.21\n", "a.go": 'package main\nfunc main() { println("passed") }\n' }],
  Python: [
    "/usr/bin/python3 -m venv --without-pip .venv && .venv/bin/python -c 'import a'",
    { "a.py": 'print("passed")\n' },
  ],
  Node: [
    "npm install --offline -s && npm test -s",
    { "package.json": '{ "scripts": { "test": "node -p \\"\'passed\'\\"" } }' },
  ],
  Java: [
    "java -XX:TieredStopAtLevel=1 A.java",
    { "A.java": 'class A { public static void main(String[] a) { System.out.print("passed"); } }' },
  ],
};

test.each(Object.keys(PROJECTS))(
  "%s builds and tests in the checkout, in a worktree and without bubblewrap",
  async (name) => {
    const [command, files] = PROJECTS[name];
    using place = scratch({ files: { ".gitignore": "target\n.venv\n", ...files } });
    place.env.RUSTUP_HOME = process.env.RUSTUP_HOME ?? join(homedir(), ".rustup");
    for (const options of [{ worktree: true }, {}, { env: withoutSandbox(place) }]) {
      await using agent = await gatedAgent(place, options);
      const { code, output } = await agent.run(command);
      await agent.endTurn();
      expect([code, output, agent.violations]).toEqual([0, expect.stringContaining("passed"), []]);
    }
  },
);
