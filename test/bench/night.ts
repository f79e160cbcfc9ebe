import { join } from "node:path";
import { bunCommand } from "../../registry/processes/bun.ts";
import { shell } from "../support/model/server.ts";
import { completed, range, run, timed, times } from "./measure.ts";
import { MEND, project, requireLanded, SETTLE, slowScript, stepsOf } from "./night/project.ts";
import { bySubagents } from "./subagents.ts";

export { builds } from "./night/builds.ts";
export { crowd } from "./night/crowd.ts";
export { subagents } from "./subagents.ts";

/** The night: from handing over the tasks until all are merged and tested. `NIGHT` takes other sizes, as JSON. */
const SIZE = {
  tasks: 20,
  dependencies: 30_000,
  suiteMs: 10_000,
  modelMs: 1000,
  ...JSON.parse(process.env.NIGHT ?? "{}"),
};

/** The tasks that clash are spread over the list. */
const ORDER = range(SIZE.tasks).map((place) => (place * 7 + 5) % SIZE.tasks);

/** With no `verify`, each agent runs the tests and commits by itself. */
const committing = (world) =>
  ORDER.map((index) =>
    slowScript(world, SIZE.modelMs, [...stepsOf(index, true), shell("npm test && git add -A && git commit -qm Task")]),
  );

/** The least that can land it all: the suite runs once on all the branches together, and once after the mending. */
const MERGE_ALL =
  "for branch in $(git branch --no-merged HEAD --format='%(refname)'); do git merge --no-edit $branch || break; done";
const merging = [
  shell(MERGE_ALL),
  shell(`${SETTLE}; git commit -qam Merge; ${MERGE_ALL}`),
  shell("npm test"),
  shell(`${MEND}; npm test && git commit -qam Mend`),
];

const RIVALS = {
  subagents: (world) => bySubagents(world, SIZE.modelMs, committing(world), merging),
  sandcastle(world) {
    const prompts = { tasks: committing(world), merge: slowScript(world, SIZE.modelMs, merging) };
    const env = { ...world.env, BASH_DEFAULT_TIMEOUT_MS: "600000" };
    return run(bunCommand(join(import.meta.dir, "night", "sandcastle.ts")), { ...world, env }, JSON.stringify(prompts));
  },
  async deleg8(world) {
    const mending = (index) => range(3).flatMap(() => ["done", shell(index < 2 ? SETTLE : MEND)]);
    const each = ORDER.map((index) => slowScript(world, SIZE.modelMs, [...stepsOf(index, true), ...mending(index)]));
    completed(
      await world.call("spawn", { agent_id: "night", initial_prompt: "{item}", each, verify: "npm test", merge: true }),
    );
  },
};

export async function* night() {
  const taken = {};
  for (const name of process.env.RIVALS?.split(",") ?? Object.keys(RIVALS)) {
    await using world = await project(SIZE);
    await run(["sync"], world);
    taken[name] = await timed(() => RIVALS[name](world));
    requireLanded(world, SIZE.tasks);
  }
  const { deleg8, ...rivals } = taken;
  const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
  const sooner = Math.min(...Object.values(rivals)) / deleg8;
  const beside = Object.entries(rivals).map(([name, ms]) => `${name}: ${seconds(ms)}`);
  yield ["The night", seconds(deleg8), beside.join("; "), `${times(sooner)} as soon`, "2×", sooner >= 2];
}
