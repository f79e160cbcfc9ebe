import { startWorld } from "../support/world.ts";
import { completed, mb, range, times, treeMb } from "./measure.ts";

const scoped = (index) => ({ agent_id: `agent-${index}`, own: [`part${index}/**`], denylist: [`forbidden${index}`] });

export async function* codex() {
  await using world = await startWorld({ backends: ["codex"] });
  const spawn = (index) => world.call("spawn", { ...scoped(index), initial_prompt: "Hello" }).then(completed);
  const { pid } = await spawn(0);
  const one = treeMb(pid);
  await Promise.all(range(20).slice(1).map(spawn));
  const twenty = treeMb(pid);
  yield ["Memory of 20 Codex agents", mb(twenty), `one: ${mb(one)}`, times(twenty / one), "2×", twenty / one <= 2];
}
