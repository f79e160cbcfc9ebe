import type { Fleet } from "../agents/fleet.ts";
import { Refusal } from "../refusal.ts";
import type { SpawnInput } from "../schemas/inputs.ts";

/** Agents and batches share one set of names. */
export function refuseIfNameTaken(fleet: Fleet, name: string): void {
  if (!fleet.lookUp(name) && !fleet.batches.get(name) && !fleet.spawning.has(name)) return;
  throw new Refusal(
    "name_taken",
    `agent_id: ${name} is taken in this project. Use send to go on with it, stop it first, or pick another name.`,
    name,
  );
}

/** Holds the name while `create` runs, which it does once the spawns that it refers to are through. */
export function holdingName<T>(fleet: Fleet, input: SpawnInput, create: () => Promise<T>): Promise<T> {
  const name = input.agent_id;
  refuseIfNameTaken(fleet, name);
  const creating = fleet.spawned([input.after ?? [], input.fork_from ?? []].flat()).then(create);
  fleet.spawning.set(name, creating);
  return creating.finally(() => fleet.spawning.delete(name));
}
