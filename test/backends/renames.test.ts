import { expect, test } from "bun:test";
import { renameSync } from "node:fs";
import { fixtures } from "../support/backends/index.ts";
import { shell } from "../support/model/server.ts";
import { startWorld } from "../support/world.ts";

test.each(Object.keys(fixtures))("a conversation on %s goes on after its project is renamed", async (backend) => {
  await using world = await startWorld({ backends: [backend] });
  await world.call("spawn", { agent_id: "a", backend, initial_prompt: "Remember the pineapple." });
  const cwd = `${world.project}-2`;
  renameSync(world.project, cwd);
  const { stdout } = await world.cli(["send", "a", world.model.script(shell("touch new")), "--json"], { cwd });
  renameSync(cwd, world.project);
  expect(JSON.parse(stdout)).toMatchObject({ outcome: "completed", changed_files: ["new"] });
  expect(JSON.stringify(world.model.requests.at(-1))).toContain("pineapple");
});
