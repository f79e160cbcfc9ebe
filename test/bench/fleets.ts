import { hold } from "../support/model/server.ts";
import { startWorld } from "../support/world.ts";
import { bare } from "./bare.ts";
import { completed, mb, median, ms, range, statusDuring, timed, times, treeMb } from "./measure.ts";

const TURN_MS = 2000;
/** The time that an orchestrator takes between two calls, at the least. */
const THINKING_MS = 2500;

const scoped = (index) => ({ agent_id: `agent-${index}`, own: [`part${index}/**`], denylist: [`forbidden${index}`] });

export async function* spawns() {
  await using world = await startWorld();
  const spawn = async (index) => completed(await world.call("spawn", { ...scoped(index), initial_prompt: "Hello" }));
  const taken = { cold: [], lone: [], beside: [] };
  for (const _ of range(5)) {
    let alone;
    const start = async () => {
      alone = await bare.omp(world);
      await alone.turn("Hello");
    };
    taken.cold.push(await timed(start));
    await alone.end();
  }
  await world.call("list");
  const first = await timed(() => spawn(0));
  for (const index of range(7)) {
    await Bun.sleep(THINKING_MS);
    taken.beside.push(await timed(() => spawn(index + 1)));
  }
  for (const index of range(7)) {
    await world.call("stop", { all: true });
    await Bun.sleep(THINKING_MS);
    taken.lone.push(await timed(() => spawn(index)));
  }
  const cold = median(taken.cold);
  const row = (work, ours) => [
    work,
    ms(ours),
    `cold omp: ${ms(cold)}`,
    `${times(cold / ours)} faster`,
    "10×",
    cold / ours >= 10,
  ];
  yield row("`spawn` to first reply, beside other agents", median(taken.beside));
  yield row("The same, alone, within a minute of the last", median(taken.lone));
  yield row("The same, with no spare process", first);
}

export async function* wave() {
  await using world = await startWorld();
  world.model.otherwise = () => Bun.sleep(TURN_MS).then(() => "done");
  const each = [];
  const base = await timed(() =>
    Promise.all(
      range(20).map(async () => {
        const alone = await bare.omp(world);
        each.push(alone);
        await alone.turn("Hello");
      }),
    ),
  );
  const baseMb = treeMb(...each.map(({ pid }) => pid));
  await Promise.all(each.map(({ end }) => end()));

  const { call } = await world.connect();
  const spawn = (index) => call("spawn", { ...scoped(index), initial_prompt: "Hello" }).then(completed);
  const ours = await timed(() => Promise.all(range(20).map(spawn)));
  const oursMb = treeMb(await world.daemonPid());
  yield [
    "20 omp agents from cold, 2 s turns",
    ms(ours),
    `a process each: ${ms(base)}`,
    `${times(base / ours)} sooner`,
    "5×",
    base / ours >= 5,
  ];
  yield [
    "Their memory, daemon included",
    mb(oursMb),
    mb(baseMb),
    `${times(baseMb / oursMb)} less`,
    "5×",
    baseMb / oursMb >= 5,
  ];
}

export async function* hundred() {
  await using world = await startWorld({ config: { max_running: 100 } });
  const silent = range(100).map(() => hold());
  const spawn = (step, index) =>
    world.call("spawn", { ...scoped(index), initial_prompt: world.model.script(step) }).then(completed);
  await world.call("spawn", { agent_id: "watched" });
  const daemon = await world.daemonPid();
  let memory;
  async function releaseTogether() {
    await Promise.all(silent.map(({ reached }) => reached));
    memory = treeMb(daemon);
    for (const { release } of silent) release();
  }
  const statusRow = await statusDuring(world, "watched", () => Promise.all([...silent.map(spawn), releaseTogether()]));
  yield ["100 omp agents running at once; all complete", mb(memory), "", "", "1 GB", memory < 1024];
  yield statusRow;
}

export async function* codex() {
  await using world = await startWorld({ backends: ["codex"] });
  const spawn = (index) => world.call("spawn", { ...scoped(index), initial_prompt: "Hello" }).then(completed);
  const { pid } = await spawn(0);
  const one = treeMb(pid);
  await Promise.all(range(20).slice(1).map(spawn));
  const twenty = treeMb(pid);
  yield ["Memory of 20 Codex agents", mb(twenty), `one: ${mb(one)}`, times(twenty / one), "2×", twenty / one <= 2];
}
