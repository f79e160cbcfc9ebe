import { startHook } from "../plugin/hook.ts";
import { startWorld } from "../support/world.ts";
import { bare } from "./bare.ts";
import { completed, ms, over, race, range, ratioRow, times } from "./measure.ts";

const TURN_MS = 2000;
/** The time that an orchestrator takes between two calls, at the least. */
const THINKING_MS = 1500;

/** A bare omp from its start to its first reply. `end` is for between the rounds. */
function coldOmp(world) {
  let alone;
  async function turn() {
    alone = await bare.omp(world);
    await alone.turn("Hello");
  }
  return { turn, end: () => alone?.end() };
}

export async function* spawns() {
  await using world = await startWorld();
  const cold = coldOmp(world);
  let [window, spawned] = [await world.connect(), 0];
  const spawn = async () =>
    completed(await window.call("spawn", { agent_id: `a${++spawned}`, initial_prompt: "Hello" }));
  // After an idle hour there is neither a daemon nor a backend, just as in a new window.
  async function rest() {
    await Promise.all([cold.end(), world.cli(["daemon", "stop"]), window.close()]);
    window = await world.connect();
  }
  const first = await race({ ours: spawn, base: cold.turn }, 7, { warmUp: 1, between: rest });
  yield ratioRow("The first `spawn` of a window, or after an idle hour", first, "cold omp", 1);

  const row = (work, { ours }) => [
    work,
    ms(ours),
    `cold omp: ${ms(first.base)}`,
    `${times(first.base / ours)} faster`,
    "10×",
    first.base / ours >= 10,
  ];
  async function loadSkill() {
    await rest();
    await startHook(world, "warm", { input: JSON.stringify({ tool_input: { skill: "deleg8:deleg8" } }) });
    await Bun.sleep(THINKING_MS);
  }
  await loadSkill();
  yield row("The same, once the skill has loaded", await race({ ours: spawn }, 5, { warmUp: 0, between: loadSkill }));
  yield row("A `spawn` beside other agents", await race({ ours: spawn }, 7, { between: () => Bun.sleep(300) }));
}

export async function* wave() {
  await using world = await startWorld();
  world.model.otherwise = () => Bun.sleep(TURN_MS).then(() => "done");
  const cold = coldOmp(world);
  const spawn = (index) =>
    world.call("spawn", { agent_id: `a${index}`, own: [`part${index}/**`], initial_prompt: "Hello" }).then(completed);
  async function between() {
    await Promise.all([cold.end(), world.call("stop", { all: true })]);
    await world.cli(["daemon", "stop"]);
  }
  const { ours, base } = await race({ ours: () => Promise.all(range(20).map(spawn)), base: cold.turn }, 3, {
    warmUp: 1,
    between,
  });
  yield [
    "Twenty omp agents from cold, 2 s turns",
    ms(ours),
    `one cold omp: ${ms(base)}`,
    over(ours - base),
    "+500 ms",
    ours - base <= 500,
  ];
}
