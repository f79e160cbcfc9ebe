import { rmSync } from "node:fs";
import { join } from "node:path";
import { gatedAgent } from "../gate/gated-agent.ts";
import { scratch, writeFiles } from "../support/scratch.ts";
import { over, race, range, ratioRow, run, times } from "./measure.ts";

/** What the gate, the sandbox and the watcher add to a command, called directly so that no backend's time hides it. */

const plainly = (command, place) => () => run(["bash", "-c", command], place);
const gated = (command, agent) => async () => {
  const { code, output, note } = await agent.run(command);
  if (code !== 0 || note) throw new Error(`${command}: ${output} ${note}`);
};

export async function* command() {
  using place = scratch();
  await using agent = await gatedAgent(place, { own: ["src/**"] });
  const rules = {
    network: { allowedDomains: [], deniedDomains: [] },
    filesystem: { denyRead: ["~/.ssh"], allowWrite: [place.project], denyWrite: [] },
  };
  const { SandboxManager } = await import("@anthropic-ai/sandbox-runtime");
  await SandboxManager.initialize(rules);
  const rivals = {
    plain: plainly("true", place),
    ours: gated("true", agent),
    codex: () =>
      run([nativeCodex, "sandbox", "-c", 'sandbox_mode="workspace-write"', "--", "bash", "-c", "true"], place),
    runtime: async () => run(["sh", "-c", await SandboxManager.wrapWithSandbox("true")], place),
  };
  const { plain, ...taken } = await race(rivals, 40).finally(() => SandboxManager.reset());
  const [ours, codex, runtime] = Object.values(taken).map((time) => time - plain);
  const ratio = ours / Math.min(codex, runtime);
  yield [
    "Time added to one command",
    over(ours),
    `Codex: ${over(codex)}; sandbox-runtime: ${over(runtime)}`,
    times(ratio),
    "0.5×",
    ratio <= 0.5,
  ];
}

/** The program itself, without the Node script that starts it. */

const [nativeCodex] = new Bun.Glob("@openai/codex-linux-*/vendor/*/bin/codex").scanSync({
  cwd: join(import.meta.dir, "..", "node_modules"),
  absolute: true,
});

export async function* toolchains() {
  const unit = (n) =>
    range(150)
      .map((f) => `int f${n}_${f}(int x) { int s = 0; for (int i = 0; i < x; i++) s += i * ${f} % (x + 1); return s; }`)
      .join("\n");
  const Makefile =
    "build/all.a: $(patsubst %.c,build/%.o,$(wildcard *.c))\n\tar rc $@ $^\nbuild/%.o: %.c\n\tmkdir -p build && cc -O2 -c -o $@ $<\n";
  using place = scratch({
    files: {
      Makefile,
      ".gitignore": "build/\nnode_modules/\n",
      ...Object.fromEntries(range(24).map((n) => [`u${n}.c`, unit(n)])),
    },
  });
  const packages = join(place.root, "packages");
  for (const p of range(100)) {
    const files = Object.fromEntries(
      range(299).map((f) => [`lib/d${f % 10}/f${f}.js`, `exports.n = ${p * f};\n`.repeat(50)]),
    );
    writeFiles(join(packages, `p${p}`, "package"), {
      ...files,
      "package.json": JSON.stringify({ name: `p${p}`, version: "1.0.0" }),
    });
    await run(["tar", "czf", `${packages}/p${p}.tgz`, "-C", `${packages}/p${p}`, "package"], place);
  }
  const dependencies = Object.fromEntries(range(100).map((p) => [`p${p}`, `file:${packages}/p${p}.tgz`]));
  place.write({ "package.json": JSON.stringify({ name: "app", dependencies }) });

  await using agent = await gatedAgent(place);
  async function between() {
    for (const made of ["build", "node_modules"]) rmSync(join(place.project, made), { recursive: true, force: true });
    await run(["sync"], place);
  }
  const compare = (command, rounds) =>
    race({ ours: gated(command, agent), base: plainly(command, place) }, rounds, { warmUp: 1, between });
  yield ratioRow("A compile, `make -j2`", await compare("make -s -j2", 5), "plain", 1.05);
  yield ratioRow(
    "`npm install` of 30,000 files",
    await compare("npm install --offline --no-audit --silent", 3),
    "plain",
    1.5,
  );
  yield ratioRow("`bun install` of the same", await compare("bun install --silent --no-save", 3), "plain", 3);
}

export async function* files() {
  using place = scratch();
  await using agent = await gatedAgent(place);
  const making = (folder) =>
    `for d in $(seq 100); do mkdir -p ${folder}/$d; for f in $(seq 1000); do echo $f > ${folder}/$d/$f; done; done`;
  const rivals = { ours: gated(making("ours"), agent), base: plainly(making("../plain"), place) };
  yield ratioRow("100,000 new files", await race(rivals, 1, { warmUp: 0 }), "plain", 3);
}
