import { hold } from "../support/model/server.ts";
import { startWorld } from "../support/world.ts";
import { completed, mb, range, statusDuring, times, treeMb } from "./measure.ts";

const scoped = (index) => ({ agent_id: `agent-${index}`, own: [`part${index}/**`], denylist: [`forbidden${index}`] });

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
