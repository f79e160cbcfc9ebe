import { expect, test } from "bun:test";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { hold, write } from "../support/model/server.ts";
import { packageRoot, writeFiles } from "../support/scratch.ts";
import { freshClone, newMachine, run } from "./machine.ts";

const compilerOptions = {
  strict: true,
  noUncheckedIndexedAccess: true,
  noEmit: true,
  target: "esnext",
  module: "preserve",
  allowImportingTsExtensions: true,
  skipLibCheck: true,
  typeRoots: [join(packageRoot, "test", "node_modules", "@types")],
  types: ["bun"],
};

const MISTAKES = `
import { connect, Refusal } from "deleg8";
const deleg8 = await connect();
await deleg8.list();
// @ts-expect-error a required field is missing
await deleg8.spawn();
// @ts-expect-error an unknown field
await deleg8.spawn({ agent_id: "a", promt: "" });
// @ts-expect-error an unknown outcome
(await deleg8.status({ agent_id: "a" })).outcome === "done";
// @ts-expect-error a tool with no dry run
await deleg8.dryRun("list", {});
// @ts-expect-error an unknown code
await deleg8.list().catch((error) => error instanceof Refusal && error.code === "no_such_code");
// @ts-expect-error only some frames have a text
for await (const frame of deleg8.frames({ agent_id: "a" })) frame.text;
`;

test("the example runs from the installed package, its types hold, and a rerun after a kill starts nothing twice", async () => {
  await using world = await newMachine({ files: {}, backends: ["codex"], config: { default_backend: "codex" } });
  const cwd = join(world.root, "scripts");
  writeFiles(cwd, {
    "package.json": "{}",
    "tsconfig.json": JSON.stringify({ compilerOptions }),
    "mistakes.ts": MISTAKES,
  });
  const tarball = await run(world, ["npm", "pack", "--silent", freshClone(world)], { cwd });
  await run(world, ["bun", "add", `./${tarball.trim()}`], { cwd });
  const example = join(cwd, "plan-and-build.ts");
  cpSync(join(cwd, "node_modules", "deleg8", "examples", "plan-and-build.ts"), example);
  await run(world, [join(packageRoot, "test", "node_modules", ".bin", "tsc")], { cwd });

  const { script } = world.model;
  const [planning, building] = [hold(), hold()];
  const tasks = [
    { name: "model", brief: script(write("model.txt", "model\n"), building), after: [] },
    { name: "view", brief: script(write("view.txt", "view\n"), "Built."), after: ["model"] },
  ];
  const command = ["bun", example, "cart", script(planning)];
  for (const [step, reply] of [
    [planning, JSON.stringify({ tasks })],
    [building, "Built."],
  ]) {
    const child = Bun.spawn(command, { cwd: world.project, env: world.env, stdout: "ignore" });
    await Promise.race([step.reached, child.exited]);
    child.kill("SIGKILL");
    expect(await child.exited).toBe(137);
    step.release(reply);
  }
  const printed = "cart-model: completed\ncart-view: completed\nmerged model.txt\nmerged view.txt\n";
  expect([await run(world, command), await run(world, command)]).toEqual([printed, printed]);
  expect([world.read("model.txt"), world.read("view.txt")]).toEqual(["model\n", "view\n"]);
  // The planner's reply, and a write and a reply for each task.
  expect(world.model.requests).toHaveLength(5);
});
