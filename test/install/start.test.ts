import { expect, test } from "bun:test";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { dependencies, engines, version } from "../../package.json";
import { SILENT, startHook } from "../plugin/hook.ts";
import { packageRoot, scratch, writeFiles } from "../support/scratch.ts";
import { freshClone, newMachine, run } from "./machine.ts";
import { TRAPS } from "./main-job.ts";

const launcher = (root) => ["/bin/sh", join(root, "server", "deleg8.sh")];

test("no way of starting loads the project's bunfig.toml, .env or tsconfig.json, or runs its own bun", async () => {
  const tsconfig = { compilerOptions: { paths: { "*": ["./trap.ts"] } } };
  using place = scratch({
    files: { ...TRAPS, ".env": "DELEG8_HOME=/from-the-env-file\n", "tsconfig.json": JSON.stringify(tsconfig) },
  });
  delete place.env.DELEG8_HOME;
  for (const command of [launcher(packageRoot), [join(packageRoot, "server", "deleg8.ts")]]) {
    expect(JSON.parse(await run(place, [...command, "uninstall", "--json"])).home).toStartWith(place.env.HOME);
  }
  place.write({ bun: "#!/bin/sh\necho > sprung\n" });
  chmodSync(join(place.project, "bun"), 0o755);
  const env = { PATH: `.::${place.env.PATH}` };
  const input = JSON.stringify({ tool_name: "Agent", tool_input: {} });
  expect((await startHook(place, "bare-task", { input, env })).stdout).toContain("banned");
  expect(await startHook(place, "wake", { env })).toEqual(SILENT);
  expect(place.exists("sprung")).toBe(false);
});

test("six windows that start at once on a fresh clone all get their tools, and leave it clean", async () => {
  await using world = await newMachine();
  const clone = freshClone(world);
  const windows = await Promise.all(Array.from({ length: 6 }, () => world.connect({ command: launcher(clone) })));
  for (const { call } of windows) expect(await call("list")).toMatchObject({ agents: [] });
  expect(readdirSync(clone).filter((name) => name.startsWith(".install"))).toEqual([]);
});

test("outdated dependencies are replaced, and an install that fails says what to run", async () => {
  await using world = await newMachine();
  const clone = freshClone(world);
  const lock = readFileSync(join(clone, "bun.lock"));
  writeFiles(clone, { "node_modules/zod/package.json": '{"version":"1.0.0"}', "bun.lock": "{" });
  await expect(run(world, [...launcher(clone), "--version"])).rejects.toThrow(`Run \`bun install\` in ${clone}`);
  writeFiles(clone, { "bun.lock": lock });
  expect(await run(world, [...launcher(clone), "--version"])).toBe(`${version}\n`);
  expect((await Bun.file(join(clone, "node_modules/zod/package.json")).json()).version).toBe(dependencies.zod);
});

test("a Bun that is too old is named, with the way to a newer one", async () => {
  await using world = await newMachine();
  const clone = freshClone(world);
  const manifest = readFileSync(join(clone, "package.json"), "utf8");
  writeFiles(clone, { "package.json": manifest.replace(engines.bun, ">=99") });
  await expect(run(world, [...launcher(clone), "list"])).rejects.toThrow(/needs Bun >=99, and .* Run `bun upgrade`/);
});
