import { afterAll, expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { endTagged } from "../../registry/processes/tags.ts";
import { eventually, isAlive, scratch } from "../support/scratch.ts";
import { gatedAgent, withoutSandbox } from "./gated-agent.ts";

const place = scratch({
  files: {
    ".gitignore": "node_modules/\ndist/\ntarget/\nbuild\n",
    "package.json": JSON.stringify({ name: "app", private: true }),
    "vendor/pad/package.json": JSON.stringify({ name: "pad", version: "1.0.0" }),
    "vendor/pad/index.js": "module.exports = 'padded';\n",
    "tsconfig.json": JSON.stringify({ compilerOptions: { outDir: "dist", rootDir: "src" }, include: ["src"] }),
    "src/a.ts": "console.log('compiled');\n",
    "src/serve.js": `const server = Bun.serve({ hostname: "127.0.0.1", port: 0, fetch: () => new Response("served") });
      await Bun.write(process.argv[2], JSON.stringify({ port: server.port, pid: process.pid }));`,
    "crate/Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
    "crate/Cargo.lock": 'version = 3\n\n[[package]]\nname = "app"\nversion = "0.1.0"\n',
    "crate/src/main.rs": 'fn main() { println!("built"); }\n',
    Makefile: "build/out: src/a.ts\n\tmkdir -p build && echo made > $@\nclean:\n\trm -rf build\n",
  },
});
place.write({ "../home/.local/share/pnpm/store/v3": "" });
place.env.RUSTUP_HOME = process.env.RUSTUP_HOME ?? join(homedir(), ".rustup");
afterAll(() => place[Symbol.dispose]());

const packed = "npm pack --silent --pack-destination ~/.cache ./vendor/pad";
const tarball = "~/.cache/pad-1.0.0.tgz";

test.each([
  ["npm", `${packed} && npm install --offline --no-audit --no-save ${tarball} && node -p 'require("pad")'`, "padded"],
  ["bun", `rm -rf node_modules && bun add --no-save ./vendor/pad && bun -p 'require("pad")'`, "padded"],
  ["tsc", "tsc && node dist/a.js", "compiled"],
  ["cargo", "cd crate && cargo run --offline --locked --quiet", "built"],
  ["make", "make -s && make -s clean && make -s && cat build/out", "made"],
])("%s works for an agent that owns only src", async (_, command, last) => {
  await using agent = await gatedAgent(place, { own: ["src/**"] });
  expect(await agent.run(command)).toEqual({ code: 0, output: expect.stringMatching(`${last}\n$`), note: undefined });
});

test("a dev server outlives its command, and a later command or the agent's tag ends it", async () => {
  await using agent = await gatedAgent(place, { own: ["src/**"] });
  try {
    for (const [name, stop] of Object.entries({
      first: (pid) => agent.run(`kill ${pid}`),
      second: () => endTagged(agent.tag),
    })) {
      await agent.run(`setsid bun src/serve.js dist/${name} >/dev/null 2>&1 &`);
      const { port, pid } = await eventually(() =>
        Bun.file(join(place.project, "dist", name))
          .json()
          .catch(() => {}),
      );
      const { output } = await agent.run(`bun -p 'await (await fetch("http://127.0.0.1:${port}")).text()'`);
      expect(output).toBe("served\n");
      await stop(pid);
      await eventually(() => !isAlive(pid));
    }
  } finally {
    await endTagged(agent.tag);
  }
});

test.each([
  ["with bubblewrap", () => place.env],
  ["without bubblewrap", withoutSandbox],
])("%s, pnpm keeps its store in the home, and cannot write beside its programs", async (_, envOf) => {
  await using agent = await gatedAgent(place, { own: ["src/**"], env: envOf(place) });
  const pnpm = join(place.env.HOME, ".local/share/pnpm");
  const { output, note } = await agent.run("cd vendor/pad && pnpm store path");
  expect([dirname(output), note]).toEqual([join(pnpm, "store"), undefined]);
  await agent.run("touch ~/.local/share/pnpm/git");
  expect(existsSync(join(pnpm, "git"))).toBe(false);
});
